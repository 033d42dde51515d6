"""What all the pictures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # names come from the data, and a $ in one is not a formula
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
}


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield (figure := Figure((width, height), dpi=110, layout="constrained"))
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, pil_kwargs={"compress_level": 2})


def caption(value: Any, most: int = 24) -> str:
    text = " ".join("".join(letter if letter.isprintable() else " " for letter in str(value)).split()) or "(blank)"
    text = text if len(text) <= most else f"{text[: most - 9]}\N{HORIZONTAL ELLIPSIS}{text[-8:]}"
    return f" {text}" if text.startswith("_") else text  # a legend hides names that start with an underscore


def colours(count: int) -> Any:
    return (
        mpl.colormaps["tab10"](np.arange(count))
        if count <= 10
        else mpl.colormaps["turbo"](np.linspace(0.04, 0.96, count))
    )


def log_scale(axes: Any) -> None:
    """A logarithmic y axis with plain numbers, since formulas are off."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter("{x:g}" if high < 5 * low else "")
