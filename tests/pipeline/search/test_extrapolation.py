"""The one-standard-error rule for a regression in time."""

from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.columns.targets import Values
from pipeline.search.candidate import Candidate
from pipeline.search.extrapolation import linear_if_tied
from pipeline.search.trials import Score, Scorer, Trial


@pytest.mark.parametrize(
    ("rbf", "linear", "slope", "chosen"),
    [
        ([0.7, 0.5], [0.65, 0.45], 1, "linear"),
        ([0.7, 0.5], [0.65, 0.45], 0, "rbf"),  # the level stays
        ([0.61, 0.59], [0.56, 0.54], 1, "rbf"),  # the periods agree
        ([0.9, 0.3], [0.6, 0.2], 1, "rbf"),  # it is far behind
        ([0.6], [0.59], 1, "rbf"),  # one period has no standard error
    ],
)
def test_a_linear_model_wins_a_tie_where_the_level_moves(rbf, linear, slope, chosen):
    scores = {"rbf": rbf, "linear": linear}
    trials = [Trial(Candidate(kernel=name), [Score({"r2": each}) for each in own]) for name, own in scores.items()]
    times = np.linspace(0, 3, 500)
    sample = SimpleNamespace(times=times, target=Values("y"), truth=slope * times + np.sin(np.arange(500.0) ** 2))
    validator = SimpleNamespace(n_folds=len(rbf), sample=sample)
    search = SimpleNamespace(scorer=Scorer("r2", 1, 500), validator=validator, trials=trials)
    assert linear_if_tied(search, trials[0]).candidate.kernel == chosen
