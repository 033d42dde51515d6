"""Where the versions lie in the report's picture of one metric. Places are in percent, so that it fits any width."""

from collections.abc import Sequence
from typing import Any

from pipeline.results import VersionEntry

MOST_LABELS = 8


def trend_of(versions: Sequence[VersionEntry], key: str | None, champion: int | None) -> dict[str, Any] | None:
    """None unless two versions have the metric."""
    shown = [each for each in reversed(versions) if key and each["metrics"].get(key) is not None]
    if key is None or len(shown) < 2:
        return None
    spans = [each["intervals"].get(key) or [each["metrics"][key]] * 2 for each in shown]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)

    def height(value: float) -> float:
        return round(80 - 72 * ((value - low) / (high - low) if high > low else 0.5), 2)

    stride = -(-len(shown) // MOST_LABELS)
    points = [
        {
            "x": round(16 + 82 * (at + 0.5) / len(shown), 2),
            "y": height(each["metrics"][key]),
            "ends": list(map(height, span)),
            "version": each["version"],
            "labelled": (len(shown) - 1 - at) % stride == 0,
            "kind": "champion" if each["version"] == champion else "promoted" if each["promoted"] else "refused",
        }
        for at, (each, span) in enumerate(zip(shown, spans, strict=True))
    ]
    return {"points": points, "lines": {height(value): value for value in (low, (low + high) / 2, high)}}
