"""The intervals of test metrics, against the truth of a known population."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from pipeline.columns.targets import Classes, Values
from pipeline.evaluate.confidence import wilson
from pipeline.evaluate.row_scores import RowScores
from pipeline.tasks import CLASSIFICATION, REGRESSION
from svm_core.stored.classifier import Classifier
from svm_core.stored.machines import LinearMachine
from svm_core.stored.regression_model import Estimates


def classes(count, share, lead):
    """The first class has this share of the rows, and a row's own output leads by so much on average."""
    outputs = 1 if count == 2 else count
    model = Classifier(LinearMachine(np.eye(outputs), np.zeros(outputs)), count, pairwise=False, softmax=True)

    def rows(size, draw):
        truth = np.where(draw.random(size) < share, 0, draw.integers(1, count, size))
        signal = (truth[:, None] - 0.5) if count == 2 else np.eye(count)[truth]
        return truth, model.score(lead * signal + draw.normal(size=signal.shape))

    return CLASSIFICATION, Classes("label", tuple(range(count)), 1), rows


def values():
    def rows(size, draw):
        predicted = draw.normal(size=size)
        return predicted + 0.5 * draw.normal(size=size), Estimates(predicted)

    return REGRESSION, Values("label"), rows


def scored(task, target, truth, scores, copies=1):
    rows = RowScores.of(
        np.arange(len(truth), dtype=np.uint64), truth, scores, np.arange(len(truth), dtype=np.uint64), {}
    )
    rows = rows.take(np.repeat(np.arange(len(rows)), copies))
    return SimpleNamespace(summary=task.summarise(target, rows.scores, rows.truth), rows=rows)


CASES = {
    "even classes": (classes(2, 0.5, 2), 300, 1),
    "rare positives": (classes(2, 0.93, 2), 500, 1),
    "four classes": (classes(4, 0.25, 2), 300, 1),
    "values": (values(), 200, 1),
    "each row thrice": (classes(2, 0.5, 2), 200, 3),
}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[] if name == "values" else pytest.mark.long) for name in CASES]
)
def test_intervals_cover_the_truth_95_times_in_100(case):
    ((task, target, rows), size, copies), draw, trials = CASES[case], np.random.default_rng(0), 400
    truth, scores = rows(300_000, draw)
    population, covered = task.metrics(task.summarise(target, scores, truth)), Counter()
    for _ in range(trials):
        for name, (low, high) in task.intervals(target, scored(task, target, *rows(size, draw), copies)).items():
            covered[name] += low <= population[name] <= high
    assert covered.keys() == population.keys() - {"rows", "margin_min"}
    covered.pop("baseline_accuracy", None)  # with even classes it is the largest of equal shares, which chance raises
    shares = {name: count / trials for name, count in covered.items()}
    assert all(0.91 <= share <= 0.995 for share in shares.values()), shares
    assert np.mean(list(shares.values())) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("hits", "rows"), [(0, 10), (7, 10), (200, 200), (950, 1000)])
def test_wilsons_interval_is_scipys(hits, rows):
    assert wilson(hits / rows, rows) == pytest.approx(binomtest(hits, rows).proportion_ci(method="wilson"))


def test_a_flawless_score_is_not_certain():
    task, target, rows = classes(2, 0.5, 100)
    found = task.intervals(target, scored(task, target, *rows(40, np.random.default_rng(0))))
    for name in ("accuracy", "roc_auc", "f1", "recall"):
        assert 0.75 < found[name][0] < 0.95
        assert found[name][1] == 1
