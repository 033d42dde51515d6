"""Text to the categories that it means, as `Category.spelling`. The tables in the graph are filled by that rule."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np

from pipeline.export.onnx.graph import DOUBLE, INT64, Graph, Value
from svm_core.stored.categories import EXACT_IN_FLOAT, LIKE_BOOLEANS, NUMBER, unpadded
from svm_core.stored.columns import ColumnError
from svm_core.stored.inputs import Category

PADS = "\t\n\r\N{NO-BREAK SPACE}"  # besides the space. Each takes a dozen nodes, so rarer ones are left out
_BOOLEANS = [
    "".join(each)
    for word in ("true", "false", *LIKE_BOOLEANS)
    for each in product(*zip(word, word.upper(), strict=True))
]
_MOST_CHARACTERS = 100  # of a number. Far more could overflow the cast, which would fail the run

Table = dict[Any, str | None]  # to a category, or to None for what is refused


def respelt(g: Graph, specs: Sequence[Category], columns: Mapping[str, Value]) -> dict[str, Value]:
    """Each of these columns, (rows, 1), with its values spelt as in training."""
    if not specs:
        return {}
    # The work on text is done once for each distinct cell of all the columns. One more cell keeps that from being none.
    cells = g("Concat", *(g("Reshape", columns[spec.name], [-1]) for spec in specs), _texts(["-"]), axis=0)
    distinct, _, codes = g.several(3, "Unique", cells)
    bare = _unpadded(g, distinct)
    numbers = _numbers(g, bare)
    found = {}
    for at, spec in enumerate(specs):
        column = columns[spec.name]
        own = g("Slice", codes, g("Mul", g.rows(column), at), g("Mul", g.rows(column), at + 1))
        texts = g("Gather", bare, own)
        padded: Table = {name: name for name in spec.categories if name != unpadded(name)}
        by_number = _by_number(spec)
        by_text = _by_text(spec)
        if not by_number and all(text == name for text, name in by_text.items()):
            by_text = {}  # plain words, which need no table
        sources = [(g("Reshape", column, [-1]), padded), (texts, by_text), (g("Gather", numbers, own), by_number)]
        found[spec.name] = g("Unsqueeze", _first_found(g, spec, sources, texts), [1])
    return found


def _by_text(spec: Category) -> Table:
    """For text without its padding. A long code is also tried with .0, and as the float that it rounds to."""
    names = set(map(unpadded, spec.categories)) - {""}
    codes = [name for name in names if name.isdigit() and name.isascii() and _is_long(name)]
    texts = names.union(*((f"{code}.0", f"{float(code):.1f}", repr(float(code))) for code in codes))
    return _table({text: text for text in sorted({*texts, *_BOOLEANS})}, spec)


def _by_number(spec: Category) -> Table:
    """For the numbers that a float64 tells apart. Each is tried in a spelling that no category has."""
    zeros = "0" * max(map(len, spec.categories), default=0)
    numbers = sorted(each for each in spec.vocabulary.numbers if not _is_long(each))
    return _table({float(each): f"{'-' * (each < 0)}{zeros}{each.copy_abs():f}" for each in numbers}, spec)


def _is_long(number: str | Decimal) -> bool:
    return Decimal(number).copy_abs() >= EXACT_IN_FLOAT


def _table(texts: Mapping[Any, str], spec: Category) -> Table:
    """What the model makes of each key's text, unless that is a new value."""
    table: Table = {}
    for key, text in texts.items():
        try:
            if (name := spec.spelling(text)) in spec.places:
                table[key] = name
        except ColumnError:
            table[key] = None
    return table


def _first_found(g: Graph, spec: Category, sources: list[tuple[Value, Table]], default: Value) -> Value:
    """Each row's category in the first table that has its value; else `default`."""
    if not any(table for _, table in sources):
        return default
    new = len(spec.categories)
    place = g.constant(new)
    for values, table in reversed(sources):
        if table:
            keys = np.array(list(table), object if isinstance(next(iter(table)), str) else np.float64)
            places = [new + 1 if name is None else spec.places[name] for name in table.values()]
            own = g("Gather", [*places, new], _positions(g, values, keys))
            place = g("Where", g("Equal", own, new), place, own)
    reason = f"column {spec.name!r} has a value that cannot be matched to one category: spell it as in training"
    names = g("Gather", _texts([*spec.categories, ""]), place, name=reason)  # out of bounds, for what is refused
    return g("Where", g("Equal", place, new), default, names)


def _positions(g: Graph, values: Value, keys: Any) -> Value:
    """Each value's position among the distinct keys, or their count. It takes no memory of rows times keys."""
    _, firsts, codes = g.several(3, "Unique", g("Concat", keys, values, axis=0))
    own = g("Slice", codes, [len(keys)], [np.iinfo(np.int64).max])
    return g("Min", g("Gather", firsts, own), len(keys))


def _unpadded(g: Graph, texts: Value) -> Value:
    """ONNX cannot trim, but it can split: of the pieces between two pads, one is the text and the others are blank."""
    for pad in PADS:
        pieces, _ = g.several(2, "StringSplit", g("StringConcat", texts, _texts([pad])), delimiter=pad)
        filled = g("Cast", g("Not", g("RegexFullMatch", pieces, pattern=f"[ {PADS}]*")), to=INT64)
        first = g("Squeeze", g("GatherElements", pieces, g("ArgMax", filled, axis=1), axis=1), [1])
        texts = g("Where", g("Greater", g("ReduceSum", filled, [1], keepdims=0), 1), texts, first)
    # With no delimiter, the one piece is the text without the spaces around it. A blank text has no piece, so gets "".
    pieces, _ = g.several(2, "StringSplit", texts, maxsplit=0)
    return g("Gather", pieces, 0, axis=1)


def _numbers(g: Graph, texts: Value) -> Value:
    """Each text as a float64, or infinity if it is no number."""
    short = g("RegexFullMatch", texts, pattern=f".{{1,{_MOST_CHARACTERS}}}")
    is_number = g("And", g("RegexFullMatch", texts, pattern=NUMBER), short)
    return g("Where", is_number, g("Cast", g("Where", is_number, texts, _texts(["0"])), to=DOUBLE), np.inf)


def _texts(texts: Sequence[str]) -> Any:
    return np.array(texts, object)
