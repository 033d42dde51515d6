"""The process that draws pictures for `background.py`. It ends when its standard input does, or at the first error."""

import gc
import os
import pickle
import sys
from importlib import import_module
from pathlib import Path

from pipeline.report import drawing


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the answers
    gc.disable()  # it lives for a dozen pictures
    with drawing.kept_in_memory() as files:
        _get_ready()
        while True:
            files.clear()
            pickle.load(sys.stdin.buffer)()
            pickle.dump(files, answers)
            answers.flush()


def _get_ready() -> None:
    """Loads the code and the font while the job is still starting."""
    for module in ("plots", "partial_dependence_plot"):
        import_module(f"pipeline.report.{module}")
    with drawing.picture(Path("first.png"), 2, 2) as figure:
        figure.subplots()


if __name__ == "__main__":
    main()
