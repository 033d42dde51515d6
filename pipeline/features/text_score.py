"""Stacking: a linear SVM on a text alone gives scores, which a kernel model reads beside the other columns.

There is a score for each of `LabelledRows.targets`. A training row gets those of a fit that left out its fold, since
a linear model of so many terms nearly remembers its own rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from pipeline.columns.kinds import kind_for
from pipeline.config.schema import Preprocess
from pipeline.features.quantiles import constant_feature, knots_of
from pipeline.features.rows import LabelledRows
from pipeline.features.transforms import ENCODING_FOLDS, Feature
from svm_core.stored.columns import Categories, Column, at_rows
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.text import Text
from svm_core.stored.text_score import TextScore
from svm_core.stored.transforms import PiecewiseLinear
from svm_core.threads import single_threaded_blas

FITS = 1 + ENCODING_FOLDS  # on all the rows, then without each fold
PENALTY = 2.0  # of 0.3, 1, 3 and 10, 1 or 3 was best on each text of `make bench SUITE=text`
TOLERANCE = 0.01  # of the residual. A tenth of it moved the ROC AUC of those texts by 0.0005 at most
LEAST_CORRELATION_Z = 3.0  # standard errors, which chance passes in one test of 700
MOST_ITERATIONS = 200  # bounds the time where the rows' weights are very uneven


@dataclass(frozen=True)
class CrossFittedScore(TextScore):
    """Adds the fits without each fold, which a stored model does not need."""

    all_fits: Array = field(default_factory=lambda: np.zeros((2, FITS)), compare=False, repr=False)  # side by side

    def readings(self, column: Column) -> Array:
        """Returns the scores of each fit in turn. A column from `scores_in_fold` holds them already."""
        return self.scores(column, self.all_fits) if isinstance(column, Categories) else column


def fit_scores(spec: Input, rows: LabelledRows) -> CrossFittedScore:
    """Fits a text's TF-IDF weights and its linear models. The out-of-fold scores have mean 0 and variance 1."""
    return _fit(spec, rows)[0]


def scores_in_fold(spec: Input, sample: LabelledRows, train: Array, validation: Array) -> Array:
    """Returns the text's column for one fold of a cross-validation, as scores that no validation row's target shaped.

    The training rows' scores are out-of-fold among themselves, and the validation rows are scored as new rows are.
    """
    column, weights = {spec.name: sample.columns[spec.name]}, sample.relative_weights[train]
    rows = LabelledRows(at_rows(column, train), sample.targets[train], weights, sample.groups[train])
    scores = np.zeros(sample.targets.shape)
    fitted, scores[train] = _fit(spec, rows)
    new = fitted.scores(at_rows(column, validation)[spec.name], fitted.coefficients)
    scores[validation] = np.where(np.isnan(new), fitted.coefficients[-1], new)
    return np.tile(scores, FITS)


def score_features(spec: CrossFittedScore, sample: LabelledRows) -> Iterator[Feature]:
    """Yields a quantile transform of each score. A null has the score of a text without a word: the intercept."""
    count, intercepts = spec.coefficients.shape[1], spec.all_fits[-1].tolist()
    scores = _out_of_fold(spec.readings(sample.columns[spec.name]), sample.groups)
    for part in range(count):
        if len(knots := knots_of(scores[:, part])) < 2:
            yield constant_feature(spec.name)
            continue
        whole, *others = (PiecewiseLinear(at, knots, knots, intercepts[at]) for at in range(part, FITS * count, count))
        yield replace(Feature.evenly_weighted(spec.name, whole, knots), out_of_fold=tuple(others))


def predicts_target(spec: Input, rows: LabelledRows) -> bool:
    """Tells whether one of a text's out-of-fold scores is significantly correlated with its target."""
    scores, centred = _fit(spec, rows)[1], rows.targets - rows.targets.mean(axis=0)
    products = scores * centred
    return bool(np.any(products.sum(axis=0) > LEAST_CORRELATION_Z * np.linalg.norm(products, axis=0)))


def _fit(spec: Input, rows: LabelledRows) -> tuple[CrossFittedScore, Array]:
    """Also returns the rows' out-of-fold scores."""
    kind, column = kind_for(spec), rows.columns[spec.name]
    text = kind.fit(spec, kind.summarise(column), len(rows), Preprocess()).spec
    X = text.encode(column, np.zeros(0)).astype(np.float32)
    is_fitted = (rows.groups % ENCODING_FOLDS).astype(int)[:, None] != np.arange(-1, ENCODING_FOLDS)
    fits = _least_squares_svms(X, rows.targets, rows.relative_weights[:, None] * is_fitted)

    scores = _out_of_fold(X @ fits[:-1] + fits[-1], rows.groups).astype(np.float64)
    mean, spread = scores.mean(axis=0), np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), 1.0)
    fits[-1] -= np.tile(mean, FITS)
    fits /= np.tile(spread, FITS)
    own = {each.name: getattr(text, each.name) for each in fields(Text)}
    coefficients = fits[:, : len(mean)].astype(np.float64)
    return CrossFittedScore(**own, coefficients=coefficients, all_fits=fits), (scores - mean) / spread


def _least_squares_svms(X: Matrix, targets: Array, weights: Array) -> Array:
    """Fits each target under each column of `weights`. Returns (features + 1, fits x targets), intercepts last.

    A least-squares SVM (Suykens and Vandewalle) minimises sum(weight * error²) + PENALTY * |w|². With S the roots of
    the weights and X centred, its dual is the linear system (S X Xᵀ S + PENALTY) u = S y, and w = Xᵀ S u. Conjugate
    gradients solve all the systems at once, so the fits share each pass over X.
    """
    y = np.tile(targets, weights.shape[1]).astype(np.float32)
    weights = np.repeat(weights, targets.shape[1], axis=1).astype(np.float32)
    roots, shares = np.sqrt(weights), weights / np.maximum(weights.sum(axis=0), 1e-30)

    def centred(values: Array) -> Array:
        return np.asarray(values - (shares * values).sum(axis=0))

    def primal(u: Array) -> Array:
        alpha = roots * u.reshape(y.shape)
        return np.asarray(X.T @ (alpha - shares * alpha.sum(axis=0)))

    def dual_product(u: Array) -> Array:
        return np.asarray((roots * centred(X @ primal(u))).ravel() + PENALTY * u)

    system = LinearOperator((y.size, y.size), dual_product, dtype=np.float32)
    with single_threaded_blas():
        w = primal(cg(system, (roots * centred(y)).ravel(), rtol=TOLERANCE, maxiter=MOST_ITERATIONS)[0])
    return np.vstack([w, (shares * (y - X @ w)).sum(axis=0)])


def _out_of_fold(scores: Array, groups: Array) -> Array:
    """From the scores of all the fits, picks for each row those of the fit that left it out."""
    by_fit = scores.reshape(len(scores), FITS, -1)
    return np.asarray(by_fit[np.arange(len(scores)), 1 + (groups % ENCODING_FOLDS).astype(int)])
