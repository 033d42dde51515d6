"""A command's result, for a person at a terminal. The verdict comes first, and `--json` has all the rest."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.report.figures import SCORES, figure
from pipeline.report.status import model_lines, status_lines

MOST_SLICES, MOST_DIFFERENCES = 30, 20
_BY_SLICE = ("rows", "positive_rows", "accuracy", "precision", "recall", "f1", "outlier_share", "r2", "rmse", "mae")
Fields = Iterator[tuple[str, str]]


def summary(result: dict[str, Any], carried: Sequence[str]) -> Iterator[str]:
    """`carried` are settings that the next command needs too."""
    if "models" in result:
        lines = model_lines(result["models"])
    elif "versions" in result:
        lines = status_lines(result)
    else:
        lines = (f"{key:<23} {text[:500]}" for key, text in _fields(result, carried))
    for line in lines:  # text from the data must not steer the terminal
        yield "".join(letter if letter.isprintable() else " " for letter in line).rstrip()


def _fields(result: dict[str, Any], carried: Sequence[str]) -> Fields:
    if "promoted" in result:
        return _trained(result, carried)
    if "disagreement" in result:
        return _compared(result)
    if result.get("status") == "evaluated":
        return _tested(result, "")
    return _plain(result)


def _plain(result: Mapping[str, Any]) -> Fields:
    for key, value in result.items():
        if key == "drift":
            yield _drift(value)
        elif key not in ("metrics", "error", "exit_code"):
            yield key, _text(value)


def _trained(result: dict[str, Any], carried: Sequence[str]) -> Fields:
    metrics, uri = result["metrics"], result["model_uri"]
    verdict = f"{uri} is the champion" if result["promoted"] else f"{uri} is not the champion"
    yield "verdict", verdict + (" (skipped: nothing has changed)" if result["status"] == "skipped" else "")
    yield "why", result["promotion_reason"]
    yield from _tested(result, "test_")
    if "best_params" in result:
        yield "best_params", ", ".join(f"{key}={_text(value)}" for key, value in result["best_params"].items())
    if result.get("approximation"):
        yield "approximation", result["approximation"]
    state, gap = "converged" if result["converged"] else "not converged", ""
    if metrics.get("budget_gap") is not None:
        state = "the best on its vectors"
    elif metrics.get("kkt_gap") is not None:
        gap = f", KKT gap {metrics['kkt_gap']:.2g}"
    elif metrics.get("n_grids") is not None:
        gap = f", duality gap {metrics['duality_gap']:.2g}"
    yield "fit", f"{state}{gap}, on {metrics['train_rows']:,.0f} rows in {metrics['fit_seconds']:,.1f} s"
    if "refit_rows" in metrics:
        yield "refit", f"on {metrics['refit_rows']:,.0f} rows, the test rows too; the metrics are of the fit before it"
    if "skipped_days" in result:
        yield "skipped_days", ", ".join(result["skipped_days"])
    if "renewed_version" in result:
        yield "renewed", f"version {result['renewed_version']}, the champion's recipe on these rows, is the champion"
    yield "run_id", result["run_id"]
    yield "report", result["report"]
    use = ["predict", "NEW.parquet", "scores.parquet"] if result["promoted"] else ["evaluate", "LABELLED.parquet"]
    yield "next", shlex.join(["svm-pipeline", use[0], uri, *use[1:], *carried])


def _tested(result: dict[str, Any], prefix: str) -> Fields:
    metrics, intervals = result["metrics"], result["intervals"]
    rows = f"{metrics[prefix + 'rows']:,.0f}"
    if metrics.get("repeated_test_rows"):
        rows += f", with {metrics['repeated_test_rows']:,.0f} that repeat a training row"
    yield prefix + "rows", rows + ("; 95% intervals in brackets" if intervals else "")
    for name in (name for name in SCORES if metrics.get(prefix + name) is not None):
        text = figure(metrics[prefix + name], intervals.get(prefix + name))
        if (baseline := metrics.get(f"{prefix}baseline_{name}")) is not None:
            text += f", against {figure(baseline)} for a constant"
        yield prefix + name, text
    if (coverage := metrics.get(key := prefix + "interval_coverage")) is not None:
        from svm_core.stored.intervals import TESTED_COVERAGE  # with NumPy, which `--help` should not wait for

        yield key, f"{figure(coverage, intervals.get(key))}, of the {TESTED_COVERAGE:.0%} prediction interval"
    if "positive" in result:
        cut = f", where score is above {metrics['threshold']:.4g}" if "threshold" in metrics else ""
        yield "positive", _text(result["positive"]) + cut
    yield _drift(result["drift"])
    for each in result.get("slices", [])[:MOST_SLICES]:
        scores = ", ".join(f"{key} {_text(value, 3)}" for key, value in each["metrics"].items() if key in _BY_SLICE)
        yield f"{each['column']}={_text(each['value'])}"[:60], scores
    if len(result.get("slices", ())) > MOST_SLICES:
        yield "", f"--json has all {len(result['slices'])} slices"


def _compared(result: dict[str, Any]) -> Fields:
    yield "first", result["first"]
    yield "second", result["second"]
    left_out = f"; {result['left_out_rows']:,} left out that one may have seen" if result["left_out_rows"] else ""
    left_out += f", of a sample of {result['sampled_rows']:,}" if "sampled_rows" in result else ""
    yield "rows", f"{result['comparison']['rows']:,} that neither trained on{left_out}"
    metrics = result["comparison"]["metrics"]
    for name, each in ((name, metrics[name]) for name in SCORES if name in metrics):
        ends, gain = (each["low"], each["high"]), -1 if name in ("rmse", "mae") else 1
        clear = None not in ends and not ends[0] <= 0 <= ends[1]
        verdict = (
            f"the {'second' if gain * each['difference'] > 0 else 'first'} is better" if clear else "no clear lead"
        )
        change = figure(each["difference"], ends, signed=True)
        yield name, f"{figure(each['first'])} to {figure(each['second'])}, a change of {change}: {verdict}"
    yield "disagreement", f"{result['disagreement']:.1%} of the rows"
    for kind in ("settings", "columns"):
        changes = [f"{key}: {_side(each['first'])} to {_side(each['second'])}" for key, each in result[kind].items()]
        more = ["--json has the rest"] if changes[MOST_DIFFERENCES:] else []
        for at, line in enumerate([*changes[:MOST_DIFFERENCES], *more] or ["the same"]):
            yield "" if at else kind, line


def _side(value: Any) -> str:
    return "none" if value is None else _text(value)


def _drift(entries: list[dict[str, str]]) -> tuple[str, str]:
    return "drift", ", ".join(each["column"] for each in entries) or "none found"


def _text(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
