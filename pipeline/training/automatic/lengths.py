"""Learning the rulers: each step gets the length by which it moves the model's output, and the model is fitted again.

This is akin to the gradient outer product of recursive feature machines (Radhakrishnan and others), taken along each
axis and step by step. It reads none of the config's `model`, so naming the winner's settings repeats the rulers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.config.schema import Preprocess, Recipe
from pipeline.prepare.gauges import Gauges
from pipeline.training.automatic.bench import Bench, Params, Score, Yardstick
from pipeline.training.search.sample import Sample
from svm_core.stored.matrices import Array

ROUNDS = 3
DISTANCE_ROWS = 1000
NEGLIGIBLE = 1e-3  # of the mean distance between rows
PAIRS_LEAD = 0.03  # of the loss
SMOOTH: list[Params] = [{"C": 0.25, "gamma": 1.0}, {"C": 1.0, "gamma": 0.25}]
SHARP: list[Params] = [{"C": 4.0, "gamma": 1.0}, {"C": 4.0, "gamma": 2.0}]


class Learned(NamedTuple):
    final: Gauges
    by_fold: list[Gauges]  # each from its fold's own model, so that the other rows can still judge it
    best: Score  # of the round that gave them
    importance: dict[str, float]  # of each column
    draft: Gauges  # that they began with


def learn_lengths(bench: Bench, base: Recipe, draft: Gauges, yardstick: Yardstick) -> Learned:
    """With the draft's pairs only if they clearly help, since they draw length away from their own columns."""
    singly = best_round("round", bench, base, _only(draft, [each.alone for each in draft.all]), yardstick)
    if all(each.alone for each in draft.all):
        return singly
    paired = best_round("paired round", bench, base, draft, yardstick)
    return paired if yardstick.beats(paired.best, singly.best, PAIRS_LEAD) else singly


def best_round(stage: str, bench: Bench, base: Recipe, draft: Gauges, yardstick: Yardstick) -> Learned:
    """The rulers of the best round. The first has the draft's even steps."""
    gauges, wanted = [normalised(draft, bench.sample)] * len(bench.folds), [SMOOTH[0], SHARP[0]]
    kept, moved = gauges, draft
    best = Score(wanted[0])
    for number in range(ROUNDS + 1):
        score = yardstick.best(bench.scores(f"{stage} {number}", base, wanted, gauges, effects=number < ROUNDS))
        if score.effects:
            moved = draft.with_lengths(np.mean(score.effects, axis=0))
        improves = yardstick.beats(score, best)
        if yardstick.loss(score) < yardstick.loss(best):
            best, kept = score, gauges
        if not (improves and score.effects and all(map(any, score.effects))):
            break
        gauges = [normalised(draft.with_lengths(np.array(each)), bench.sample) for each in score.effects]
        wanted = SMOOTH if score.params in SMOOTH else SHARP

    final = draft.with_lengths(np.mean([each.lengths for each in kept], axis=0))
    importance = dict.fromkeys((spec.name for spec in draft.inputs), 0.0)
    for gauge, spread in zip(draft.all, _spreads(moved, bench.sample), strict=True):
        for name in gauge.columns:
            importance[name] += spread
    used = _worth_a_feature(final)
    return Learned(_only(final, used), [_only(each, used) for each in kept], best, importance, draft)


def normalised(gauges: Gauges, sample: Sample) -> Gauges:
    """So that two rows lie 1 apart on average, which is the unit of gamma."""
    return gauges.with_lengths(gauges.lengths / (_spreads(gauges, sample).sum() or 1.0))


def _spreads(gauges: Gauges, sample: Sample) -> Array:
    """The mean distance between two rows along each feature."""
    X = np.sort(sample[:DISTANCE_ROWS].features(gauges.preprocessor(Preprocess())), axis=0)
    return np.asarray((2 * np.arange(len(X)) - len(X) + 1) @ X * 2 / len(X) ** 2)


def _worth_a_feature(gauges: Gauges) -> list[bool]:
    """A column keeps the longest that reads it alone, since only validation may drop it."""
    longest: dict[str, int] = {}
    for at, gauge in sorted(enumerate(gauges.all), key=lambda each: each[1].marks[-1]):
        if gauge.alone:
            longest[gauge.column] = at
    return [gauge.marks[-1] > NEGLIGIBLE or longest[gauge.column] == at for at, gauge in enumerate(gauges.all)]


def _only(gauges: Gauges, used: list[bool]) -> Gauges:
    return replace(gauges, all=tuple(gauge for gauge, wanted in zip(gauges.all, used, strict=True) if wanted))
