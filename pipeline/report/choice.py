"""What the automatic model chose, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

TOO_FEW = "the rows, or those of a class, are too few to search on, so this is the plain model"
ALL_FAILED = "no candidate could be fitted on the sample, so this is the plain model"
MORE_ROWS = "it needs more training rows, above all of any rare class"
TIED = "; the better scores are too close to count, so it takes the simpler model"
_LOSSES = {None: "the hinge", "squared_hinge": "the squared hinge"}
_SCALES = {"learned": "on learned rulers", "auto": "on standardised columns", "none": "on unscaled columns"}


def choice_in_words(
    params: Mapping[str, Any],
    metric: str,
    scores: Mapping[str, float],
    bests: Mapping[tuple[str, str | None], float],
    candidates: int,
    rows: tuple[int, int],
) -> str:
    """`scores` has the "winner" and perhaps the "plain" model. `bests` is by kernel and searched loss."""
    scale, losses_met = params.get("preprocess.scale"), any(loss for _, loss in bests)
    parts = [f"the {params['kernel']} kernel {_SCALES.get(scale, f'on {scale} scaling') if scale else ''}".strip()]
    if losses_met:
        parts[0] += f", with {_LOSSES[params.get('loss')]},"
    parts[0] += f" has a validated {metric} of {scores['winner']:.4g}"
    if "plain" in scores:
        parts[0] += f", against the plain RBF model's {scores['plain']:.4g}"
    others = [
        f"{kernel} with {_LOSSES[loss]} {score:.4g}" if loss else f"{kernel} {score:.4g}"
        for (kernel, loss), score in bests.items()
    ]
    parts.append(
        f"of {candidates} candidates on {rows[0]:,} rows, judged by {rows[1]:,}, the best were {', '.join(others)}"
    )
    if params.get("preprocess.target") == "log":
        parts.append("the target is skewed, and is fitted better by its logarithm")
    if dropped := params.get("preprocess.drop"):
        parts.append(f"it has no use for {', '.join(map(repr, dropped[:10]))}{' and more' if dropped[10:] else ''}")
    return "; ".join(parts)


def final_in_words(rows: int, winner: float, favourite: float | None) -> str:
    """Why the winner is not the candidate that was best on fewer rows."""
    other = "fails" if favourite is None else f"has {favourite:.4g}"
    return f"; it gains most from more rows: on {rows:,} it has {winner:.4g}, where the best on fewer {other}"


def pairs_in_words(pairs: Sequence[tuple[str, str]]) -> str:
    named = ", ".join(f"{column!r} with {partner!r}" for column, partner in pairs)
    return f"; it reads {named} as one category{' each' if pairs[1:] else ''}" if pairs else ""
