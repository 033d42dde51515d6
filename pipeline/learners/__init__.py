"""The values of `model.type`. To add one, write its `Learner` in a file here, and list it below."""

import logging

from pipeline.config.schema import ModelSection
from pipeline.errors import ConfigError
from pipeline.learners import binning, budget, lda, logistic, perceptron, svm
from pipeline.learners.learner import Learner

LEARNERS: dict[str, Learner] = {
    "svm": svm.ClassSvm(),
    "svr": svm.ValueSvm(),
    "one_class": svm.OutlierSvm(),
    "perceptron": perceptron.PerceptronLearner(),
    "logistic": logistic.LogisticLearner(),
    "lda": lda.LdaLearner(),
}
log = logging.getLogger(__name__)


def learner_of(model: ModelSection) -> Learner:
    """Raises ConfigError if there is none, or if it cannot take these settings."""
    if model.type not in LEARNERS:
        raise ConfigError(f"bad value for model.type: should be one of {', '.join(LEARNERS)} (got {model.type!r:.100})")
    LEARNERS[model.type].require_valid(model)
    return LEARNERS[model.type]


def check_model_keys(model: ModelSection) -> None:
    learner = learner_of(model)
    budget.require_possible(model)
    binning.require_possible(model)
    for key in sorted(model.model_fields_set - learner.keys(model) - {"exact"}):  # a named model is exact anyway
        log.warning("model.%s has no effect on %s", key, learner.name(model))
