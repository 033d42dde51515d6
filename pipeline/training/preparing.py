"""All that `train` does with the rows before it fits. `check` does the same, and so fails where `train` would."""

import logging
import time
from dataclasses import dataclass, replace

from pipeline.errors import DataError
from pipeline.evaluate.repeats import Repeats
from pipeline.evaluate.testing import TestRows
from pipeline.prepare.examples import Prepared
from pipeline.prepare.preparing import prepare
from pipeline.prepare.split import Split
from pipeline.prepare.targets import Target
from pipeline.training.setup import Setup
from svm_core.stored.columns import plain_name

FEW_REPEATS = 0.05  # of the test rows, as chance gives in a table of few columns
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ready:
    prepared: Prepared
    test: TestRows | None
    repeats: Repeats  # among the test rows, before any are left out
    began: float  # on time.perf_counter()

    @property
    def target(self) -> Target:
        return self.prepared.training.target


def get_ready(setup: Setup, tuned: bool = False) -> Ready:
    config, task, began = setup.config, setup.task, time.perf_counter()
    target = task.target(setup.roles.label)
    test_labels = target.test_labels(lambda: _test_files(setup).labels()) if "test" in setup.labels else None
    prepared = prepare(setup.engine, setup.datasets["train"], setup.roles, target, config, test_labels)
    prepared = replace(prepared, training=replace(prepared.training, target=_as_in_service(setup, prepared)))
    task.check(config, prepared, prepared.training.target, tuned)
    for name in prepared.leaks:
        log.warning(
            "column %r alone gives the label away: if it is only known after the outcome, name it in data.exclude", name
        )
    return Ready(prepared, *_test_rows(setup, prepared), began)


def _as_in_service(setup: Setup, prepared: Prepared) -> Target:
    """The target, with the champion's positive class unless the config names one."""
    from pipeline.release.champion import find_champion
    from pipeline.track.registry import Registry

    target = prepared.training.target
    if setup.config.data.positive is not None or not target.has_sides:
        return target
    champion = find_champion(Registry(setup.store, setup.config.mlflow.model_name))
    if champion is None or champion.model is None or champion.model.task != setup.task.name:
        return target
    same_label = plain_name(champion.model.label) == plain_name(target.column or "")
    return setup.task.following(champion.model, target) if same_label else target


def _test_files(setup: Setup) -> TestRows:
    dataset, config = setup.datasets["test"], setup.config
    return TestRows(
        setup.engine, dataset, setup.labels.get("test"), Split.for_scoring(dataset, config.data), config.evaluate.by
    )


def _test_rows(setup: Setup, prepared: Prepared) -> tuple[TestRows | None, Repeats]:
    """Files of `data.test` are tested whole. A holdout or a window leaves out the copies of training rows."""
    examples, by, own_files = prepared.training, setup.config.evaluate.by, "test" in setup.datasets
    if not own_files and not prepared.statistics.labels.test:
        return None, Repeats()
    test = TestRows(setup.engine, prepared.dataset, setup.roles.label, examples.split, by)
    test = _test_files(setup) if own_files else test
    if not (own_files or by or prepared.sides_overlap):  # the first pass has seen all that could be wrong with them
        return test, Repeats()

    repeats = test.check(examples.preprocessor, examples.target, prepared.seen)
    if repeats.nothing_is_new:
        window = examples.split.window if setup.config.data.test_last else None
        where = f" ({window.test_text})" if window else ""
        raise DataError(
            f"{test.dataset.location}: all {repeats.rows:,} test rows{where} repeat training rows, "
            "so no row is left that could test a model"
        )
    if not repeats.copies:
        return test, repeats
    fate = "the metrics cover them, but the gate does not" if own_files else "those that are copies are not tested on"
    level = logging.WARNING if repeats.count > FEW_REPEATS * repeats.rows else logging.INFO
    log.log(level, "%s of the %s test rows repeat a training row; %s", f"{repeats.count:,}", f"{repeats.rows:,}", fate)
    return (test if own_files else replace(test, without=prepared.seen)), repeats
