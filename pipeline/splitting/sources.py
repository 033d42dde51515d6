"""Which files a job opens: not those that their keys or statistics rule out, and none for both training and testing."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from pipeline.config.schema import Data
from pipeline.data.bounds import may_meet
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import ColumnInfo, Dataset, dataset_of, spelled_as
from pipeline.data.file import File
from pipeline.data.filters import Condition
from pipeline.data.footers import read_footers
from pipeline.data.hive import key_values
from pipeline.data.listing import FileEntry, list_files
from pipeline.data.times import NO_TIME, days_of, instants
from pipeline.errors import DataError
from pipeline.splitting.split import Split, no_rows_meet_the_filters
from pipeline.splitting.windows import Window
from svm_core.stored.columns import ColumnError
from svm_core.stored.matrices import Array

Frames = Mapping[str, list[FileEntry]]  # the files of a caller's frames, by the names that stand for them in a config
TAIL_BYTES = 1 << 16
log = logging.getLogger(__name__)


def open_for_scoring(location: str, data: Data, allow_empty: bool = False, frames: Frames | None = None) -> Dataset:
    listed = _list(location, frames)
    kept = _pass_filters(listed, data)
    kept[-1] |= allow_empty and not kept.any()  # for its columns
    return _open(location, listed, data, kept, allow_empty)


def open_for_training(location: str, data: Data, frames: Frames | None = None) -> dict[str, Dataset]:
    """The datasets "train" and, with `data.test`, "test"."""
    listed = _list(location, frames)
    kept = _pass_filters(listed, data)
    training = _open(location, listed, data, kept & _in_window(location, listed, kept, data))
    if not data.test:
        return {"train": _with_former_columns(training, listed, data)}
    test, shared = open_for_scoring(data.test, data, frames=frames), list[str]()
    while found := _also_in(training.files, test.files):  # without them the window moves, and may meet more
        shared += found
        kept = kept & ~np.isin([str(each.place) for each in listed], found)
        if not kept.any():
            raise DataError(
                f"every file of data.train is also in data.test ({_some(shared)}), and a model cannot be tested on "
                "its training rows: give other test rows, or unset data.test to hold some out"
            )
        training = _open(location, listed, data, kept & _in_window(location, listed, kept, data))
    if shared:
        log.warning("files of data.test also lie in data.train, and are not trained on: %s", _some(shared))
    return {"train": _with_former_columns(training, listed, data), "test": test}


def _with_former_columns(dataset: Dataset, listed: list[FileEntry], data: Data) -> Dataset:
    """Adds the excluded columns that only ruled-out files have. Once the window has moved past a lost column, its name
    in `data.exclude` would otherwise stop the job as a typo."""
    if dataset.is_delta:
        return dataset
    unknown = [name for name in data.exclude if dataset.find(name) not in dataset.columns]
    opened = {file.place.path for file in dataset.files}
    former: dict[str, ColumnInfo] = {}
    for each in reversed(listed):
        if len(former) == len(unknown):
            break
        if each.place.path not in opened:
            with suppress(DataError):  # the job does not need this file
                names = [*read_footers([each])[0].shape.names, *each.hive]
                found = (name for name in unknown if spelled_as(name, names) in names)
                former |= {name: ColumnInfo(name, absent=dataset.files[0]) for name in found}
    return replace(dataset, columns=dataset.columns | former)


def _list(location: str, frames: Frames | None) -> list[FileEntry]:
    if frames and location in frames:
        return frames[location]
    listed = list_files(location)
    if live := listed[0].live:
        log.info("%s is a Delta table at version %d, with %d file(s)", location, live.snapshot.version, len(listed))
    return listed


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _open(location: str, listed: list[FileEntry], data: Data, kept: Array, allow_empty: bool = False) -> Dataset:
    if not kept.any():
        raise no_rows_meet_the_filters(location)
    return dataset_of(
        location, list(compress(listed, kept)), list(compress(listed, ~kept)), allow_empty, data.time_column
    )


def _pass_filters(listed: list[FileEntry], data: Data) -> Array:
    kept = np.ones(len(listed), bool)
    live = [each.live for each in listed if each.live]
    for given, *test in data.filters:
        name = spelled_as(given, listed[0].hive)
        with suppress(ColumnError):  # reported when the dataset is open, and the column's type is certain
            if (values := key_values(listed, name)) is not None:
                kept &= Condition(name, *test).holds(values)
            elif live:
                kept &= may_meet(live, Condition(given, *test))
    return kept


def _in_window(location: str, listed: list[FileEntry], kept: Array, data: Data) -> Array | bool:
    """The newest folder may be empty, or have no row that meets the filters: then the one before it counts."""
    name = spelled_as(data.time or "", listed[0].hive)
    if not data.train_last or (values := key_values(listed, name)) is None:
        return True
    try:
        times = instants(values)
    except ValueError as error:
        raise DataError(f"{location}: the partition key {name!r} cannot be data.time: {error}") from None
    skipped = np.isin(days_of(times, None), np.array(data.skip_days, "M8[D]").astype(np.int64))
    for newest in np.unique(times[kept & ~skipped & (times != NO_TIME)])[::-1].tolist():
        if _has_a_row(_open(location, listed, data, kept & (times == newest), allow_empty=True), data):
            return np.asarray((times > Window.of(data, name, None, newest, newest).start) | (times == NO_TIME))
    return True


def _has_a_row(dataset: Dataset, data: Data) -> bool:
    if not dataset.rows or not data.filters:
        return dataset.rows > 0
    split, chunks = Split.for_scoring(dataset, data), plan_chunks(dataset, 8 * WINDOW, dataset.rows)
    return any(len(batch) for chunk in chunks for batch in split.batches(chunk, pa.schema([])))


def _also_in(files: Sequence[File], others: Sequence[File]) -> list[str]:
    """The files that are among the others, under any name or as a copy. Each test is dearer than the one before."""
    paths = set(map(_real_path, others))
    same = {str(file.place) for file in files if _real_path(file) in paths}
    suspects = [file for file in files if str(file.place) not in same]
    for mark in (lambda file: (file.size, file.row_groups), lambda file: _digest(file, TAIL_BYTES), _digest):
        ours, theirs = (list(map(mark, each)) if suspects else [] for each in (suspects, others))
        common = set(ours) & set(theirs)
        suspects, others = (
            [file for file, own in zip(each, marks, strict=False) if own in common]
            for each, marks in ((suspects, ours), (others, theirs))
        )
    return sorted(same | {str(file.place) for file in suspects})


def _real_path(file: File) -> str:
    return str(file.place) if file.place.scheme else os.path.realpath(file.place.path)


def _digest(file: File, last_bytes: float = np.inf) -> bytes:
    digest = hashlib.sha256()
    with file.place.explained("read"), file.place.filesystem.open_input_file(file.place.path) as source:
        source.seek(int(max(0, file.size - last_bytes)))
        while piece := source.read(8 << 20):
            digest.update(piece)
    return digest.digest()
