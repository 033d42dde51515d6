"""`ColumnKind`: all that the pipeline asks of a kind of column.

A method's `spec` is the column's `Input`, which travels with the model. Its `column` is some rows of that column.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pipeline.columns.hashing import column_hashes
from pipeline.columns.profiles import Judge, Shift, comparable, number_moves, number_profile
from pipeline.columns.statistics import Moments
from pipeline.config.schema import Preprocess
from pipeline.data.dataset import ColumnInfo, Dataset
from pipeline.data.types import MISSING, kind_of
from pipeline.errors import DataError
from svm_core.stored import frames
from svm_core.stored.columns import Categories, Column, ColumnError
from svm_core.stored.inputs import NULL_REFUSED, Category, Input
from svm_core.stored.matrices import Array, is_sparse, squared_norms
from svm_core.stored.text import Text
from svm_core.stored.transforms import PiecewiseLinear

NO_VALUES = "it has no values in the training rows"
HEIGHT_BESIDE_TEXT = 0.25  # of another column's feature, beside a text's row of length 1
_NUMBER_WORDS = dict.fromkeys(["", *MISSING]) | {"true": 1, "false": 0}


class Encoding(NamedTuple):
    """A fitted input, and for each of its features what fills a null and how it is scaled."""

    spec: Input
    fill: Array
    shift: Array
    factor: Array

    @classmethod
    def unscaled(cls, spec: Input, width: int) -> "Encoding":
        return cls(spec, np.zeros(width), np.zeros(width), np.ones(width))


class Sweep(NamedTuple):
    """The values that one panel of partial dependence shows, with None for null."""

    values: list[Any]
    part: str | None = None  # of a column that has several, such as a timestamp's hour


class ColumnKind:
    """A kind of column. The defaults suit one that its `Input` reads as a few numbers in each row.

    A subclass must set `input`. It overrides `accepts` unless it takes exactly the Arrow types of `input.kind`.
    """

    input: ClassVar[type[Input]]

    is_scalar: ClassVar[bool] = False  # one number in each row: it may have outliers, or be a row counter
    is_categorical: ClassVar[bool] = False  # its values are names, which have no order
    is_free_text: ClassVar[bool] = False  # its reasons name words, and `fit` gives it sparse features
    is_wide: ClassVar[bool] = False  # it may have thousands of features, so no profile can describe its values

    learned_features: ClassVar[tuple[str, ...]] = ("quantiles",)  # keys of `features.initial.LEARNED_FEATURES`
    near_duplicates: ClassVar[str | None] = None  # how they may differ in it: by "jitter" or by "edits"
    null_drift: ClassVar[str] = "nulls"  # the `Shift.kind` of a change in the share of `is_null`
    export_formats: ClassVar[tuple[str, ...]] = ()  # that can hold it. The others refuse the model

    # Parsing

    def accepts(self, arrow_type: Any) -> bool:
        """Tells whether it can read a column of this type."""
        return kind_of(arrow_type) == self.input.kind

    def propose(self, column: ColumnInfo, settings: Preprocess) -> Input:
        """Returns the input, as far as the files' footers and the config tell."""
        return self.input(column.name)

    def extra_bytes(self, spec: Any) -> float:
        """Returns about what a decoded row takes beyond the 8 bytes of one value."""
        return 0

    def inspect(self, spec: Any, dataset: Dataset, field: Any, training: bool) -> tuple[Input, float, bool]:
        """Reads what the footers cannot tell. Returns the input, a row's further bytes, and whether it is sparse."""
        return spec, 0.0, False

    def scoring_field(self, field: Any, column: ColumnInfo) -> Any:
        """Returns the Arrow field to read for a trained model, with the metadata that `restore` needs."""
        return field

    def restore(self, array: Any, field: Any) -> Any:
        """Undoes what `convert` did to the column, where that would change what the model reads."""
        return array

    def read(self, array: Any, spec: Any) -> Column:
        """Reads an Arrow array. The default goes through pandas and `Input.read`."""
        series = array.to_pandas(date_as_object=False)
        return frames.columns_of(series.to_frame(spec.name), [spec])[spec.name]

    def blank(self, rows: int, spec: Input) -> Column:
        """Returns a column of nulls."""
        return np.full((rows, spec.width), np.nan)

    def check(self, spec: Input, column: Column, labelled: Array, refuse_nulls: bool) -> None:
        """Refuses a value that no fit can take, if it is in a `labelled` row."""
        if np.isfinite(column.data if is_sparse(column) else column).all():
            return
        values = column[labelled].data if is_sparse(column) else column[labelled]
        if np.isinf(values).any():
            raise ColumnError(spec.name, "has an infinite value")
        if refuse_nulls and np.isnan(values).any():
            raise ColumnError(spec.name, NULL_REFUSED)

    # Encoding

    def summarise(self, column: Column) -> Any:
        """Returns what `fit` needs of these rows. Summaries add up."""
        return Moments.of(column)

    def unusable(self, summary: Any, settings: Preprocess) -> str | None:
        """Returns why the column cannot be a feature, if it cannot."""
        return None if summary.count.any() else NO_VALUES

    def is_vetted(self, spec: Any) -> bool:
        """Tells whether a fit on all the rows found the column usable, which a sample of them may not overrule."""
        return False

    def fit(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> Encoding:
        """Fits the column's encoding. The default imputes the mean, and scales as `preprocess.scale` says."""
        varies = summary.varies
        least, most = (np.where(summary.count > 0, limit, 0.0) for limit in (summary.least, summary.most))
        fill = np.where(varies, summary.mean, least)
        if settings.scale == "minmax":
            shift, spread = least / 2 + most / 2, most / 2 - least / 2
        else:
            shift, spread = fill, np.sqrt(summary.squares / rows)
        with np.errstate(divide="ignore", over="ignore"):
            factor = np.where(varies, 1 / spread, 0.0)  # a constant says nothing, so a new value there changes nothing
        if settings.scale != "none" and not (np.isfinite(factor) & np.isfinite(shift) & np.isfinite(spread)).all():
            raise DataError(f"column {spec.name!r} has values too large or too small to be scaled in float64")
        return Encoding(spec, fill, shift, factor)

    def transforms(
        self, spec: Any, sample: Mapping[str, Column], summary: Any, settings: Preprocess
    ) -> tuple[PiecewiseLinear, ...]:
        """Returns a map for each feature that `fit` encodes, if the kind needs them. `scale=learned` has its own."""
        return ()

    def factor_beside_text(self, encoding: Encoding, summary: Any, longest_text: int, clips: bool) -> Array:
        """Returns its features' factors in a table with text, whose many small features it must not drown."""
        return encoding.factor * HEIGHT_BESIDE_TEXT

    def fit_for_learning(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> tuple[Input, int]:
        """Returns the input that learned features read, and the place of the value that a null counts as, or -1."""
        return spec, -1

    def learned_width(self, spec: Input) -> int:
        """Returns about how many features it has under `scale=learned`, to size a search."""
        return spec.width

    def readings_for_quantiles(self, spec: Any, column: Column, summary: Any) -> Array:
        """Returns the readings whose quantiles become the knots of its learned transforms."""
        return np.asarray(spec.readings(column))

    def levels(self, spec: Any, column: Column) -> Array | None:
        """Returns the distinct readings that a feature cross would tell apart, or None if it takes part in none."""
        return None

    # Duplicates and target leakage

    def compared(self, column: Column) -> Column:
        """Returns the part of the column by which rows are compared."""
        return column

    def hashes(self, spec: Input, column: Column, rounded: bool = True) -> Array:
        """Returns each row's hash. Models store these, so they must never change."""
        return column_hashes(self.compared(column), spec.name, rounded)

    def duplicates_agree(self, column: Column, settings: Preprocess) -> bool:
        """Tells whether a row that comes again would have the same value in this column."""
        return not self.unusable(self.summarise(column), settings)

    def reads_alike(self, theirs: Input, ours: Input, table: Any) -> bool:
        """Tells whether a column that was read as `theirs` can be hashed as `ours`, without reading it again."""
        return theirs == ours

    def sort_keys(self, spec: Input, column: Column) -> Array | None:
        """Returns keys that put like values side by side, to look for target leakage. None skips the column."""
        return np.asarray(column[:, 0])

    def trend_keys(self, column: Column) -> Array | None:
        """Returns keys of a second order, along which the label may leak too."""
        return None

    # Drift, reasons and partial dependence

    def is_null(self, column: Column) -> Array:
        return np.asarray(np.isnan(squared_norms(column)))

    def profile(self, spec: Any, column: Column, summary: Any) -> dict[str, Any]:
        """Describes the training rows as JSON, for `drift` and `background`. `column` is a sample of them."""
        return number_profile(_lengths(column))

    def drift(self, spec: Any, column: Column, profile: dict[str, Any], judge: Judge) -> Iterable[Shift]:
        """Yields what has moved since the `profile`, apart from the nulls. Some row is not null."""
        return number_moves(judge, spec.name, "lengths", profile, _lengths(column))

    def drifting_values(self, column: Column) -> Column | None:
        """Returns what `drift` looks at, as `Categories` or one number for each row. None if it has no such form."""
        return np.sqrt(squared_norms(column.astype(np.float64)))

    def background(self, spec: Any, profile: Mapping[str, Any]) -> tuple[Column, Array] | None:
        """Returns values that stand for the training rows, then a null; and the count of each but the null.

        With None, the reasons take the column's values in some support vectors, or else `default_background`.
        """
        return None

    def default_background(self, spec: Any) -> tuple[Column, Array] | None:
        """Returns values and their shares for a linear model without a profile. None takes the column's mean."""
        return None

    def sweeps(self, column: Column) -> list[Sweep]:
        """Returns the values to try for partial dependence. Of several sweeps, the one that matters most is shown."""
        return []

    def put(self, column: Column, row: int, value: Any, part: str | None) -> None:
        """Writes one of a sweep's values into a row."""
        column[row] = np.nan if value is None else value

    # Serving and export

    @property
    def features_noun(self) -> str:
        """What a refusal to export calls its features."""
        return f"{self.input.noun} features"

    def libraries(self, spec: Any) -> list[str]:
        """Returns the packages that a logged model needs for it, beside NumPy and pandas."""
        return []

    def from_csv(self, spec: Any, texts: Sequence[str]) -> list[Any]:
        """Reads the words for null, true and false in a request's cells. `Input.read_list` parses the rest."""
        return [_NUMBER_WORDS.get(text.strip().lower(), text) for text in texts]

    def values_per_null(self, spec: Any) -> int:
        """Returns how many values a null in a request becomes, or 0 if they are too few to count against its size."""
        return 0

    def null_words(self, spec: Any) -> frozenset[str]:
        """Returns the names that count as null in a column of `Categories`."""
        return frozenset()

    def count_nulls(self, spec: Any, column: Column) -> int:
        """Counts the rows that have a null."""
        if is_sparse(column):
            return len(set(np.searchsorted(column.indptr, np.flatnonzero(np.isnan(column.data)), "right")))
        return int(np.isnan(column).any(axis=1).sum())

    def count_unseen(self, spec: Any, column: Column) -> int:
        """Counts the rows with a value that the model does not know."""
        return 0

    def breaking_change(self, old: Input, new: Any, was_sparse: bool) -> str | None:
        """Returns why `new`, of this kind, would refuse or misread values that an older model's `old` takes."""
        return None if old.kind == new.kind else f"was a {old.noun} and is now a {new.noun}"


class StringKind(ColumnKind):
    """A kind that is read as `Categories`: its distinct strings, and each row's place among them."""

    def blank(self, rows: int, spec: Input) -> Column:
        return Categories(np.full(rows, -1), [])

    def check(self, spec: Input, column: Categories, labelled: Array, refuse_nulls: bool) -> None:
        if refuse_nulls and (column.codes[labelled] < 0).any():
            raise ColumnError(spec.name, NULL_REFUSED)

    def is_null(self, column: Categories) -> Array:
        return np.asarray(column.codes < 0)

    def drifting_values(self, column: Categories) -> Column | None:
        return column if self.is_categorical else None

    def breaking_change(self, old: Input, new: Any, was_sparse: bool) -> str | None:
        return None if isinstance(old, Category | Text) else super().breaking_change(old, new, was_sparse)


def _lengths(column: Column) -> Array:
    return comparable(np.sqrt(squared_norms(column.astype(np.float64))))
