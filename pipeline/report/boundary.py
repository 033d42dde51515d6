"""The picture of a model with two features: its boundary, margins and support vectors."""

from pathlib import Path

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.report.drawing import caption, colours, picture
from svm_core.methods.solutions import Support
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.stored.class_model import ClassModel
from svm_core.stored.matrices import Array, to_dense
from svm_core.stored.preprocessor import Preprocessor

MOST_POINTS = 2000
GRID = 200


def has_a_plane(preprocessor: Preprocessor) -> bool:
    """Whether there are two features, which can be shown in the user's own units."""
    numbers = len(preprocessor.inputs) == 2 and all(kind_for(spec).is_scalar for spec in preprocessor.inputs)
    return (
        preprocessor.width == 2
        and not any(kind_for(spec).is_free_text for spec in preprocessor.inputs)
        and (numbers or not preprocessor.transforms)
    )


def plot_boundary(
    partitions: Partitions, rows: int, model: ClassModel, vectors: Support | None, point_name: str | None, path: Path
) -> None:
    from matplotlib.colors import ListedColormap

    each = {index: vectors and vectors.within(index) for index in range(len(partitions))}
    X, codes, support = map(
        np.concatenate, zip(*partitions.map(_points, -(-rows // MOST_POINTS), each=each), strict=True)
    )
    transforms = [model.preprocessor.transforms.get(spec.name) for spec in model.preprocessor.inputs]
    for at, (transform,) in ((at, each) for at, each in enumerate(transforms) if each):
        X[:, at] = np.interp(X[:, at], transform.outputs, transform.knots)
    room = 0.08 * np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(X.min(axis=0) - room, X.max(axis=0) + room, GRID).T)
    grid, scaling, count = np.column_stack([across.ravel(), up.ravel()]), model.preprocessor.scaling, len(model.classes)
    for at, (transform,) in ((at, each) for at, each in enumerate(transforms) if each):
        grid[:, at] = transform(grid[:, [at]])
    scores = model.classifier.score(scaling.apply(grid) if scaling else grid, partitions.threads)
    lead = (scores.score if count == 2 else scores.leads.max(axis=1)).reshape(GRID, GRID)
    names = [spec.feature_name(at) for spec in model.preprocessor.inputs for at in range(spec.width)]

    with picture(path, 7.4 + 1.2 * (count // 20), 5.4) as figure:
        axes, palette = figure.subplots(), colours(count)
        regions = scores.codes.reshape(GRID, GRID)
        axes.pcolormesh(across, up, regions, cmap=ListedColormap(palette), vmin=-0.5, vmax=count - 0.5, alpha=0.13)
        for code in sorted(np.unique(codes)[:40], key=lambda code: -np.sum(codes == code)):  # a rare class on top
            name = point_name or caption(model.classes[code])
            axes.scatter(X[codes == code, 0], X[codes == code, 1], s=12, color=palette[code], label=name)
        if count == 2:
            axes.contour(across, up, lead, [model.classifier.cut], colors="black", linewidths=1.5, linestyles="-")
            axes.plot([], [], color="black", label="boundary")
        if vectors and not point_name:  # without classes, the margin is the boundary
            axes.contour(across, up, lead, [-1, 1], colors="0.35", linewidths=0.9, linestyles="--")
            axes.plot([], [], "--", color="0.35", label="margin")
        if vectors:
            axes.scatter(
                X[support, 0],
                X[support, 1],
                s=60,
                facecolors="none",
                edgecolors="black",
                linewidths=0.7,
                label="support vector",
            )
        shown = f"{len(X):,} of {rows:,}" if len(X) < rows else f"{rows:,}"
        axes.set(
            xlabel=caption(names[0], 60),
            ylabel=caption(names[1], 60),
            title=f"Decision boundary, with {shown} training rows",
        )
        figure.legend(loc="outside right upper", ncols=1 + min(count, 40) // 20)


def _points(partition: Partition, stride: int, vectors: Support | None) -> tuple[Array, Array, Array]:
    """Unscaled, so that the axes are in the user's units."""
    support = np.zeros(len(partition), bool)
    if vectors:
        support[vectors.of(partition).positions] = True
    return to_dense(partition.X[::stride]).astype(np.float64), partition.codes[::stride], support[::stride]
