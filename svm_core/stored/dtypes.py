"""pandas' less usual dtypes as plain numbers, times or text. Training and predicting convert a frame by these rules."""

from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from .categories import EXACT_IN_FLOAT
from .columns import category_name
from .matrices import is_sparse

_NUMBERS = (int, float, Decimal, np.integer, np.floating, np.bool_)
_LISTS = (list, np.ndarray, dict, set)


def holds_labels(series: Any) -> bool:
    """Whether its values can only be told apart by their text: intervals, enums, or numbers mixed with strings."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories.to_flat_index().to_series()
        has_tuples = is_object(categories.dtype) and any(isinstance(each, tuple) for each in categories)
        return has_tuples or categories.dtype.kind == "m" or holds_labels(categories)
    if isinstance(dtype, pd.SparseDtype):
        return is_object(dtype.subtype) and holds_labels(series.sparse.to_dense())
    if not is_object(dtype):
        return isinstance(dtype, pd.IntervalDtype)
    kinds = _kinds(series)
    if kinds <= {str, np.str_} or kinds == {bytes} or any(issubclass(kind, _LISTS) for kind in kinds):
        return False
    families = (_NUMBERS, (date, np.datetime64), (timedelta, np.timedelta64), time, pd.Period, UUID, tuple)
    return not (any(_all_are(kinds, each) for each in families) or is_sparse(series.dropna().iloc[0]))


def as_text(series: Any, spell: Callable[[Any], str] = category_name) -> Any:
    """A categorical series of each value's text."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, values = series.cat.codes.to_numpy(), series.cat.categories
    elif isinstance(series.dtype, pd.IntervalDtype):
        codes, values = series.factorize()
    else:  # cell by cell, since `factorize` would take True for 1
        values = np.asarray(series, object)[present := series.notna().to_numpy(bool)]
        codes = np.where(present, np.cumsum(present) - 1, -1)
    places, texts = pd.factorize(np.array(list(map(spell, values)), object))
    return pd.Series(pd.Categorical.from_codes(np.append(places, -1)[codes], texts))


def is_object(dtype: Any) -> bool:
    return isinstance(dtype, np.dtypes.ObjectDType)


def has_periods(series: Any) -> bool:
    return bool(series.dtype.name.startswith("period["))


def plain_series(series: Any) -> Any:
    """Dense, and of one type. Times and periods get their own dtype, even if they came as categories or objects."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        has_gaps = dtype.subtype.kind in "biu" and pd.isna(dtype.fill_value)  # NumPy's integers have no null
        return plain_series(pd.Series(np.asarray(series.array, object if has_gaps else None)))
    if isinstance(dtype, pd.CategoricalDtype):
        categories = plain_series(pd.Series(dtype.categories.to_flat_index()))
        if categories.dtype.kind in "Mm" or has_periods(categories):
            return pd.Series(categories.array.take(series.cat.codes.to_numpy(), allow_fill=True))
        return series
    if is_object(dtype):
        return _from_objects(series)
    return series.astype(np.float64) if dtype == np.longdouble else series


def _from_objects(series: Any) -> Any:
    import pandas as pd

    kinds = _kinds(series)
    if not kinds or kinds <= {str}:
        return series
    values = series.where(series.notna(), None).tolist()
    if _all_are(kinds, pd.Period):
        return pd.Series(pd.PeriodIndex(values))
    if len(kinds) > 1 and _all_are(kinds, (date, np.datetime64)):  # Arrow would cut all to the first one's type
        return pd.Series([None if value is None else pd.Timestamp(value) for value in values])
    if _all_are(kinds, _NUMBERS) and not (kinds <= {bool, np.bool_} or kinds == {Decimal}):
        return _from_numbers([value.item() if isinstance(value, np.generic) else value for value in values])
    return series


def _from_numbers(values: list[Any]) -> Any:
    """Python's numbers in a dtype that rounds none of them."""
    import pandas as pd

    present = [value for value in values if value is not None]
    exact = [value for value in present if not isinstance(value, float)]
    if all(isinstance(value, int) for value in present) and -(2**63) <= min(present) <= max(present) < 2**63:
        return pd.Series([None if value is None else int(value) for value in values], dtype="Int64")
    if all(isinstance(value, int) and abs(value) <= EXACT_IN_FLOAT for value in exact):
        return pd.Series(values, dtype=np.float64)
    digits = [repr(value) if isinstance(value, float) else value for value in values]
    return pd.Series([None if value is None else Decimal(value) for value in digits], dtype=object)


def _kinds(series: Any) -> set[type]:
    """The types of an object column's values, without its nulls."""
    import pandas as pd

    if pd.api.types.infer_dtype(series, skipna=True) == "string":  # the usual case, which this finds in compiled code
        return {str}
    return set(map(type, series.dropna()))


def _all_are(kinds: set[type], family: Any) -> bool:
    return all(issubclass(kind, family) for kind in kinds)
