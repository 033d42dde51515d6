"""What a job is busy with, so that the console can say so when the log falls silent."""

import logging

ACTIVITY = logging.getLogger("pipeline.activity")  # its records are for the console alone
ACTIVITY.propagate = False
ACTIVITY.setLevel(logging.INFO)


def begin_step(doing: str, seconds: float | None = None) -> None:
    """A step such as "fitting" begins. `seconds` is how long it should take, if that is known."""
    ACTIVITY.info(doing, extra={"seconds": seconds})


def duration(seconds: float) -> str:
    """Roughly, such as "40 s" or "2.5 h"."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:,.0f} days"
