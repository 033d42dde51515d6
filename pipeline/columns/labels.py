"""Labels and row weights, checked."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.data.columns import distinct, numbers
from pipeline.errors import ConfigError
from svm_core.stored.columns import ColumnError, category_name
from svm_core.stored.matrices import Array
from svm_core.weights import MOST_CLASSES

NULL, UNKNOWN = -1, -2


def read_labels(table: Any, name: str) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct labels (NULL for none), and those labels."""
    codes, values = distinct(table[name])
    for value in values[:MOST_CLASSES]:
        if isinstance(value, float) and not value.is_integer():
            raise ColumnError(
                name, f"has the value {value:g}, which is no class: a continuous value needs model.type=svr"
            )
    if len(values) > MOST_CLASSES:
        raise too_many_classes(name)
    return codes, [category_name(value) if isinstance(value, bytes) else value for value in values]


def too_many_classes(name: str) -> ColumnError:
    return ColumnError(
        name,
        f"has more than the limit of {MOST_CLASSES:,} classes: is it an id, or a continuous value for model.type=svr?",
    )


def class_codes(table: Any, name: str, classes: Sequence[Any]) -> Array:
    """Each row's class, or NULL. A label that is no class has a code of its own, of UNKNOWN or less.

    1, 1.0, "1" and true all find the same class.
    """
    codes, values = read_labels(table, name)
    known = {category_name(label): code for code, label in enumerate(classes)} | {
        label: code for code, label in enumerate(classes)
    }
    found = [known.get(value, known.get(category_name(value), _unknown_code(value))) for value in values]
    return np.asarray(np.array([*found, NULL], np.int16)[codes])


def _unknown_code(label: Any) -> int:
    return UNKNOWN - zlib.crc32(ascii(label).encode()) % 32_000


def class_named(name: str, classes: Sequence[Any], key: str) -> Any:
    """The class that a config means by this text."""
    for label in classes:
        if (
            name == label
            if isinstance(label, str)
            else name.lower().removeprefix("+").removesuffix(".0") == category_name(label)
        ):
            return label
    raise ConfigError(f"{key} names {name!r}, which is not among the classes {list(classes)[:20]}")


def positive_code(name: str, classes: Sequence[Any]) -> int:
    """Where `data.positive` stands among the classes."""
    if len(classes) != 2:
        raise ConfigError(f"data.positive needs two classes, and there are {len(classes)}")
    return classes.index(class_named(name, classes, "data.positive"))


def default_positive(classes: Sequence[Any], rows: Mapping[Any, int]) -> int:
    """Of two text labels the first, if it has under a third of the rows. Else the second, as 1 is of 0 and 1."""
    first_is_rare = len(classes) == 2 and isinstance(classes[0], str) and 2 * rows[classes[0]] < rows[classes[1]]
    return 0 if first_is_rare else 1


def read_weights(table: Any, name: str, rows: Array) -> Array:
    weights = numbers(table[name])[rows].astype(np.float64)
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        value = weights[np.argmin(valid)]
        raise ColumnError(
            name, f"has the weight {'null' if np.isnan(value) else value}: weights are finite and not negative"
        )
    return weights
