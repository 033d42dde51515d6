"""Step 1: all that is done with the rows before a fit. `check` does the same, and so fails where `train` would."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from pipeline.cluster.engine import Engine
from pipeline.columns.targets import Target
from pipeline.data.times import day_text
from pipeline.duplicates.seen import FEW_DUPLICATES
from pipeline.errors import DataError
from pipeline.evaluate.repeats import Repeats
from pipeline.evaluate.testing import TestRows
from pipeline.learners.training_set import TrainingSet
from pipeline.prepare.examples import TrainingRows
from pipeline.prepare.training_rows import TestFiles, training_rows
from pipeline.splitting.split import Split
from pipeline.splitting.target_leakage import Leakage
from pipeline.training.examining import broken_for
from pipeline.training.found_time import in_found_time
from pipeline.training.spec import JobSpec
from svm_core.stored.columns import plain_name
from svm_core.stored.model import Model

FEW_REPEATS = 0.05  # of the test rows, as chance gives in a table of few columns
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """A job's rows, for training and for testing."""

    spec: JobSpec
    data: TrainingSet
    test: TestRows | None
    repeats: Repeats  # among the test rows, before any are left out
    began: float  # on time.perf_counter()
    champion: Callable[[], Model | None]  # its tested model, if that has this task and label. Loaded on demand
    broken_for_champion: list[int] | None = None  # the days, if it has examined them
    found_time: bool = False  # the job has set `data.time` itself

    @property
    def engine(self) -> Engine:
        return self.data.engine

    @property
    def rows(self) -> TrainingRows:
        return self.data.rows

    @property
    def target(self) -> Target:
        return self.data.target


def prepare(spec: JobSpec, engine: Engine, champion: Callable[[], Model | None]) -> Prepared:
    """`champion` gives the champion's tested model, and is called only if that matters."""
    champion = cache(partial(_with_the_same_purpose, champion, spec))
    began, rows = time.perf_counter(), _training_rows(spec, engine)
    in_time = in_found_time(spec, engine, rows, partial(_training_rows, engine=engine), champion)
    spec, rows = in_time or (spec, rows)
    if in_time and spec.config.refit is None and spec.config.holdout:
        spec = replace(spec, config=spec.config.model_copy(update={"refit": True}))
    if spec.config.refit and "test" in spec.datasets:
        log.warning("refit=true has no effect: the rows of data.test are never learnt, and all others are already")
    by_champion, window = _broken_for(champion, spec, engine, rows), rows.examples.split.window
    # A broken day among the training rows would spoil each night's model until it had left the window.
    if broken := [day_text(day) for day in by_champion or () if window and day < window.first_test_day]:
        log.warning("not training on the broken day(s) %s", ", ".join(broken))
        spec = replace(
            spec, config=spec.config.changed({"data.skip_days": sorted({*spec.config.data.skip_days, *broken})})
        )
        rows = _training_rows(spec, engine)
    rows = _for_the_learner(spec, rows, champion)
    spec.learner.task.check(spec.config, rows, rows.examples.target)
    _warn_of(rows.leakage)
    test, repeats = _test_rows(spec, engine, rows)
    data = TrainingSet(engine, rows, spec.config.cascade)
    return Prepared(spec, data, test, repeats, began, champion, by_champion, in_time is not None)


def prepare_again(first: Prepared, spec: JobSpec, tested: Model) -> Prepared:
    """Prepares other training rows of the same table, for a refit. It reads no column that `first` has left out."""
    began, usable = time.perf_counter(), {each.name for each in first.rows.examples.preprocessor.inputs}
    spec = replace(spec, roles=spec.roles.with_inputs(tuple(each for each in spec.roles.inputs if each.name in usable)))
    rows = _for_the_learner(spec, _training_rows(spec, first.engine), lambda: tested)
    return replace(first, spec=spec, data=TrainingSet(first.engine, rows, spec.config.cascade), test=None, began=began)


