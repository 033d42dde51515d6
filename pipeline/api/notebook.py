"""A job's progress in a notebook: one line, which is rewritten as the job goes on and is blank once it ends."""

import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.report.console import described
from pipeline.training.journal import Listener
from svm_core.monitor import Event

REDRAW_SECONDS = 0.25


@contextmanager
def showing_progress(listener: Listener) -> Iterator[Listener]:
    """A listener that passes each event on, and shows it too if this process is a notebook's kernel."""
    ipython = sys.modules.get("IPython")  # a kernel has imported it
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield listener
        return
    line = ipython.display.display(_bar("reading the rows"), raw=True, display_id=True)
    drawn = 0.0

    def show(event: Event) -> None:
        nonlocal drawn
        listener(event)
        if event.step == event.total or time.monotonic() > drawn + REDRAW_SECONDS:
            drawn = time.monotonic()
            line.update(_bar(described(event), event.step / event.total if event.total else None), raw=True)

    try:
        yield show
    finally:
        line.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(text: str, share: float | None = None) -> dict[str, Any]:
    value = "" if share is None else f' value="{share:.3f}"'
    return {"text/plain": text, "text/html": f"<progress{value}></progress> <code>{html.escape(text)}</code>"}
