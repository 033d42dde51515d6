"""Pattern search over C and gamma: try the neighbours on a logarithmic grid, move to the best, and repeat."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.config.schema import Recipe
from pipeline.features.metric_learning import DISTANCE_ROWS
from pipeline.learners import learner_of
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.trials import TIE, Scorer, Trial
from svm_core.stored.matrices import squared_norms


class StepSize(NamedTuple):
    """The factors between neighbours."""

    C: float
    gamma: float

    def power(self, exponent: float) -> "StepSize":
        return StepSize(self.C**exponent, self.gamma**exponent)


# The constants of this block were set by hand on the quality suite.
STEP_SIZES = {"laplacian": StepSize(4, 2), "rbf": StepSize(4, 3), "linear": StepSize(10, 1)}
LEAST_C, START_C, MOST_C = 1 / 16, 4.0, 1024.0  # for a kernel with values up to 1
NON_LINEAR = tuple(kernel for kernel in STEP_SIZES if kernel != "linear")
CLOSE, HOPELESS = 1.2, 2.5  # times the leader's loss

Directions = Sequence[tuple[int, int]]  # in steps of C and gamma
PATTERN = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1))  # the last follows the ridge on which C times gamma is constant
ALL_AROUND = (*PATTERN, (-1, 1), (1, 1), (-1, -1))
ROUNDING = 0.02  # twice what two roundings to three digits can move a value


@dataclass
class PatternSearch:
    """Tries candidates on top of `base`, without changing the `fixed` keys, and collects their trials."""

    validator: CrossValidator
    base: Recipe
    fixed: frozenset[str]
    scorer: Scorer
    moves: int  # of one climb
    step_sizes: Mapping[str, StepSize] = field(default_factory=lambda: STEP_SIZES)
    c_range: tuple[float, float] = (LEAST_C, MOST_C)
    rung: int = 0
    trials: list[Trial] = field(default_factory=list)

    @property
    def leader(self) -> Trial:
        return self.scorer.best(self.trials)

    def best_of(self, *kernels: str) -> Trial | None:
        """Returns the best trial with one of these kernels, unless all have failed."""
        own = [trial for trial in self.trials if trial.candidate.kernel in kernels and not trial.failure]
        return self.scorer.best(own) if own else None

    def evaluate(self, candidates: Sequence[Candidate]) -> list[Trial]:
        found = self.validator.evaluate(self.base, list(map(self.allowed, candidates)), self.rung)
        self.trials += [trial for trial in found if all(trial is not each for each in self.trials)]
        return found

    def trial(self, candidate: Candidate) -> Trial:
        return self.evaluate([candidate])[0]

    def allowed(self, candidate: Candidate) -> Candidate:
        """Clears the keys that the config fixes, and those that this kernel ignores."""
        model = self.base.model.model_copy(update={"kernel": candidate.kernel})
        return candidate.without(self.fixed | (type(model).model_fields.keys() - learner_of(model).keys(model)))

    def start(self, kernel: str, scale: str) -> Candidate:
        """Returns a middling C, and the gamma at which two rows lie about 1 apart."""
        candidate, features = Candidate(kernel=kernel, scale=scale), self.validator.data.features
        rows = replace(self.validator.sample[:DISTANCE_ROWS], features=features[0] if features else None)
        X = rows.encoded(rows.preprocessor(candidate.applied_to(self.base).preprocess))
        gaps = X[1:] - X[:-1]
        distance = float(abs(gaps).sum() / gaps.shape[0] if kernel == "laplacian" else squared_norms(gaps).mean() / 2)
        unit = rounded(1 / distance) if 1e-100 < distance < 1e100 else 1.0
        if kernel == "linear":
            return replace(candidate, C=rounded(START_C * unit))
        return replace(candidate, C=START_C, gamma=unit)

    def climb(self, trial: Trial, rival: Trial | None = None) -> Trial:
        """Moves to the best neighbour until none is clearly better, and returns where it ends.

        It gives up early on a kernel that cannot catch the `rival`: one that starts far behind it, or that two more
        moves like the last would still leave behind it.
        """
        loss, to_beat = self.scorer.loss, self.scorer.loss(rival) if rival else math.inf
        if math.inf > loss(trial) > HOPELESS * to_beat:
            return trial
        for _ in range(self.moves):
            best = self.scorer.best([trial, *self.evaluate(self.neighbours(trial.candidate))])
            gain, moved = loss(trial) - loss(best), self.scorer.beats(best, trial)
            trial = best
            if not moved or loss(trial) - 2 * gain > to_beat:
                break
        return trial

    def coarse_grid(self, trial: Trial) -> Trial:
        """Returns the best of a 3 x 3 grid with double steps, which can cross a plateau that would end a climb."""
        return self.scorer.best([trial, *self.evaluate(self.neighbours(trial.candidate, ALL_AROUND, power=2))])

    def more_flexible(self, candidate: Candidate) -> list[Candidate]:
        """Returns the neighbours with a larger C and a larger gamma. A linear model has none."""
        return [] if candidate.kernel == "linear" else self.neighbours(candidate, ((1, 0), (0, 1)))

    def bisect_gamma(self, tops: Sequence[Trial]) -> None:
        """For each of `tops` near the best, tries the gamma halfway to its runner-up. A step can miss the optimum."""
        loss, wanted = self.scorer.loss, []
        for top in tops:
            gamma = top.candidate.gamma  # the baseline has none, nor has any candidate where the config fixes it
            others = [each for each in self._alike(top.candidate) if each.candidate.gamma not in (None, gamma)]
            if gamma and others and loss(top) < CLOSE * min(map(loss, tops)):
                other = self.scorer.best(others).candidate.gamma or gamma
                wanted.append(replace(top.candidate, gamma=rounded(math.sqrt(gamma * other))))
        self.evaluate(wanted)

    def refine(self, halvings: int) -> None:
        """Climbs on from the leader, halving the step size each time."""
        for count in range(1, halvings + 1):
            sizes = {kernel: size.power(0.5**count) for kernel, size in self.step_sizes.items()}
            replace(self, step_sizes=sizes, trials=self.trials).climb(self.leader)

    def improved(self, trial: Trial, changes: Sequence[Candidate], margin: float = TIE) -> Trial:
        """Takes the best of these changes, if it lowers the loss by the share `margin`."""
        best = self.scorer.best([trial, *self.evaluate([trial.candidate | change for change in changes])])
        return best if self.scorer.beats(best, trial, margin) else trial

    def neighbours(self, candidate: Candidate, directions: Directions = PATTERN, power: float = 1) -> list[Candidate]:
        size, alike = self.step_sizes[str(candidate.kernel)].power(power), self._alike(candidate)
        (least, most), found = self.c_range, []
        for on_c, on_gamma in directions:
            C = _moved(candidate.C, size.C**on_c, [each.candidate.C for each in alike])
            gamma = _moved(candidate.gamma, size.gamma**on_gamma, [each.candidate.gamma for each in alike])
            in_range = candidate.kernel == "linear" or C is None or least <= C <= most
            if in_range and (C, gamma) != (candidate.C, candidate.gamma):
                found.append(replace(candidate, C=C, gamma=gamma))
        return found

    def _alike(self, candidate: Candidate) -> list[Trial]:
        """Returns the trials with this kernel and scale."""
        wanted = candidate.kernel, candidate.scale
        return [each for each in self.trials if (each.candidate.kernel, each.candidate.scale) == wanted]


def _moved(value: float | None, factor: float, tried: Sequence[float | None]) -> float | None:
    """Snaps to a tried value. A step there and back would otherwise end a rounding away, and be fitted again."""
    if value is None:
        return None
    value *= factor
    return next((each for each in tried if each and abs(each / value - 1) < ROUNDING), rounded(value))
