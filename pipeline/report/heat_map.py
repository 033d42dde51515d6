"""The picture of a search."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.report.drawing import caption, picture
from pipeline.search.result import Validation
from pipeline.search.trials import Trial


def plot_search(trials: list[Trial], validation: Validation, path: Path) -> None:
    """One panel for each rung, over the first two keys. A cell has the best score over any other keys."""
    keys = sorted(
        dict.fromkeys(key for trial in trials for key in trial.candidate.params),
        key=lambda key: key not in ("C", "gamma", "sigma"),
    )
    down, across = [*keys, "", ""][:2]
    rows, columns = (
        list(dict.fromkeys(_text(trial.candidate.params.get(key, "")) for trial in trials)) for key in (down, across)
    )
    best, (metric, direction, _) = validation.winner, validation.scorer
    rungs = (best.rung or 0) + 1

    def cell(trial: Trial) -> tuple[int, int]:
        return rows.index(_text(trial.candidate.params.get(down, ""))), columns.index(
            _text(trial.candidate.params.get(across, ""))
        )

    with picture(path, rungs * max(3.2, 1.3 + 0.62 * len(columns)) + 1, max(3.2, 1.8 + 0.42 * len(rows))) as figure:
        title = f"Cross-validated {metric}" if validation.n_folds > 1 else f"{metric} on a single split"
        figure.suptitle(f"{title}; the winner is {caption(best.candidate.name, 70)}", fontsize=10)
        for rung, axes in enumerate(figure.subplots(1, rungs, squeeze=False)[0]):
            scores, entered = (
                np.full((len(rows), len(columns)), np.nan),
                [each for each in trials if each.rung == rung],
            )
            for trial in entered:
                scores[cell(trial)] = np.fmax(scores[cell(trial)], direction * trial.mean(metric))
            image = axes.imshow(scores, cmap="viridis", aspect="auto", vmin=np.nanquantile(scores, 0.2))
            for row, column in {cell(trial) for trial in entered}:
                value = scores[row, column]
                failed = np.isnan(value)
                style: Any = {
                    "color": "black" if failed or image.norm(value) > 0.6 else "white",
                    "size": 8,
                    "ha": "center",
                    "va": "center",
                }
                axes.text(
                    column,
                    row,
                    "failed" if failed else f"{direction * value:#.4g}",
                    weight="bold" if (row, column) == cell(best) else "normal",
                    **style,
                )
            axes.set_xticks(range(len(columns)), columns, size=8)
            axes.set_yticks(range(len(rows)), rows)
            axes.set(xlabel=across, ylabel=down, title=f"{entered[0].rows:,} rows")


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else caption(value) if value != "" else ""
