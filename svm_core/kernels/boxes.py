"""Bounding boxes around runs of rows in spatial order, and the memory that a product with them needs."""

import threading
from collections.abc import Iterator

import numpy as np

from svm_core.kernels import space
from svm_core.kernels.gram import padded
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import aligned_empty, aligned_zeros
from svm_core.kernels.space import Boxes, Memory
from svm_core.stored.matrices import Array

MOST_HEIGHT = 64  # the rows in an inner box
MOST_COLUMNS = 2048  # in one compiled call, so that they stay in the cache
_local = threading.local()


def boxes_around(rows: Rows, index: Array, places: Array, height: int) -> Boxes:
    """One inner box for every `height` rows of `index`, in the order of their places."""
    dtype, width, order = rows.values.dtype, rows.width, np.argsort(places[index], kind="stable")
    step = padded(1, dtype)
    count = -(-len(index) // (step * height))

    def sets(number: int) -> Array:
        return aligned_zeros(number * 2 * width * step, dtype).reshape(number, 2, width, step)

    features = (np.empty((count, width), np.int64), np.empty(count, np.int64), np.empty((count, 2, width), dtype))
    values, starts = np.empty(len(index) * width, dtype), np.empty(count, np.int64)
    boxes = Boxes(sets(-(-count // step)), sets(count), *features, values, starts, order, height)
    space.enclose(rows, index[order], np.empty((step, 2, width), dtype), boxes)
    return boxes


def outer_rows(boxes: Boxes) -> int:
    """The rows in each outer box but the last."""
    return boxes.height * padded(1, boxes.values.dtype)


def within_reach(boxes: Boxes, columns: Rows, squared: bool, reach: float) -> Iterator[Array]:
    """For each outer box, the numbers of the columns that are near to it."""
    index, step = np.arange(len(columns.offsets)), padded(1, boxes.values.dtype)
    distances = np.empty(len(index) * step, boxes.values.dtype)
    for box in range(len(boxes.widths)):
        if box % step == 0:
            space.measure(boxes.outer[box // step], columns, index, squared, distances)
        yield np.flatnonzero(~(distances[box % step :: step] > reach))


def memory_for(columns: Rows) -> Memory:
    """This thread's, for up to `MOST_COLUMNS` of these columns."""
    dtype, key = columns.values.dtype, f"{columns.values.dtype}"
    held: Memory | None = vars(_local).get(key)
    if held is None or len(held.near.values) < MOST_COLUMNS * columns.width:
        count, rows = MOST_COLUMNS, padded(MOST_HEIGHT, dtype) * padded(1, dtype)
        distances = [aligned_empty(count * padded(1, dtype), dtype) for _ in range(2)]
        near = columns._replace(values=np.empty(count * columns.width, dtype), offsets=np.empty(count, dtype))
        lists = (np.empty(count, dtype), np.empty(count, np.int64), np.empty(count, dtype))
        for_rows = (np.arange(max(rows, count)), np.zeros(rows, dtype), np.empty(rows))
        held = vars(_local)[key] = Memory(distances[0], distances[1], near, *lists, *for_rows)
    return held
