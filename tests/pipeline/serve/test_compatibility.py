"""Which changes to a model's inputs would break its callers."""

import numpy as np
import pytest

from pipeline.serve.compatibility import breaking_changes
from svm_core.stored.inputs import Calendar, Category, Number, Vector
from svm_core.stored.preprocessor import Preprocessor


def steps(*inputs, sparse=False, nulls=True):
    return Preprocessor(inputs, np.zeros(1) if nulls else None, None, sparse)


A, B = Number("a"), Number("b")
GROWABLE, GROWN = Vector("v", 3, growable=True), Vector("v", 4, growable=True)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (steps(A, B), steps(B, A), None),
        (steps(A, B), steps(A), None),
        (steps(Number("Monthly Spend")), steps(Number("monthly_spend")), None),
        (steps(Category("a", ("x",))), steps(Category("a", ("y", "z"))), None),
        (steps(A, nulls=False), steps(A), None),
        (steps(GROWABLE, sparse=True), steps(GROWN, sparse=True), None),
        (steps(A), steps(A, B), "it needs the new column 'b'"),
        (steps(A), steps(Category("a")), "column 'a' was a number and is now a category"),
        (steps(Category("a")), steps(Calendar("a")), "column 'a' was a category and is now a time"),
        (steps(Vector("v", 3)), steps(Vector("v", 2)), "column 'v' had 3 values and now has 2 values"),
        (steps(GROWABLE), steps(GROWN), "column 'v' had 3 values or more and now has 4 values or more"),
        (steps(GROWABLE, sparse=True), steps(Vector("v", 3)), "column 'v' had 3 values or more and now has 3 values"),
        (steps(A), steps(A, nulls=False), "it refuses nulls (preprocess.missing=error)"),
    ],
)
def test_breaking_changes(old, new, change):
    assert breaking_changes(old, new) == ([change] if change else [])
