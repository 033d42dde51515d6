"""Which columns may be useless. Validation then decides, since a column can matter only together with another."""

import numpy as np
from scipy.stats import rankdata

from pipeline.config.schema import Preprocess
from pipeline.prepare.first_pass import RowStatistics
from pipeline.training.automatic.lengths import Learned
from pipeline.training.automatic.means import shrunk_means
from pipeline.training.search.sample import Sample
from svm_core.stored.inputs import Number
from svm_core.stored.matrices import Array

CLEAR_ERRORS = 3.5
BINS = 16
LEAST_FILL = 0.45  # of a counter's range, by the training rows. The held-out rows may have half of it


def silent_columns(learned: Learned, sample: Sample) -> set[str]:
    """Those that show no sign of the target by themselves, or as one of a pair."""
    X, signals = sample.features(learned.final.preprocessor(Preprocess())), sample.target.signals(sample.truth)
    telling = [gauge.columns for gauge, x in zip(learned.final.all, X.T, strict=True) if _goes_with(x, signals)]
    return set(learned.importance).difference(*telling)


def counters(sample: Sample, statistics: RowStatistics) -> set[str]:
    """The columns of distinct whole numbers that nearly fill their range."""
    found = set()
    for name in (spec.name for spec in sample.inputs if isinstance(spec, Number)):
        values, moments = sample.columns[name][:, 0], statistics.columns[name]
        fills = statistics.rows >= LEAST_FILL * (moments.most[0] - moments.least[0])
        if fills and np.all(values == np.round(values)) and len(np.unique(values)) == len(values):
            found.add(name)
    return found


def sets_to_drop(learned: Learned, silent: set[str], gone: set[str]) -> list[list[str]]:
    """Ever larger sets of the silent columns, the least important first. Each has those that are `gone` already."""
    ranked = sorted((name for name in learned.importance if name not in gone), key=learned.importance.__getitem__)
    suspects = [name for name in ranked[:-1] if name in silent]
    if not suspects:
        return []
    weights = np.log([learned.importance[name] + 1e-9 for name in (*suspects, ranked[-1])])
    sizes = {len(suspects), -(-len(suspects) // 2), int(np.diff(weights).argmax()) + 1}
    return [sorted([*gone, *suspects[:size]]) for size in sorted(sizes)]


def _goes_with(x: Array, signals: Array) -> bool:
    """Whether some signal has a trend along x, or differs between its bins."""
    ranks = rankdata(x) / (len(x) + 1)
    bins, centred = (ranks * BINS).astype(int), ranks - ranks.mean()
    for signal in signals.T:
        sums = np.array([np.bincount(bins, term, BINS) for term in (None, signal, signal**2)], float)
        trend = abs(centred @ signal) / max(np.linalg.norm(centred) * signal.std(), 1e-12)
        if trend > CLEAR_ERRORS or shrunk_means(sums, np.zeros(BINS, int))[1] > 2 * CLEAR_ERRORS:
            return True
    return False
