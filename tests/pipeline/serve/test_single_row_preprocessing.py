"""A few rows take a shorter way through the preprocessing, which must give the same features and the same errors."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from svm_core.stored.columns import ColumnError
from svm_core.stored.frames import columns_of
from svm_core.stored.inputs import Calendar, Category, Number, Vector
from svm_core.stored.matrices import to_dense
from svm_core.stored.preprocessor import FEW_VALUES, Preprocessor

COLUMNS = {
    Number("float32"): pd.Series([0.1, np.nan, 2], dtype="float32"),
    Number("masked"): pd.Series([2**60 + 1, None, 3], dtype="Int64"),
    Number("flag"): pd.Series([True, None, False], dtype="boolean"),
    Category("text", ("a", "b"), other=True, null=True): pd.Series(["b", None, "new"], dtype="string"),
    Category("coded", ("01", "2.5")): pd.Series([1, np.nan, 2.5], dtype="category"),
    Category("long", (str(2**60 + 1),), null=True): pd.Series([2**60 + 1, None, 2**60], dtype="Int64"),
    Number("objects"): pd.Series([Decimal("1.5"), pd.NA, "2"], dtype=object),
    Number("period"): pd.Series([1, 2, 3]),
    Vector("vector", 2): pd.Series([[1, 2], None, [0, 3]]),
    Calendar("time"): pd.Series(pd.to_datetime(["2025-03-01 04:00", None, "2025-12-31 23:00"])),
}
FRAME = pd.DataFrame({spec.name: series for spec, series in COLUMNS.items()})
WIDTH = sum(spec.width for spec in COLUMNS)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("periods", [False, True])
def test_one_row_gets_the_features_that_it_gets_among_many(sparse, periods):
    preprocessor = Preprocessor(tuple(COLUMNS), np.arange(WIDTH) + 0.1, None, sparse)
    frame = FRAME.assign(period=pd.period_range("2025-01", periods=3, freq="M")) if periods else FRAME

    def features(rows):
        return to_dense(preprocessor.transform(columns_of(frame.iloc[rows], preprocessor.inputs)))

    many = features(np.arange(FEW_VALUES // len(COLUMNS) + 1) % 3)[:3]
    np.testing.assert_array_equal(features([0, 1, 2]), many)
    np.testing.assert_array_equal(np.concatenate([features([at]) for at in range(3)]), many)


@pytest.mark.parametrize(
    ("value", "words"),
    [(pd.Timestamp(0), "must hold a number"), ("big", "must hold a number"), (np.inf, "infinite"), (None, "missing")],
)
def test_one_row_names_its_bad_column(value, words):
    preprocessor = Preprocessor(tuple(COLUMNS), None, None, False)
    with pytest.raises(ColumnError, match=f"'masked' .*{words}"):
        preprocessor.transform(columns_of(FRAME[:1].assign(masked=value), preprocessor.inputs))
