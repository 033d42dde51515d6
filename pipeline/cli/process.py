"""The command's process: its standard streams, its garbage collector, its signals and its exit."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from pipeline.errors import Stopped

GRACE_SECONDS, EXIT_SECONDS = 10, 2
OBJECTS_PER_COLLECTION = 50_000
MODULES_OF_AN_IMPORT = 10  # fewer new ones cannot account for that many objects


def occupy_closed_streams() -> None:
    """The next file to be opened would take a closed stream's number, and get what libraries print.

    Standard output is given a file that cannot be written, so that losing the result is still an error.
    """
    for number, (name, mode) in enumerate([("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)]):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, mode), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))


def collect_no_garbage_while_importing() -> None:
    """Importing MLflow, Dask and SciPy makes a million objects that stay. Searching them for garbage takes 0.5 s.

    So the objects that were made during an import go straight to the oldest generation, which is searched rarely.
    """
    modules = len(sys.modules)

    def before_collecting(phase: str, _: Any) -> None:
        nonlocal modules
        if phase == "start":
            if len(sys.modules) >= modules + MODULES_OF_AN_IMPORT:
                gc.freeze()
                gc.unfreeze()
            modules = len(sys.modules)

    gc.set_threshold(OBJECTS_PER_COLLECTION)
    gc.callbacks.append(before_collecting)


def _later(seconds: float, function: Callable[..., Any], *arguments: Any) -> None:
    timer = threading.Timer(seconds, function, arguments)
    timer.daemon = True
    timer.start()


def stop_on_signals() -> None:
    """The first signal unwinds the job, which saves its checkpoint and closes its run. A second one ends it at once."""

    def handle(handler: Callable[[int, Any], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, handler)

    def stop(number: int, _: Any) -> None:
        handle(lambda *_: os._exit(128 + number))
        _later(GRACE_SECONDS, os._exit, 128 + number)  # a dead service can hold up the clean-up
        raise Stopped(number)

    def raise_again(lost: Any) -> None:
        """Python drops an exception raised in a finaliser or a callback from C, where a signal may land."""
        if isinstance(lost.exc_value, Stopped):
            handle(stop)
            _later(0.02, os.kill, os.getpid(), lost.exc_value.exit_code - 128)
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = raise_again
    handle(stop)


def leave_after(command: Callable[[], int]) -> NoReturn:
    """A normal exit would wait for threads that are deep in compiled code, and spend a second on tearing down."""
    code = 1
    atexit.register(lambda: os._exit(code))  # before the libraries' handlers are, so it runs after them
    try:
        code = command()
    except Stopped as stopped:  # as the result was being printed
        os._exit(stopped.exit_code)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    for child in sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else ():
        child.kill()
    if code > 128:
        os._exit(code)
    _later(EXIT_SECONDS, os._exit, code)
    sys.exit(code)
