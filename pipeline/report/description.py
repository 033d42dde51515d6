"""A run's name, and the few lines that MLflow shows with the run and with its model version."""

import posixpath
import re
from typing import Any

from pipeline import secrets
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.evaluate.skill import Skill
from pipeline.tasks.task import AnyTask
from pipeline.training.assessing import Assessed
from pipeline.training.preparing import Ready
from pipeline.training.setup import Setup

MOST_LETTERS = 4800  # of MLflow's 5,000
_SHOWN = (
    "accuracy",
    "baseline_accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "average_precision",
    "roc_auc",
    "outlier_share",
    "r2",
    "rmse",
    "baseline_rmse",
    "mae",
)
_SETTINGS = ("model.", "preprocess.", "threshold.", "compact.", "data.weight", "seed")


def run_name(config: Config, ready: Ready | None = None) -> str:
    """Such as "rbf svm, C=10, on payments up to 2025-03-31"."""
    model, location = config.model, secrets.redact(config.data.train or "").partition("?")[0]
    source = next((part for part in reversed(location.split("/")) if re.fullmatch(r"[^*\[]*\w[^*\[]*", part)), location)
    parts = [model.name]
    parts += [
        f"{key}={value:g}"
        for key, value in model
        if key in {"C", "nu", "gamma", "sigma"} & model.used_keys and isinstance(value, float)
    ]
    window = ready.prepared.training.split.window if ready else None
    name = f"{', '.join(parts)}, on {posixpath.splitext(source)[0][:60]}"
    return f"{name} up to {window.text(window.newest)}" if window else name


def description(setup: Setup, config: Config, ready: Ready, assessed: Assessed, metrics: dict[str, float]) -> str:
    """Markdown, in which all that comes from the user is code."""
    model, window, defaults = assessed.model, ready.prepared.training.split.window, flat(Config())
    data = f"{metrics['train_rows']:,} training rows of {_code(setup.datasets['train'].location)}"
    data += f", {len(model.preprocessor.inputs):,} columns" + f"; the label is {_code(model.label)}" * bool(model.label)
    fields = setup.task.result(model, ready.target)
    data += f", and the positive class {_code(fields['positive'])}" if "positive" in fields else ""
    lines = {"Data": data + (f"; filters {_code(list(map(list, config.data.filters)))}" if config.data.filters else "")}
    if window:
        tested = f"; tested {window.test_text}" if window.has_test_rows else ""
        lines["Window"] = f"{_code(window.column)}: trained {window.training_text}{tested}"
    changed = {
        key: value for key, value in flat(config).items() if key.startswith(_SETTINGS) and value != defaults[key]
    }
    lines["Settings"] = ", ".join(
        _code(f"{key}={value}") for key, value in ({"model.type": config.model.type} | changed).items()
    )
    scores = [f"{name.replace('_', ' ')} {metrics[key]:.4g}" for name in _SHOWN if (key := f"test_{name}") in metrics]
    lines["Metrics"] = f"on {metrics['test_rows']:,} test rows, {', '.join(scores)}" if scores else "no test rows"
    lines["Limits"] = "; ".join(_limits(setup.task, config, ready, assessed))
    text = [f"- **{title}:** {line}." for title, line in lines.items()]
    return "\n".join(line for line in text if len(line) < MOST_LETTERS / 3)[:MOST_LETTERS]


def _limits(task: AnyTask, config: Config, ready: Ready, assessed: Assessed) -> list[str]:
    model, limits = assessed.model, ["it holds for rows like its training rows, and `drift` tells when they differ"]
    skill = assessed.challenger.skill
    if assessed.tested and skill is not None and skill < Skill.CLEAR:
        limits.append(f"on the test rows it {task.skill_words[skill]}")
    limits += task.limits(model)
    if "approximation" in model.about:
        limits.insert(0, f"it is {model.about['approximation']}, and the certificate is the exact model's")
    if (counts := ready.prepared.statistics.labels.test) and (fewest := min(counts.values())) < 30:
        limits.append(
            f"{'its rarest class' if len(counts) > 1 else 'it'} has only {fewest} test row(s), so the metrics are rough"
        )
    if config.holdout and not config.data.id:
        limits.append("without `data.id`, rows of one entity can be on both sides of the holdout")
    return limits


def _code(value: Any) -> str:
    text = " ".join(secrets.redact(str(value)).split())[:150]
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
