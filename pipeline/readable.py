"""The short form of an object, for a prompt and for a notebook."""

import html
from collections.abc import Mapping
from typing import Any

MOST_LETTERS = 200
MOST_ITEMS = 8


def as_text(title: str, facts: Mapping[str, Any]) -> str:
    width = max(map(len, facts), default=0)
    return "\n".join([title, *(f"  {name:<{width}}  {_short(value)}" for name, value in facts.items())])


def as_html(title: str, facts: Mapping[str, Any]) -> str:
    """Names and values may come from the data, so they are neither markup nor formulas."""
    cell = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {cell}>{html.escape(name)}</th><td {cell}><code>{html.escape(_short(value))}</code></td></tr>"
        for name, value in facts.items()
    )
    return f"<table><caption {cell}>{html.escape(title)}</caption>{rows}</table>"


def _short(value: Any) -> str:
    text = _words(value)
    text = text if len(text) <= MOST_LETTERS else text[:MOST_LETTERS] + "..."
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [
            f"{key} ({_words(each)})" if isinstance(each, Mapping) else f"{key}={_words(each)}"
            for key, each in value.items()
        ]
    if isinstance(value, list | tuple):
        more = f" and {len(value) - MOST_ITEMS:,} more" if len(value) > MOST_ITEMS else ""
        return ", ".join(map(_words, value[:MOST_ITEMS])) + more
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.4g}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
