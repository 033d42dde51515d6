"""The background: each column's training distribution, from a model's profile or else from the model itself."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pipeline.evaluate.crosses import cross_features
from pipeline.evaluate.row_scores import with_features
from svm_core.stored.columns import Categories, Column
from svm_core.stored.inputs import Calendar, Category, Input, Number, Vector
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense, to_sparse
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.scaling import Scaling
from svm_core.stored.text import Text

# A column is described by this many values: the middle of each hundredth of its rows. So the outermost 0.5% on each
# side, which the drift checks also treat as tails, cannot pull the background away from the bulk.
POINTS = 100
MIDDLES = (np.arange(POINTS) + 0.5) / POINTS
MOST_CATEGORIES = 1000  # bounds the memory of a one-hot column's background at 8 MB for each thousand features
PERIODS = {"hours": 24, "weekdays": 7, "months": 12}  # in the order of a timestamp's readings
_UNKNOWN_CATEGORY = "\0(other)"


class Marginal(NamedTuple):
    """One column's distribution, as some values and the share of the rows that each stands for."""

    features: Matrix  # (values, the column's features), prepared. Feature crosses are left at zero
    shares: Array
    readings: Array | None = None  # the values as a feature cross reads them

    @property
    def mean(self) -> Array:
        return np.asarray(self.shares @ self.features)

    def draws(self, count: int) -> Array:
        """The places of `count` values, each as often as its share, sorted so that neighbours are alike."""
        order = np.argsort(to_dense(self.features[:, :1])[:, 0], kind="stable")
        return np.asarray(order[_stratified(self.shares[order], count)])


def background_profile(spec: Input, column: Column) -> dict[str, Any]:
    """What a column's profile holds for the background alone. A category needs nothing more than its counts."""
    if isinstance(spec, Number):
        values = np.sort(column[~np.isnan(column)]).astype(np.float64)
        values = values[(MIDDLES * len(values)).astype(int)] if len(values) else values
        distinct, counts = np.unique(values, return_counts=True)
        return {"percentiles": distinct.tolist(), "percents": counts.tolist()}
    if isinstance(spec, Calendar):
        periods = enumerate(PERIODS.items())
        return {name: np.bincount(places_in_period(column, at), minlength=n).tolist() for at, (name, n) in periods}
    return {}


def places_in_period(column: Array, part: int) -> Array:
    """The hour (part 0), weekday (1) or month (2) of each timestamp that is not null, counted from zero."""
    period = list(PERIODS.values())[part]
    sines, cosines = column[~np.isnan(column[:, 0]), 2 * part : 2 * part + 2].T
    return np.asarray(np.round(np.arctan2(sines, cosines) / (2 * np.pi) * period).astype(int) % period)


def marginals_of(model: Model) -> list[Marginal]:
    """For each of the model's inputs."""
    preprocessor, found = model.preprocessor, []
    for spec, span in zip(preprocessor.inputs, preprocessor.spans, strict=True):
        known = _profile_of(model, spec)
        if values := _profiled_values(spec, known):
            found.append(_prepared(preprocessor, spec, span, *values))
        elif readings := _crossed_readings(preprocessor, spec):
            found.append(_transformed(preprocessor, spec, span, *readings))
        else:
            found.append(_stand_in(model, spec, span))
    return found


def typical_row(model: Model, marginals: list[Marginal]) -> Matrix:
    """The background's mean, as one prepared row. A sparse text or vector is left empty, to keep the row small."""
    preprocessor = model.preprocessor
    parts = [
        np.zeros(each.features.shape[1]) if preprocessor.sparse and has_no_marginal(spec) else each.mean
        for spec, each in zip(preprocessor.inputs, marginals, strict=True)
    ]
    row = np.concatenate(parts)[None]
    return to_sparse(row) if preprocessor.sparse else row


def has_no_marginal(spec: Input) -> bool:
    """Whether only whole training values could describe the column, which a profile must not hold."""
    return isinstance(spec, Text | Vector)


def measured_offsets(model: Model, X: Matrix, threads: int) -> dict[str, list[float]]:
    """For each text and vector, by how much each decision value is higher with real values than with their stand-ins.

    `X` is some training rows. The attributions add these offsets wherever they use the stand-ins, which makes a linear
    model's exact, and gives a kernel's the right mean.
    """
    preprocessor, decisions, found = model.preprocessor, model.machine.decide(X, threads), {}
    for spec, span in zip(preprocessor.inputs, preprocessor.spans, strict=True):
        if has_no_marginal(spec):
            features = _stand_in(model, spec, span).features
            replaced = with_features(X, span, features[np.arange(X.shape[0]) % features.shape[0]])
            changes = decisions - model.machine.decide(replaced, threads)
            found[spec.name] = np.clip(changes, *np.quantile(changes, MIDDLES[[0, -1]], axis=0)).mean(axis=0).tolist()
    return found


def offsets_of(model: Model) -> Array:
    """(columns, outputs): the `measured_offsets` in the profile, and zero where it has none."""
    none = np.zeros(len(model.machine.intercepts))
    return np.array([_profile_of(model, spec).get("offsets", none) for spec in model.preprocessor.inputs])


def _profile_of(model: Model, spec: Input) -> Mapping[str, Any]:
    return model.profile["columns"][spec.name] if model.profile else {}