def _for_the_learner(spec: JobSpec, rows: TrainingRows, champion: Callable[[], Model | None]) -> TrainingRows:
    """Settles the positive class, and raises if the learner cannot fit these rows."""
    config, learner, target = spec.config, spec.learner, rows.examples.target
    if config.data.positive is None and target.positive_label is not None and (model := champion()):
        target = learner.task.following(model, target)
        rows = replace(rows, examples=replace(rows.examples, target=target))

    learner.task.weighting(config.recipe, target, rows.class_totals)
    learner.require_fitting(config.recipe, rows)
    if spec.plan.validates:
        learner.task.require_validation(rows, target)
    else:  # a search drops an infeasible candidate, and goes on
        learner.require_feasible(config.recipe, rows)
    return rows


def _with_the_same_purpose(champion: Callable[[], Model | None], spec: JobSpec) -> Model | None:
    model, purpose = champion(), (spec.learner.task.name, plain_name(spec.roles.label or ""))
    return model if model and (model.task, plain_name(model.label)) == purpose else None


def _broken_for(
    champion: Callable[[], Model | None], spec: JobSpec, engine: Engine, rows: TrainingRows
) -> list[int] | None:
    model = champion() if spec.config.examines_days else None
    window_rows = TestRows(engine, rows.dataset, spec.roles.label, rows.examples.split)
    return broken_for(model, rows.examples.target, window_rows, rows.statistics.days) if model else None


def _training_rows(spec: JobSpec, engine: Engine) -> TrainingRows:
    target = spec.learner.task.target(spec.roles)
    test_labels = target.test_labels(lambda: _test_files(spec, engine).labels()) if "test" in spec.labels else None
    test_files = TestFiles(spec.datasets["test"], spec.labels.get("test")) if "test" in spec.datasets else None
    return training_rows(engine, spec.datasets["train"], spec.roles, target, spec.config, test_labels, test_files)


def _warn_of(leakage: Leakage) -> None:
    for name in leakage.columns:
        log.warning(
            "column %r alone gives the label away: if it is only known after the outcome, name it in data.exclude, "
            "and `promote` the model without it",
            name,
        )
    if leakage.group_id:
        log.warning(
            "column %r looks like an id, and the rows of each of its values share one label, which a model can learn "
            "by heart: set data.id=%s to test on ids that it has not seen",
            leakage.group_id,
            leakage.group_id,
        )


def _test_files(spec: JobSpec, engine: Engine) -> TestRows:
    dataset, config = spec.datasets["test"], spec.config
    return TestRows(
        engine, dataset, spec.labels.get("test"), Split.for_scoring(dataset, config.data), config.evaluate.by
    )


def _test_rows(spec: JobSpec, engine: Engine, rows: TrainingRows) -> tuple[TestRows | None, Repeats]:
    """Files of `data.test` are tested whole. A holdout or a window leaves out the duplicates of training rows."""
    examples, by, own_files = rows.examples, spec.config.evaluate.by, "test" in spec.datasets
    if not own_files and not rows.statistics.labels.test:
        return None, Repeats()
    test = (
        _test_files(spec, engine) if own_files else TestRows(engine, rows.dataset, spec.roles.label, examples.split, by)
    )
    assert rows.statistics.tested is not None
    if not (
        own_files or by or rows.seen.may_have_seen(rows.statistics.tested)
    ):  # the first pass has seen all that could be wrong with them
        return test, Repeats()

    repeats = test.check(examples.preprocessor, examples.target, rows.seen)
    if repeats.nothing_is_new:
        window = examples.split.window if spec.config.data.test_last else None
        where = f" ({window.test_text})" if window else ""
        raise DataError(
            f"{test.dataset.location}: all {repeats.rows:,} test rows{where} repeat training rows, "
            "so no row is left that could test a model"
        )
    if not repeats.duplicates:
        return test, repeats
    fate = (
        "the metrics cover them, but the gate does not" if own_files else "those that are duplicates are not tested on"
    )
    level = logging.WARNING if repeats.count > FEW_REPEATS * repeats.rows else logging.INFO
    log.log(level, "%s of the %s test rows repeat a training row; %s", f"{repeats.count:,}", f"{repeats.rows:,}", fate)
    without = rows.seen.trusting() if repeats.duplicates <= FEW_DUPLICATES * repeats.rare_known else rows.seen
    return (test if own_files else replace(test, without=without)), repeats
