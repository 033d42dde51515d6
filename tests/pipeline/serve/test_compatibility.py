"""Which changes to a model's inputs would break its callers."""

import numpy as np
import pytest

from pipeline.serve.compatibility import breaking_changes
from svm_core.stored.inputs import Calendar, Category, Number, Vector
from svm_core.stored.preprocessor import Preprocessor


def preprocessor(*inputs, sparse=False, nulls=True):
    return Preprocessor(inputs, np.zeros(1) if nulls else None, None, sparse)


A, B = Number("a"), Number("b")
GROWABLE, GROWN = Vector("v", 3, growable=True), Vector("v", 4, growable=True)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (preprocessor(A, B), preprocessor(B, A), None),
        (preprocessor(A, B), preprocessor(A), None),
        (preprocessor(Number("Monthly Spend")), preprocessor(Number("monthly_spend")), None),
        (preprocessor(Category("a", ("x",))), preprocessor(Category("a", ("y", "z"))), None),
        (preprocessor(A, nulls=False), preprocessor(A), None),
        (preprocessor(GROWABLE, sparse=True), preprocessor(GROWN, sparse=True), None),
        (preprocessor(A), preprocessor(A, B), "it needs the new column 'b'"),
        (preprocessor(A), preprocessor(Category("a")), "column 'a' was a number and is now a category"),
        (preprocessor(Category("a")), preprocessor(Calendar("a")), "column 'a' was a category and is now a time"),
        (preprocessor(Vector("v", 3)), preprocessor(Vector("v", 2)), "column 'v' had 3 values and now has 2 values"),
        (preprocessor(GROWABLE), preprocessor(GROWN), "column 'v' had 3 values or more and now has 4 values or more"),
        (
            preprocessor(GROWABLE, sparse=True),
            preprocessor(Vector("v", 3)),
            "column 'v' had 3 values or more and now has 3 values",
        ),
        (preprocessor(A), preprocessor(A, nulls=False), "it refuses nulls (preprocess.missing=error)"),
    ],
)
def test_breaking_changes(old, new, change):
    assert breaking_changes(old, new) == ([change] if change else [])
