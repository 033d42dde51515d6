"""All that `train` does with the rows before it fits. `check` does the same, and so fails where `train` would."""

from dataclasses import dataclass

from pipeline.evaluate.testing import TestRows
from pipeline.jobs.preflight import Setup
from pipeline.prepare.examples import Prepared, prepare
from pipeline.prepare.split import Split
from pipeline.train.settings import check_start_weights, weighting_of


@dataclass(frozen=True)
class Ready:
    prepared: Prepared
    test: TestRows | None


def get_ready(setup: Setup) -> Ready:
    config = setup.config
    prepared = prepare(setup.engine, setup.datasets["train"], setup.roles, config)
    classes, test = prepared.training.classes, _test_rows(setup, prepared)
    weighting_of(config.model, classes, prepared.class_totals, config.seed)
    check_start_weights(config.model, len(classes), prepared.training.preprocessor.width)
    return Ready(prepared, test)


def _test_rows(setup: Setup, prepared: Prepared) -> TestRows | None:
    examples, label = prepared.training, setup.roles.label or ""
    if dataset := setup.datasets.get("test"):
        test = TestRows(setup.engine, dataset, label, Split.for_scoring(dataset, setup.config.data))
        test.check(examples.preprocessor, examples.classes)
        return test
    return TestRows(setup.engine, prepared.dataset, label, examples.split) if prepared.survey.test_rows else None
