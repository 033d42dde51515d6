"""A run's name, and the few lines that MLflow shows with the run and with its model version."""

import posixpath
import re
from collections.abc import Collection
from typing import Any

from pipeline import secrets
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.prepare.examples import TrainingRows
from pipeline.report.figures import SCORES
from pipeline.report.words import limits_of
from pipeline.splitting.windows import Window
from svm_core.stored.model import Model

MOST_LETTERS = 4800  # of MLflow's 5,000
_NAMED = ("C", "nu", "gamma", "sigma")
_SETTINGS = ("model.", "preprocess.", "threshold.", "compact.", "data.weight", "seed")


def run_name(config: Config, kind: str, used: Collection[str], window: Window | None = None) -> str:
    """Such as "rbf svm, C=10, on payments up to 2025-03-31". `used` are the keys of `model` that count."""
    location = secrets.redact(config.data.train or "").partition("?")[0]
    source = next((part for part in reversed(location.split("/")) if re.fullmatch(r"[^*\[]*\w[^*\[]*", part)), location)
    numbers = [
        (key, value) for key, value in config.model if key in _NAMED and key in used and isinstance(value, float)
    ]
    name = ", ".join(
        [kind, *(f"{key}={value:g}" for key, value in numbers), f"on {posixpath.splitext(source)[0][:60]}"]
    )
    return f"{name} up to {window.text(window.newest)}" if window else name


def description(config: Config, rows: TrainingRows, model: Model, metrics: dict[str, float]) -> str:
    """Markdown, in which all that comes from the user is code."""
    lines, window = {"Data": _data(config, rows, model)}, rows.examples.split.window
    if window:
        tested = f"; tested {window.test_text}" if window.has_test_rows else ""
        lines["Window"] = f"{_code(window.column)}: trained {window.training_text}{tested}"
    if "refit" in model.about:
        lines["Refit"] = (
            f"the tested recipe was fitted again on {metrics['refit_rows']:,} rows, the test rows among them; "
            "the metrics are the tested model's"
        )
    defaults = flat(Config())
    changed = {key: each for key, each in flat(config).items() if key.startswith(_SETTINGS) and each != defaults[key]}
    settings = {"model.type": config.model.type} | changed
    lines["Settings"] = ", ".join(_code(f"{key}={value}") for key, value in settings.items())
    names = (*SCORES, "baseline_accuracy", "baseline_rmse")
    scores = [f"{name.replace('_', ' ')} {metrics[f'test_{name}']:.4g}" for name in names if f"test_{name}" in metrics]
    lines["Metrics"] = f"on {metrics['test_rows']:,} test rows, {', '.join(scores)}" if scores else "no test rows"
    lines["Limits"] = "; ".join(limits_of(model) + _limits_of_the_test(config, rows))
    text = [f"- **{title}:** {line}." for title, line in lines.items()]
    return "\n".join(line for line in text if len(line) < MOST_LETTERS / 3)[:MOST_LETTERS]


def _data(config: Config, rows: TrainingRows, model: Model) -> str:
    text = f"{rows.statistics.rows:,} training rows of {_code(rows.dataset.location)}"
    text += f", {len(model.preprocessor.inputs):,} columns"
    if model.label:
        text += f"; the label is {_code(model.label)}"
    if (positive := rows.examples.target.positive_label) is not None:
        text += f", and the positive class {_code(positive)}"
    if config.data.filters:
        text += f"; filters {_code(list(map(list, config.data.filters)))}"
    return text


def _limits_of_the_test(config: Config, rows: TrainingRows) -> list[str]:
    limits, counts = [], rows.statistics.labels.test
    if counts and min(counts.values()) < 30:
        subject = "its rarest class" if len(counts) > 1 else "it"
        limits.append(f"{subject} has only {min(counts.values())} test row(s), so the metrics are rough")
    if config.holdout and not config.data.id:
        limits.append("without `data.id`, different rows of one entity can be on both sides of the holdout")
    return limits


def _code(value: Any) -> str:
    text = " ".join(secrets.redact(str(value)).split())[:150]
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