def _stratified(shares: Array, count: int) -> Array:
    """The place of the value at the middle of each of `count` equal parts of the distribution."""
    ends = np.cumsum(shares)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def _profiled_values(spec: Input, known: Mapping[str, Any]) -> tuple[Column, Array] | None:
    """Raw values that end with a null, and their shares. None if the profile does not describe the column."""
    if isinstance(spec, Category) and "counts" in known:
        counts = np.append(known["counts"], known["rows"] - sum(known["counts"]))
        codes = np.arange(len(counts))
        if len(counts) > MOST_CATEGORIES:
            codes, counts = np.unique(_stratified(counts, MOST_CATEGORIES), return_counts=True)
        column: Column = Categories(np.append(codes, -1), [*spec.categories, _UNKNOWN_CATEGORY])
    elif isinstance(spec, Number) and "cuts" in known:
        stored = "percentiles" in known
        values, counts = (known["percentiles"], known["percents"]) if stored else _from_deciles(known)
        column = np.append(values, np.nan)[:, None]
    elif isinstance(spec, Calendar) and "hours" in known:
        column, counts = np.vstack([_timestamps(known), np.full(spec.width, np.nan)]), np.ones(POINTS)
    else:
        return None
    shares = np.append(np.divide(counts, max(np.sum(counts), 1)) * (1 - known["nulls"]), known["nulls"])
    return column, shares / shares.sum()


def _from_deciles(known: Mapping[str, Any]) -> tuple[Array, Array]:
    """Percentiles and their counts, from a profile that has only the deciles and the ends of the nonzero values."""
    nonzero, zeros = known["nonzero"], known["rows"] - known["nonzero"]
    if not nonzero:
        return np.zeros(1), np.ones(1)
    (low, high), (under, over) = known["ends"], known["beyond"]
    ranks = np.sort([under, *known["ranks"], nonzero - over])
    knots = np.sort([low, *known["cuts"], *known["cuts"], high])
    unit = np.abs(knots).min()  # interpolating on a logarithmic scale keeps a long tail thin
    values = unit * np.sinh(np.interp(MIDDLES * nonzero, ranks, np.arcsinh(knots / unit)))
    values = np.clip(values if (knots % 1).any() else np.round(values), low, high)
    values, rows = np.append(values, 0), np.append(np.full(POINTS, nonzero / POINTS), zeros)
    order = np.argsort(values)
    return np.unique(values[order[_stratified(rows[order], POINTS)]], return_counts=True)


def _timestamps(known: Mapping[str, Any]) -> Array:
    """Readings whose hours, weekdays and months have the profile's counts, and are independent of each other."""
    draw = np.random.default_rng(0)
    places = [draw.permutation(_stratified(known[name], POINTS)) / period for name, period in PERIODS.items()]
    return np.column_stack([wave(2 * np.pi * each) for each in places for wave in (np.sin, np.cos)])


def _crossed_readings(preprocessor: Preprocessor, spec: Input) -> tuple[Array, Array] | None:
    """Without a profile, a column of a feature cross takes each of the values in the cross's table equally often."""
    for each in cross_features(preprocessor):
        if each.transform.cross and spec.name in (each.column, each.partner):
            values = each.transform.cross.own if spec.name == each.column else each.transform.cross.theirs
            return values[:, None], np.full(len(values), 1 / len(values))
    return None


def _prepared(preprocessor: Preprocessor, spec: Input, span: slice, column: Column, shares: Array) -> Marginal:
    occur = shares > 0
    column = Categories(column.codes[occur], column.names) if isinstance(column, Categories) else column[occur]
    if spec.name in preprocessor.transforms:
        return _transformed(preprocessor, spec, span, spec.readings(column), shares[occur])
    features = spec.encode(column, None if preprocessor.fill is None else preprocessor.fill[span])
    return Marginal(_scaled(preprocessor, span, features), shares[occur], spec.readings(column))


def _transformed(preprocessor: Preprocessor, spec: Input, span: slice, readings: Array, shares: Array) -> Marginal:
    features = [
        np.zeros(len(readings)) if transform.cross else transform(readings)
        for transform in preprocessor.transforms[spec.name]
    ]
    return Marginal(_scaled(preprocessor, span, np.column_stack(features)), shares, readings)


def _scaled(preprocessor: Preprocessor, span: slice, features: Array) -> Array:
    if preprocessor.scaling is None:
        return features.astype(np.float64)
    shift = np.zeros(1) if preprocessor.sparse else preprocessor.scaling.shift[span]
    return np.asarray(Scaling(shift, preprocessor.scaling.factor[span]).apply(features))


def _stand_in(model: Model, spec: Input, span: slice) -> Marginal:
    """For a column that the profile does not describe: its values in some support vectors, or else its mean."""
    preprocessor, machine = model.preprocessor, model.machine
    if isinstance(machine, KernelMachine) and (count := machine.vectors.shape[0]):
        rows = np.unique((MIDDLES * count).astype(int))
        features = machine.vectors[rows][:, span].astype(np.float64)
        features = features if is_sparse(features) and has_no_marginal(spec) else to_dense(features)
        return Marginal(features, np.full(len(rows), 1 / len(rows)))
    if preprocessor.sparse and has_no_marginal(spec):
        return Marginal(to_sparse((1, spec.width)), np.ones(1))
    if isinstance(spec, Category):  # the model does not know their shares
        count = len(spec.categories)
        return _prepared(
            preprocessor, spec, span, Categories(np.arange(count), spec.categories), np.full(count, 1 / count)
        )
    means = (
        preprocessor.fill
        if preprocessor.fill is not None
        else preprocessor.scaling.shift
        if preprocessor.scaling
        else np.zeros(preprocessor.width)
    )
    if transforms := preprocessor.transforms.get(spec.name):  # a null is transformed as the middle of the column is
        return Marginal(
            _scaled(preprocessor, span, np.array([[transform.null for transform in transforms]])), np.ones(1)
        )
    return Marginal(_scaled(preprocessor, span, means[None, span]), np.ones(1))
