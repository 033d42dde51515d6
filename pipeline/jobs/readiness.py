"""All that `train` does with the rows before it fits. `check` does the same, and so fails where `train` would."""

import time
from dataclasses import dataclass

from pipeline.evaluate.testing import TestRows
from pipeline.jobs.preflight import Setup
from pipeline.prepare.examples import Prepared, prepare
from pipeline.prepare.split import Split
from pipeline.prepare.targets import Target


@dataclass(frozen=True)
class Ready:
    prepared: Prepared
    test: TestRows | None
    began: float  # on time.perf_counter()

    @property
    def target(self) -> Target:
        return self.prepared.training.target


def get_ready(setup: Setup, tuned: bool = False) -> Ready:
    config, task, began = setup.config, setup.task, time.perf_counter()
    target = task.target(setup.roles.label)
    test_labels = target.test_labels(lambda: _test_files(setup).labels()) if "test" in setup.labels else ()
    prepared = prepare(setup.engine, setup.datasets["train"], setup.roles, target, config, test_labels)
    task.check(config, prepared, prepared.training.target, tuned)
    return Ready(prepared, _test_rows(setup, prepared), began)


def _test_files(setup: Setup) -> TestRows:
    dataset, config = setup.datasets["test"], setup.config
    return TestRows(
        setup.engine, dataset, setup.labels.get("test"), Split.for_scoring(dataset, config.data), config.evaluate.by
    )


def _test_rows(setup: Setup, prepared: Prepared) -> TestRows | None:
    examples, label, by = prepared.training, setup.roles.label, setup.config.evaluate.by
    if dataset := setup.datasets.get("test"):
        test = _test_files(setup)
    elif prepared.statistics.labels.test:
        test = TestRows(setup.engine, prepared.dataset, label, examples.split, by)
    else:
        return None
    if dataset or by:  # else the first pass has seen all that could be wrong with them
        test.check(examples.preprocessor, examples.target)
    return test
