"""All that `train` does with the rows before it fits. `check` does the same, and so fails where `train` would."""

import logging
import time
from dataclasses import dataclass

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.evaluate.testing import TestRows
from pipeline.jobs.preflight import Setup
from pipeline.prepare.examples import Prepared, prepare
from pipeline.prepare.labels import positive_code
from pipeline.prepare.split import Split
from pipeline.train.settings import check_start_weights, weighting_of

ONE_SIDED = ("precision", "recall", "f1", "average_precision")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ready:
    prepared: Prepared
    test: TestRows | None
    positive: int
    began: float  # on time.perf_counter()


def get_ready(setup: Setup, tuned: bool = False) -> Ready:
    config, began = setup.config, time.perf_counter()
    prepared = prepare(setup.engine, setup.datasets["train"], setup.roles, config)
    classes, test = prepared.training.classes, _test_rows(setup, prepared)
    weighting_of(config.model, classes, prepared.class_totals, config.seed)
    check_start_weights(config.model, len(classes), prepared.training.preprocessor.width)
    return Ready(prepared, test, _positive(config, prepared, tuned), began)


def _positive(config: Config, prepared: Prepared, tuned: bool) -> int:
    classes, rows = prepared.training.classes, prepared.statistics.class_rows
    if config.threshold.rule and len(classes) != 2:
        raise ConfigError(f"{config.threshold.rule} needs two classes, and there are {len(classes)}")
    metrics = {f"promotion.min_{name}": name for name in config.promotion.floors}
    metrics |= {"promotion.metric": config.promotion.metric} | ({"tune.metric": config.tune.metric} if tuned else {})
    concerned = config.threshold.rule or next((key for key in metrics if metrics[key] in ONE_SIDED), None)
    if concerned and config.data.positive is None and len(classes) == 2 and rows[classes[1]] > rows[classes[0]]:
        log.warning(
            "%s is about the larger class, %r: set data.positive to say which class matters, such as %r",
            concerned,
            classes[1],
            classes[0],
        )
    if config.threshold.has_goal and "metric" not in config.promotion.model_fields_set:
        log.warning(
            "%s gives up accuracy, by which models are compared: set promotion.metric, such as average_precision",
            config.threshold.rule,
        )
    return positive_code(config.data.positive, classes)


def _test_rows(setup: Setup, prepared: Prepared) -> TestRows | None:
    examples, label = prepared.training, setup.roles.label or ""
    data, by = setup.config.data, setup.config.evaluate.by
    if dataset := setup.datasets.get("test"):
        test = TestRows(setup.engine, dataset, label, Split.for_scoring(dataset, data), by)
    elif prepared.statistics.test_rows:
        test = TestRows(setup.engine, prepared.dataset, label, examples.split, by)
    else:
        return None
    if dataset or by:  # else the first pass has seen all that could be wrong with them
        test.check(examples.preprocessor, examples.classes)
    return test
