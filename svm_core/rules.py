"""What each parameter of a model may be. The estimators, `gram` and the config all ask here."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from svm_core.stored.kernel import KERNELS


class ParameterError(ValueError, TypeError):
    """Both, as scikit-learn's own is."""


class Rule(NamedTuple):
    words: str  # end the sentence "it must be ..."
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.words}, or {other.words}", lambda value: self.holds(value) or other.holds(value))


def _number(words: str, holds: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(words, lambda value: isinstance(value, kind) and bool(holds(value)))


def _one_of(*names: str) -> Rule:
    return Rule(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


def _instance(words: str, *kinds: type) -> Rule:
    return Rule(words, lambda value: isinstance(value, kinds))


NONE = Rule("None", lambda value: value is None)
BOOLEAN = _instance("True or False", bool, np.bool_)
POSITIVE = _number("a finite number above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = _number("a finite number that is not negative", lambda value: 0 <= value < math.inf)
COUNT = _number("a whole number above 0", lambda value: value > 0, Integral)
KERNEL = _one_of(*KERNELS)
ANY_KERNEL = KERNEL | _one_of("precomputed") | Rule("a function", callable)

RULES = {
    "C": _number("a number above 0", lambda value: value > 0),
    "nu": _number("above 0 and at most 1", lambda value: 0 < value <= 1),
    "epsilon": NOT_NEGATIVE,
    "kernel": KERNEL,
    "gamma": NOT_NEGATIVE | _one_of("scale", "auto"),
    "sigma": _number("between 1e-150 and 1e150", lambda value: 1e-150 < value < 1e150) | NONE,
    "degree": _number("a whole number from 0 to 1000", lambda value: 0 <= value <= 1000, Integral),
    "coef0": _number("a finite number", math.isfinite),
    "tol": POSITIVE,
    "max_iter": _number("a whole number, or -1 for no limit", lambda value: value >= -1, Integral),
    "cache_size": POSITIVE,
    "device": _one_of("cpu", "cuda"),
    "class_weight": _instance("a dict", dict) | _one_of("balanced") | NONE,
    "decision_function_shape": _one_of("ovr", "ovo"),
    "batch_size": COUNT,
    "learning_rate": POSITIVE,
    "max_epochs": COUNT | NONE,
    "partitions": COUNT | NONE,
    "max_rows": _number("a whole number of at least 4", lambda value: value >= 4, Integral) | NONE,
    "n_jobs": _number("a whole number other than 0", bool, Integral) | NONE,
    "random_state": _number("a seed", lambda value: 0 <= value < 2**32, Integral)
    | _instance("a RandomState", np.random.RandomState)
    | NONE,
    "verbose": BOOLEAN | _number("a level", lambda value: value >= 0, Integral),
} | dict.fromkeys(("shrinking", "probability", "break_ties", "average", "shuffle"), BOOLEAN)


def check(parameters: Mapping[str, Any], owner: str, rules: Mapping[str, Rule] = RULES) -> None:
    """A name without a rule, as a subclass may add, passes."""
    for name, value in parameters.items():
        if name in rules and not rules[name].holds(value):
            raise ParameterError(f"The {name!r} parameter of {owner} must be {rules[name].words}. Got {value!r}.")
    if parameters.get("sigma") is not None and parameters.get("gamma", "scale") != "scale":
        raise ParameterError("give sigma or gamma, not both")
