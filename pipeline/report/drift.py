"""Drift in words."""

import logging
from collections import defaultdict

from pipeline.columns.profiles import Shift
from pipeline.results import DriftEntry

MOST_WARNINGS, MOST_LISTED = 10, 7
_SENTENCES = {
    "gone": "it is gone",
    "blank": "it has only nulls",
    "other kind": "it was a {}, and is a {}",
    "nulls": "its nulls went from {:.1%} to {:.1%}",
    "empty": "its empty texts went from {:.1%} to {:.1%}",
    "strange texts": "its texts with few familiar words went from {:.1%} to {:.1%}: are they in another language?",
    "zeros": "its zeros went from {:.1%} to {:.1%}",
    "bulk": "most of its {} lay between {:.6g} and {:.6g}, and now lie between {:.6g} and {:.6g}: "
    "is it in another unit?",
    "low tail": "the share of its {} under {:.6g} went from {:.1%} to {:.1%}: are some in another unit?",
    "high tail": "the share of its {} over {:.6g} went from {:.1%} to {:.1%}: are some in another unit?",
    "new values": "{:.1%} of its values are new to the model, such as {}",
    "off the calendar": "it followed the time, and now {:.1%} of its values do not, such as {}: is it in another unit?",
    "share": "the share of {!r:.40} went from {:.1%} to {:.1%}",
    "predicted share": "the share of rows predicted as {!r:.40} went from {:.1%} to {:.1%}",
    "odd shares": "on {} the share of {!r:.40} is {:.1%}, against {:.1%} on other days",
    "odd means": "on {} its mean is {:.4g}, against {:.4g} on other days",
    "unrelated": "on {} it does not follow the columns as it does on other days",
    "lost ground": "its {} is {:.4g}, and was {:.4g} on its own test rows",
}
log = logging.getLogger(__name__)


def announce(moves: list[Shift]) -> list[DriftEntry]:
    """Warn of the moves, and return one entry for each column."""
    columns: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for move in moves:
        columns[move.column][move.side].append(_sentence(move))
    entries = [DriftEntry(column=column, reason=_reason(sides)) for column, sides in columns.items()]
    for each in entries[:MOST_WARNINGS]:
        log.warning("drift in %r: %s", each["column"], each["reason"])
    if len(entries) > MOST_WARNINGS:
        log.warning("drift in %d more columns, which --json lists", len(entries) - MOST_WARNINGS)
    return entries


def _reason(sides: dict[str, list[str]]) -> str:
    """What the champion sees in the test rows stands for its training rows too, since those are older."""
    side = "test" if "test" in sides else "training"
    seen = [f"for the champion, in the {side} rows, {'; '.join(sides[side])}"] if side in sides else []
    return "; ".join([*sides.get("", []), *seen])


def _sentence(move: Shift) -> str:
    sentence = _SENTENCES[move.kind].format(*(_listed(fact) if isinstance(fact, list) else fact for fact in move.facts))
    return sentence.partition(": ")[0] if move.column == "prediction" and "unit?" in sentence else sentence


def _listed(items: list[object]) -> str:
    named = ", ".join(f"{item!r:.40}" if isinstance(item, str) else str(item) for item in items[:MOST_LISTED])
    return f"{named} and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else named
