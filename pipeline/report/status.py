"""The screens of `status`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.report.figures import SCORES, age, figure, headline, minute, title_of

MOST_LETTERS = 110  # of a reason
_LONG_NUMBER = re.compile(r"\b0\.\d{5,}")


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    name, versions = status["name"], status["versions"]
    if champion := _champion(status):
        yield f"{name}: version {champion['version']} is the champion, trained {age(champion['created'])} ago"
        metrics, intervals = champion["metrics"], champion["intervals"]
        for metric in (f"test_{each}" for each in SCORES if metrics.get(f"test_{each}") is not None):
            yield f"  {title_of(metric):<19}{figure(metrics[metric], intervals.get(metric))}"
        if rows := champion["metrics"].get("refit_rows"):
            yield f"  These are of its test. It was then refitted on {rows:,.0f} rows, the test rows among them."
        if champion["approximation"]:
            yield f"  It is {champion['approximation']}."
    else:
        yield f"{name}: no version is the champion"

    key = headline((champion or (versions[0] if versions else {})).get("metrics", {}))
    nights = [(each["created"], _night(each, status, key)) for each in versions]
    nights += [(each["started"], ["", "FAILED", "", _short(each["error"])]) for each in status["failed_runs"]]
    if nights:
        yield ""
        rows = [[minute(time), *cells] for time, cells in sorted(nights, key=lambda night: night[0], reverse=True)]
        yield from _table(["when", "version", "outcome", title_of(key or ""), "why"], rows)


def model_lines(models: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not models:
        return iter(["no model is registered"])
    return _table(["model", "champion", "age", "test score", "last job"], list(map(_model, models)))


def outcome_of(version: Mapping[str, Any], champion: int | None) -> str:
    if version["version"] == champion:
        return "champion"
    if version["rolled_back"]:
        return "rolled back"
    return "promoted" if version["promoted"] else "not promoted"


def _champion(status: Mapping[str, Any]) -> Mapping[str, Any] | None:
    return next((each for each in status["versions"] if each["version"] == status["champion"]), None)


def _night(version: Mapping[str, Any], status: Mapping[str, Any], key: str | None) -> list[str]:
    score = version["metrics"].get(key)
    drifted = ", ".join(each["column"] for each in version["drift"] or ())
    why = (f"drift in {_short(drifted, 40)}; " if drifted else "") + _short(_brief(version["reason"]))
    return [
        str(version["version"]),
        outcome_of(version, status["champion"]),
        "" if score is None else figure(score),
        why,
    ]


def _model(status: Mapping[str, Any]) -> list[str]:
    cells, last = ["none", "", ""], ""
    if champion := _champion(status):
        key = headline(champion["metrics"])
        score = f"{title_of(key)} {figure(champion['metrics'][key])}" if key else ""
        cells = [str(champion["version"]), age(champion["created"]), score]
    if status["failed_runs"]:
        last = f"{minute(status['failed_runs'][0]['started'])} FAILED"
    elif status["versions"]:
        newest = status["versions"][0]
        last = f"{minute(newest['created'])} {outcome_of(newest, None)}{', with drift' if newest['drift'] else ''}"
    return [_short(status["name"], 60), *cells, last]


def _brief(reason: str) -> str:
    """Without what nearly every reason says, and with fewer digits."""
    reason = reason.replace(", on test rows that neither trained on", "")
    shorter = {number: f"{float(number):.4g}" for number in _LONG_NUMBER.findall(reason)}
    if len(set(shorter.values())) < len(shorter):  # two that differ would look equal
        return reason
    return _LONG_NUMBER.sub(lambda number: shorter[number[0]], reason)


def _table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))


def _short(text: str, most: int = MOST_LETTERS) -> str:
    """Both ends, since a message begins with a path and ends with the cause."""
    return text if len(text) <= most else f"{text[: most // 2 - 2]} ... {text[-most // 2 + 3 :]}"
