"""What all the pictures share. Matplotlib is imported on first use, since another process may do the drawing."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FONT = "DejaVu Sans"
_STYLE: Any = {
    "font.family": FONT,
    "text.parse_math": False,  # names come from the data, and a $ in one is not a formula
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
}
_in_memory: list[dict[Path, bytes]] = []


@contextmanager
def kept_in_memory() -> Iterator[dict[Path, bytes]]:
    """Pictures go into this mapping, and not to disk, while the block runs."""
    _in_memory.append({})
    try:
        yield _in_memory[-1]
    finally:
        _in_memory.pop()


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    return FigureCanvasAgg(Figure((width, height), dpi=110, layout="constrained")).figure


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator["Figure"]:
    import matplotlib as mpl
    from matplotlib.text import Text

    with mpl.rc_context(_STYLE):
        yield (figure := new_figure(width, height))
        for text in figure.findobj(Text):
            if others := set(map(_family_with, text.get_text())) - {FONT, None}:
                text.set_fontfamily([FONT, *sorted(map(str, others))])
        if layout := figure.get_layout_engine():
            with warnings.catch_warnings():  # very wide names leave no room for the layout, which then stays as it is
                warnings.filterwarnings("ignore", "constrained_layout not applied")
                layout.execute(figure)
            figure.set_layout_engine(None)  # or `savefig` would draw everything twice
        figure.savefig(png := io.BytesIO(), format="png", pil_kwargs={"compress_level": 2})
    if _in_memory:
        _in_memory[-1][path] = png.getvalue()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png.getvalue())


@cache
def _family_with(letter: str) -> str | None:
    """An installed font that can draw it."""
    if letter.isascii():
        return FONT
    from matplotlib.font_manager import fontManager, get_font

    plain = (font for font in fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name)
    for font in sorted(plain, key=lambda font: (font.name != FONT, "Sans" not in font.name, font.name)):
        with suppress(OSError, RuntimeError):
            if get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None


def caption(value: Any, most: int = 24) -> str:
    text = " ".join("".join(letter if letter.isprintable() else " " for letter in str(value)).split()) or "(blank)"
    text = text if len(text) <= most else f"{text[: most - 9]}\N{HORIZONTAL ELLIPSIS}{text[-8:]}"
    # Without a font, code points still tell names apart, which boxes do not.
    text = "".join(letter if _family_with(letter) else f"\\u{ord(letter):04x}" for letter in text)
    return f" {text}" if text.startswith("_") else text  # a legend hides names that start with an underscore


def colours(count: int) -> Any:
    import matplotlib as mpl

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
