"""Choosing the kernel and its settings: each kernel walks C and gamma uphill, and the best one is then refined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.config.schema import Recipe
from pipeline.prepare.gauges import Gauges
from pipeline.training.automatic.bench import TIE, Bench, Params, Score, Yardstick
from pipeline.training.learners import learner_of
from pipeline.training.search.grid import with_params
from svm_core.stored.matrices import squared_norms

Ways = Sequence[tuple[int, int]]
LEAST_C, MOST_C = 1 / 16, 1024.0  # of a kernel with values up to 1
STRIDES: dict[str, tuple[float, float]] = {
    "laplacian": (4, 2),
    "rbf": (4, 3),
    "linear": (10, 1),
}  # the factors on C and gamma
# In strides of C and gamma.
BESIDE = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1))
AROUND = (*BESIDE, (-1, 1), (1, 1), (-1, -1))
CLOSE, HOPELESS = 1.2, 2.5  # times the leader's loss
DISTANCE_ROWS = 1000
FAMILY = ("kernel", "preprocess.scale")
ROUNDING = 0.02  # twice what two roundings to three digits can move a value


@dataclass
class Search:
    """Tries settings on top of `base`, but never those in `named`, and remembers all that it tried."""

    bench: Bench
    base: Recipe
    named: set[str]
    gauges: Sequence[Gauges]
    yardstick: Yardstick
    moves: int
    strides: Mapping[str, tuple[float, float]] = field(default_factory=lambda: STRIDES)
    tried: list[Score] = field(default_factory=list)

    def scores(self, wanted: Sequence[Params]) -> list[Score]:
        found = self.bench.scores("choice", self.base, list(map(self.free, wanted)), self.gauges)
        self.tried += [score for score in found if all(score is not each for each in self.tried)]
        return found

    def score(self, params: Params) -> Score:
        return self.scores([params])[0]

    def start(self, kernel: str, scale: str) -> Params:
        """A middling C, and the gamma at which two rows lie about 1 apart."""
        params: Params = {"kernel": kernel, "preprocess.scale": scale}
        rows = self.bench.sample[:DISTANCE_ROWS]
        steps = rows.with_gauges(self.gauges[0] if self.gauges else None).preprocessor(
            with_params(self.base, params).preprocess
        )
        X = rows.features(steps)
        gaps = X[1:] - X[:-1]
        distance = abs(gaps).sum() / gaps.shape[0] if kernel == "laplacian" else squared_norms(gaps).mean() / 2
        unit = rounded(1 / distance) if 1e-100 < distance < 1e100 else 1.0
        return params | ({"C": rounded(4 * unit)} if kernel == "linear" else {"C": 4.0, "gamma": unit})

    def walk(self, score: Score, leader: Score | None = None) -> Score:
        """Uphill, until no neighbour is better, or the `leader` is out of reach."""
        loss, to_beat = self.yardstick.loss, self.yardstick.loss(leader) if leader else np.inf
        if np.inf > loss(score) > HOPELESS * to_beat:
            return score
        for _ in range(self.moves):
            beside = self._neighbours(score.params, *self.strides[score.params["kernel"]])
            best = self.yardstick.best([score, *self.scores(beside)])
            gain, moved = loss(score) - loss(best), self.yardstick.beats(best, score)
            score = best
            if not moved or loss(score) - 2 * gain > to_beat:
                break
        return score

    def leap(self, score: Score) -> Score:
        """The best of a coarse grid around it, which can cross a valley or a plain that would end a walk."""
        on_c, on_gamma = self.strides[score.params["kernel"]]
        around = self._neighbours(score.params, on_c**2, on_gamma**2, AROUND)
        return self.yardstick.best([score, *self.scores(around)])

    def sharper(self, params: Params) -> list[Params]:
        """With a larger C, and with a larger gamma. More rows cannot make a linear model any sharper."""
        kernel = params["kernel"]
        return [] if kernel == "linear" else self._neighbours(params, *self.strides[kernel], ((1, 0), (0, 1)))

    def look_between(self, tops: Sequence[Score]) -> None:
        """For each top near the best, halfway to the best with another gamma. A stride can step over the summit."""
        loss, wanted = self.yardstick.loss, []
        for top in tops:
            gamma = top.params.get("gamma")  # the plain model has none, nor has any where the user names it
            others = [each for each in self._like(top.params) if each.params.get("gamma", gamma) != gamma]
            if gamma and others and loss(top) < CLOSE * min(map(loss, tops)):
                halfway = np.sqrt(gamma * self.yardstick.best(others).params["gamma"])
                wanted.append(top.params | {"gamma": rounded(halfway)})
        self.scores(wanted)

    def narrow(self, halvings: int) -> None:
        """Walk on from the best candidate, with ever shorter strides."""
        for count in range(1, halvings + 1):
            power = 0.5**count
            strides = {kernel: (on_c**power, on_gamma**power) for kernel, (on_c, on_gamma) in self.strides.items()}
            finer = replace(self, strides=strides, tried=self.tried)
            finer.walk(self.yardstick.best(self.tried))

    def refined(self, score: Score, changes: Sequence[Params], margin: float = TIE) -> Score:
        """With the best of these changes, if it is better by that share of the loss."""
        best = self.yardstick.best([score, *self.scores([score.params | change for change in changes])])
        return best if self.yardstick.beats(best, score, margin) else score

    def cheapest_of_the_best(self) -> Score:
        best = self.yardstick.best(self.tried)
        ties = [score for score in self.tried if not score.problem and not self.yardstick.beats(best, score)]
        clearly_cheaper = [score for score in ties if score.cost < 0.8 * best.cost]
        return min(clearly_cheaper, key=lambda score: score.cost, default=best)

    def free(self, params: Params) -> Params:
        """Without the keys that the user has named, or that this kernel ignores."""
        model = self.base.model.model_copy(update={"kernel": params["kernel"]})
        used = learner_of(model).keys(model)
        return {key: value for key, value in params.items() if key not in self.named and ("." in key or key in used)}

    def _neighbours(self, params: Params, on_c: float, on_gamma: float, ways: Ways = BESIDE) -> list[Params]:
        found = []
        for up_c, up_gamma in ways:
            factors = {"C": on_c**up_c, "gamma": on_gamma**up_gamma}
            moved = params | {key: self._moved(params, key, factor) for key, factor in factors.items() if key in params}
            if moved != params and (params["kernel"] == "linear" or LEAST_C <= moved.get("C", 1) <= MOST_C):
                found.append(moved)
        return found

    def _moved(self, params: Params, key: str, factor: float) -> float:
        """A step there and back would end a rounding away from its start, and that candidate would be fitted again."""
        value = params[key] * factor
        known = (each.params[key] for each in self._like(params) if key in each.params)
        return next((each for each in known if abs(each / value - 1) < ROUNDING), rounded(value))

    def _like(self, params: Params) -> list[Score]:
        """The tried candidates with this kernel and scale."""
        return [each for each in self.tried if all(each.params.get(key) == params.get(key) for key in FAMILY)]


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
