"""Learning a table's preprocessing by validation: the target's log transform, and the features' weights.

Both use a Laplacian SVM of their own, and read nothing of the config's `model`. So a config that names the winner's
hyperparameters gets the same transforms again. With `preprocess.learned_by` it names the choices too, and gets them
without the fits that only served to choose.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.labels import read_weights
from pipeline.columns.sampling import select
from pipeline.columns.targets import Values
from pipeline.config.schema import ModelSection, Recipe
from pipeline.data.chunks import Batch, Chunk
from pipeline.errors import DataError
from pipeline.features.initial import Encodings, Table, can_learn_transforms, initial_features
from pipeline.features.metric_learning import column_importance, normalised, worth_keeping
from pipeline.features.rows import LabelledRows
from pipeline.features.target_encoding import Cells, sums_by_fold
from pipeline.features.transforms import FeatureSet
from pipeline.learners.training_set import TrainingSet
from pipeline.prepare.examples import Examples
from pipeline.search import regression
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.plan import Step
from pipeline.search.sample import Sample
from pipeline.search.text_scores import scored_inputs
from pipeline.search.trials import Trial
from svm_core.stored.matrices import Array

# These were set by hand on the quality suite.
CROSSES_MARGIN, LOG_MARGIN = 0.03, 0.1  # of the validation error


class Probes(NamedTuple):
    """The Laplacian SVMs that metric learning fits. Its first round tries one of each family, and keeps the better."""

    families: list[dict[str, Candidate]]  # by the names that `preprocess.learned_by` has for them
    rounds: int  # after the first
    grids: int | None = None

    @property
    def first(self) -> list[Candidate]:
        return [next(iter(family.values())) for family in self.families]

    @property
    def by_name(self) -> dict[str, Candidate]:
        return {name: probe for family in self.families for name, probe in family.items()}


SMOOTH = {"smooth": Candidate(C=0.25, gamma=1.0), "wide": Candidate(C=1.0, gamma=0.25)}  # for noisy tables
FLEXIBLE = {"flexible": Candidate(C=4.0, gamma=1.0), "narrow": Candidate(C=4.0, gamma=2.0)}  # for clean ones
PROBES = Probes([SMOOTH, FLEXIBLE], rounds=3)


class LearnedFeatures(NamedTuple):
    final: FeatureSet
    by_fold: list[FeatureSet]  # each weighted by its own fold's model
    best: Trial  # of the round that gave them. It has no scores where `preprocess.learned_by` left nothing to choose
    importance: dict[str, float]  # of each column
    initial: FeatureSet  # that the rounds began with


def starting_features(context: SearchContext, sample: Sample) -> FeatureSet | None:
    """Returns the features before metric learning, or None if the plan or the table rules learned transforms out."""
    data = context.data
    if not can_learn_transforms(data.default_preprocessor):
        if context.plan.requires_transforms:
            raise DataError("preprocess.scale=learned takes no sparse rows or hundreds of numbers: use another scale")
        return None
    if not context.takes(Step.LEARNED_TRANSFORMS):
        return None
    rows, table = sample.labelled, Table(len(data), data.rows.statistics.columns, partial(table_sums, data, sample))
    steps = (Step.CATEGORY_ENCODING, Step.NUMBER_ENCODING, Step.FEATURE_CROSSES, Step.FREQUENCY_ENCODING)
    encodings = Encodings(*map(context.takes, steps))
    inputs = scored_inputs(context, sample)
    return normalised(initial_features(inputs, rows, table, context.plan.recipe.preprocess, encodings), rows)


def target_transform(
    context: SearchContext, validator: CrossValidator, features: FeatureSet | None, starts: Sequence[Candidate]
) -> Candidate:
    """Chooses a skewed target's logarithm, if that is clearly better by the job's metric."""
    target, plan = context.data.target, context.plan
    if not (isinstance(target, Values) and target.skewed and context.takes(Step.LOG_TARGET)):
        return Candidate()
    validator = validator.using("target", validator.by_fold(features))
    probe, change = probe_recipe(context, plan.recipe), regression.logarithm(plan)
    loss = Candidate(loss="epsilon_insensitive") | regression.ABSOLUTE if plan.aims_at_median else Candidate()
    trials = validator.evaluate(probe, [start | loss | form for form in (Candidate(), change) for start in starts])
    scorer = context.scorer(validator, probe, plan.metric)
    plain, logged = scorer.best(trials[: len(starts)]), scorer.best(trials[len(starts) :])
    return change if scorer.beats(logged, plain, LOG_MARGIN) else Candidate()


def learn_features(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet
) -> LearnedFeatures:
    """Keeps the feature crosses only if they clearly help, since they draw weight away from their own columns."""
    if (choices := base.preprocess.learned_by) is not None:
        initial = initial.noting("number_encodings") if "number_encodings" in choices else _plain_numbers(initial)
        initial = initial.noting("crosses") if "crosses" in choices else initial.without_crosses
        return learn_weights(context, validator, base, initial)
    stage, initial = _with_or_without_number_encodings(context, validator, base, initial)
    plain = learn_weights(context, validator.using(stage, []), base, initial.without_crosses)
    if not any(each.is_cross for each in initial.features):
        return plain
    crossed = learn_weights(context, validator.using("crossed", []), base, initial.noting("crosses"))
    return crossed if context.scorer(validator, base).beats(crossed.best, plain.best, CROSSES_MARGIN) else plain


def _with_or_without_number_encodings(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet
) -> tuple[str, FeatureSet]:
    """Returns a name for the choice, and the features. One round decides.

    Such an encoding finds spikes, but it differs from fold to fold, and so parts rows that are otherwise alike.
    """
    plain, encoded = ("plain numbers", _plain_numbers(initial)), ("encoded numbers", initial.noting("number_encodings"))
    if len(plain[1].features) == len(initial.features):
        return plain

    def first_trial(stage: str, features: FeatureSet) -> Trial:
        return next(_rounds(context, validator.using(stage, []), base, features.without_crosses, PROBES))[0]

    return encoded if context.scorer(validator, base).beats(first_trial(*encoded), first_trial(*plain)) else plain


def _plain_numbers(features: FeatureSet) -> FeatureSet:
    numbers = {spec.name for spec in features.inputs if kind_for(spec).is_scalar}
    return features.only(
        [each.is_cross or not (each.out_of_fold and each.column in numbers) for each in features.features]
    )


def learn_weights(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet, probes: Probes = PROBES
) -> LearnedFeatures:
    """Runs rounds of metric learning while the validation error falls, and returns the features of the best one."""
    learn = _best_round if base.preprocess.learned_by is None else _named_rounds
    best, kept = learn(context, validator, base, initial, probes)
    final = initial.with_weights(np.mean([each.weights for each in kept], axis=0))
    final = replace(final, learned_by=kept[0].learned_by)
    used, importance = worth_keeping(final), column_importance(final, validator.sample.labelled)
    return LearnedFeatures(final.only(used), [each.only(used) for each in kept], best, importance, initial)


def _best_round(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet, probes: Probes
) -> tuple[Trial, list[FeatureSet]]:
    scorer, rounds = context.scorer(validator, base), _rounds(context, validator, base, initial, probes)
    best, kept = next(rounds)
    for trial, by_fold in rounds:
        improves = scorer.beats(trial, best)
        if scorer.loss(trial) < scorer.loss(best):
            best, kept = trial, by_fold
        if not improves:
            break
    return best, kept


def _named_rounds(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet, probes: Probes
) -> tuple[Trial, list[FeatureSet]]:
    """Runs the rounds of `preprocess.learned_by`. Each fits one probe, and the last weights need no fit."""
    recipe, rows = probe_recipe(context, base, probes.grids), validator.sample.labelled
    by_fold = [normalised(each, rows) for each in validator.by_fold(initial)]
    for number, name in enumerate(each for each in base.preprocess.learned_by or () if each in probes.by_name):
        (trial,) = validator.using(f"round {number}", by_fold, True).evaluate(recipe, [probes.by_name[name]])
        by_fold = _reweighted(by_fold, trial, name, rows) or by_fold
    return Trial(Candidate(), []), by_fold


def _reweighted(by_fold: list[FeatureSet], trial: Trial, probe: str, rows: LabelledRows) -> list[FeatureSet]:
    """Weights each fold's features by the sensitivities of its model. Returns none if a model failed or is constant."""
    weights = [np.array(score.sensitivities or []) for score in trial.scores]
    if not all(each.any() for each in weights):
        return []
    return [normalised(own.with_weights(each), rows).noting(probe) for own, each in zip(by_fold, weights, strict=True)]


