"""Jobs without pictures, on which a small one spends most of its time."""

from contextlib import nullcontext

import numpy as np


class _Anything:
    """Takes every call of an axes or a figure, and draws nothing."""

    def __getattr__(self, name):
        if name.startswith("_"):  # NumPy asks for its protocols
            raise AttributeError(name)
        return self

    def __call__(self, *arguments, **options):
        return self

    def get_ylim(self):
        return 1, 10

    def norm(self, value):
        return 0


class BlankFigure(_Anything):
    """Stands in for Matplotlib's `Figure`. What a picture shows is still computed, and its file is left empty."""

    def __init__(self, *arguments, **options):
        pass

    def subplots(self, rows=1, columns=1, squeeze=True, **options):
        grid = np.full((rows, columns), _Anything())
        return grid.squeeze()[()] if squeeze else grid

    def findobj(self, kind):
        return []


def skip_pictures(monkeypatch):
    monkeypatch.setattr("pipeline.report.drawing.new_figure", BlankFigure)
    monkeypatch.setattr("pipeline.report.background.drawing_in_background", nullcontext)
