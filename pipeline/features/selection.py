"""Feature selection: which columns may be useless. Validation decides, since a column can matter only with another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.config.schema import Preprocess
from pipeline.features.rows import LabelledRows
from pipeline.features.target_encoding import shrunk_means
from pipeline.features.transforms import FeatureSet, training_features
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

LEAST_TREND_Z = 3.5  # standard errors of a trend, which chance passes for one column in 2,000
BINS = 16  # as many as a quantile transform has segments
LEAST_FILL = 0.45  # of a counter's range, by the training rows. The held-out rows may have half of it


def uninformative_columns(features: FeatureSet, sample: LabelledRows) -> set[str]:
    """Returns the columns none of whose features, crosses included, is by itself associated with the target."""
    X = training_features(features.preprocessor(Preprocess()), sample.columns, sample.groups)
    pairs = zip(features.features, X.T, strict=True)
    informative = [feature.columns for feature, x in pairs if _is_associated(x, sample.targets)]
    return {spec.name for spec in features.inputs}.difference(*informative)


def counters(inputs: Sequence[Input], sample: LabelledRows, summaries: Mapping[str, Any], rows: int) -> set[str]:
    """Returns the columns of distinct whole numbers that nearly fill their range, as row numbers do."""
    found = set()
    for name in (spec.name for spec in inputs if kind_for(spec).is_scalar):
        values, moments = sample.columns[name][:, 0], summaries[name]
        fills = rows >= LEAST_FILL * (moments.most[0] - moments.least[0])
        if fills and np.all(values == np.round(values)) and len(np.unique(values)) == len(values):
            found.add(name)
    return found


def sets_to_drop(importance: Mapping[str, float], uninformative: set[str], dropped: set[str]) -> list[list[str]]:
    """Returns up to three growing sets of the least important `uninformative` columns, each with the `dropped` ones.

    They are all such columns, half of them, and those below the widest gap in importance. The top column always stays.
    """
    ranked = sorted((name for name in importance if name not in dropped), key=importance.__getitem__)
    suspects = [name for name in ranked[:-1] if name in uninformative]
    if not suspects:
        return []
    logarithms = np.log([importance[name] + 1e-9 for name in (*suspects, ranked[-1])])
    sizes = {len(suspects), -(-len(suspects) // 2), int(np.diff(logarithms).argmax()) + 1}
    return [sorted([*dropped, *suspects[:size]]) for size in sorted(sizes)]


def _is_associated(x: Array, targets: Array) -> bool:
    """Tells whether some target has a trend along the ranks of x, or differs between its quantile bins."""
    places, counts = np.unique(x, return_inverse=True, return_counts=True)[1:]
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[places] / (len(x) + 1)
    bins, centred = (ranks * BINS).astype(int), ranks - ranks.mean()
    for target in targets.T:
        sums = np.array([np.bincount(bins, term, BINS) for term in (None, target, target**2)], float)
        trend = abs(centred @ target) / max(np.linalg.norm(centred) * target.std(), 1e-12)
        # The F-test's tail is far heavier than a normal one, so it needs twice the errors.
        if trend > LEAST_TREND_Z or shrunk_means(sums, np.zeros(BINS, int))[1] > 2 * LEAST_TREND_Z:
            return True
    return False
