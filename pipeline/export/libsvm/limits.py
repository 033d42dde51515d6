"""What LIBSVM's files cannot hold."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pipeline.columns.kinds import KINDS
from pipeline.errors import ConfigError
from svm_core.stored.class_model import ClassModel
from svm_core.stored.machines import BinnedMachine, KernelMachine
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel

MOST_NAMED = 8
WITHOUT_CURVES = "model.kernel=rbf preprocess.scale=standard preprocess.target=plain"


def label_of(value: Any) -> int | None:
    """The C integer that stands for a class, if there is one. Text must be that integer's own spelling."""
    if isinstance(value, str):
        whole = re.fullmatch(r"0|-?[1-9][0-9]{0,9}", value) is not None
    else:
        whole = float(value).is_integer()
    return int(value) if whole and -(2**31) <= int(value) < 2**31 else None


def without_spare_probabilities(model: Model) -> Model:
    """Leaves out probabilities that the format cannot hold, where the predicted class does not need them."""
    if not isinstance(model, ClassModel) or (model.classifier.curve or model.classifier.probability_threshold) is None:
        return model
    rule = replace(model.classifier, softmax=False, platt=None, curve=None)
    return replace(model, classifier=replace(rule, class_weights=None, probability_threshold=None))


def refuse_what_does_not_fit(model: Model) -> None:
    curves = list(_curves(model))
    if obstacles := [*curves, *_obstacles(model)]:
        advice = f", or to have no learned transforms and no logarithm, train with {WITHOUT_CURVES}" if curves else ""
        raise ConfigError(f"LIBSVM's format cannot hold {'; '.join(obstacles)}. Use --format onnx{advice}")


def _curves(model: Model) -> Iterator[str]:
    """The obstacles that training `WITHOUT_CURVES` avoids."""
    if model.preprocessor.transforms:
        yield f"the learned transforms of {_listed(list(model.preprocessor.transforms))}"
    if isinstance(model, RegressionModel) and model.logarithm:
        yield "the logarithm of the target"


def _obstacles(model: Model) -> Iterator[str]:
    for name, kind in KINDS.items():
        columns = [spec.name for spec in model.preprocessor.inputs if spec.kind == name]
        if columns and "libsvm" not in kind.export_formats:
            yield f"the {kind.features_noun} of {_listed(columns)}"
    if isinstance(model.machine, KernelMachine) and model.machine.kernel.name == "laplacian":
        yield "the laplacian kernel"
    if isinstance(model.machine, BinnedMachine):
        yield "the grids of a binned kernel"
    if isinstance(model, RegressionModel) and model.non_negative:
        yield "the lower limit of model.non_negative"
    if not isinstance(model, ClassModel):
        return
    if classes := [each for each in model.classes if label_of(each) is None]:
        yield f"classes that are not 32-bit integers: {_listed(classes)}"
    rule = model.classifier
    if rule.has_probabilities:  # with which svm-predict always names the likeliest class
        if rule.threshold is not None:
            yield "a threshold together with probabilities"
        if rule.class_weights is not None:
            yield "class weights together with probabilities"
        if rule.platt is not None and rule.n_classes > 2 and not rule.pairwise:
            yield "probabilities of each class against the rest"


def _listed(values: list[Any]) -> str:
    more = f" and {len(values) - MOST_NAMED} more" if len(values) > MOST_NAMED else ""
    return ", ".join(map(repr, values[:MOST_NAMED])) + more
