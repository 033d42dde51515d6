"""The background: each column's training distribution, from a model's profile or else from the model itself."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.profiles import MIDDLES, stratified
from pipeline.evaluate.crosses import cross_features
from pipeline.evaluate.row_scores import with_features
from svm_core.stored.columns import Categories, Column
from svm_core.stored.inputs import Input
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense, to_sparse
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.scaling import Scaling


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
        return np.asarray(order[stratified(self.shares[order], count)])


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
    return kind_for(spec).is_wide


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


def _profiled_values(spec: Input, known: Mapping[str, Any]) -> tuple[Column, Array] | None:
    """Raw values that end with a null, and their shares. None if the profile does not describe the column."""
    if (found := kind_for(spec).background(spec, known)) is None:
        return None
    column, counts = found
    shares = np.append(np.divide(counts, max(np.sum(counts), 1)) * (1 - known["nulls"]), known["nulls"])
    return column, shares / shares.sum()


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
    if values := kind_for(spec).default_background(spec):
        return _prepared(preprocessor, spec, span, *values)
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