def _rounds(
    context: SearchContext, validator: CrossValidator, base: Recipe, initial: FeatureSet, probes: Probes
) -> Iterator[tuple[Trial, list[FeatureSet]]]:
    """Yields each round's trial and its features by fold. A round weights them by the last one's sensitivities."""
    scorer, probe, rows = (
        context.scorer(validator, base),
        probe_recipe(context, base, probes.grids),
        validator.sample.labelled,
    )
    count = probes.rounds if context.takes(Step.METRIC_LEARNING) else 0
    by_fold, candidates = [normalised(each, rows) for each in validator.by_fold(initial)], probes.first
    for number in range(count + 1):
        trial = scorer.best(validator.using(f"round {number}", by_fold, number < count).evaluate(probe, candidates))
        yield trial, by_fold
        name = next(name for name, each in probes.by_name.items() if each == trial.candidate)
        if not (by_fold := _reweighted(by_fold, trial, name, rows)):
            return
        candidates = next(list(family.values()) for family in probes.families if name in family)


def probe_recipe(context: SearchContext, base: Recipe, grids: int | None = None) -> Recipe:
    """Returns the recipe of the SVM that the transforms are learnt with."""
    target, keys = context.data.target, dict[str, Any](kernel="laplacian")
    if isinstance(target, Values):
        keys |= {"type": "svr", "mean_correction": base.preprocess.target == "log"} | regression.SQUARED.params
    elif len(target.classes) == 2:
        keys["class_weight"] = "balanced"
    if grids:
        keys = {"grids": grids, "loss": "squared_hinge"} | keys
    model = ModelSection.model_validate(keys)
    preprocess = base.preprocess.model_copy(update={"scale": "learned", "drop": []})
    return Recipe(preprocess=preprocess, model=model, seed=base.seed)


def table_sums(data: TrainingSet, sample: Sample, cells: Sequence[Cells]) -> list[Array]:
    """Returns a target encoding's sums over all the training rows, in one pass unless the sample holds them all."""
    if not cells or len(sample) == len(data):
        return sums_by_fold(cells, sample.labelled)
    parts = filter(None, data.engine.stream(_sums_in_chunk, data.rows.chunks, data.rows.examples, cells))
    total = next(parts)
    for part in parts:
        total = list(map(operator.add, total, part))
    return total


def _sums_in_chunk(chunk: Chunk, examples: Examples, cells: Sequence[Cells]) -> list[Array]:
    def of_batch(batch: Batch) -> list[Array]:
        rows, truth, columns = examples.choose(batch)
        weights = read_weights(batch.table, examples.roles.weight, rows) if examples.roles.weight else None
        targets, groups = examples.target.signals(truth), examples.groups(batch, columns)[rows]
        return sums_by_fold(cells, LabelledRows(select(columns, rows), targets, weights, groups))

    batches = [batch.apply(of_batch) for batch in examples.batches(chunk)]
    return [np.sum(parts, axis=0) for parts in zip(*batches, strict=True)]
