"""Frames in `data.train` and `data.test`. They are uploaded to a job as Parquet, and nothing of that outlasts it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import pandas as pd
from distributed import Future, default_client, futures_of, get_worker, worker_client

from pipeline.api.encoding import encode_in_pieces, encode_whole, require_distinct
from pipeline.api.pieces import Label, Piece, Spool, entries_of
from pipeline.cluster.connect import open_engine
from pipeline.cluster.engine import spill_folder
from pipeline.cluster.remote import Remote
from pipeline.config.schema import Config, Data
from pipeline.data.listing import FileEntry
from pipeline.errors import ConfigError

_NAMES = {"train": "the training frame", "test": "the test frame"}  # in place of a location


def take_frames(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config with a name in place of each frame, and the frames by those names."""
    config, frames = dict(config), {}
    if isinstance(config.get("data"), Mapping):
        config["data"] = dict(config["data"])
    for role, name in _NAMES.items():
        for section, key in ((config, f"data.{role}"), (config.get("data"), role)):
            if isinstance(section, dict) and _is_frame(section.get(key), f"data.{role}"):
                frames[name], section[key] = section[key], name
    return config, frames


def _is_frame(value: Any, key: str) -> bool:
    """Raises ConfigError for rows in any other form."""
    kind = type(value)
    if value is None or isinstance(value, str | os.PathLike):
        return False
    if hasattr(kind, "collect"):
        raise ConfigError(f"{key} is a lazy {kind.__name__}: collect it, or give the path of its files")
    is_sized, has_schema = hasattr(kind, "__len__"), hasattr(kind, "schema")
    is_table = has_schema and hasattr(kind, "__arrow_c_stream__")
    if isinstance(value, pd.DataFrame) or (is_sized and is_table):  # a stream has no size, and can be read only once
        return True
    if dask.is_dask_collection(value) and hasattr(kind, "columns") and value.ndim == 2:
        return True
    if is_sized or has_schema:
        raise ConfigError(
            f"{key} takes a path, a pandas, polars or Dask frame, or an Arrow table, not this {kind.__name__}"
        )
    return False


@contextmanager
def uploaded(
    frames: Mapping[str, Any], config: Config, client: Any
) -> Iterator[tuple[dict[str, list[FileEntry]], Any]]:
    """The files of each frame, and the client that the job must run on to see them, if any."""
    if not frames:
        yield {}, client
        return
    cluster, data = config.cluster, config.data
    lazy = {name: frame for name, frame in frames.items() if dask.is_dask_collection(frame)}
    for name, frame in lazy.items():
        require_distinct(frame.columns, name)
    if lazy and client is None and not (cluster.address or cluster.workers):
        with suppress(ValueError):
            client = default_client()  # where Dask itself would compute them
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine(cluster, client))
        if isinstance(engine, Remote):
            client = engine.client
            pieces = {name: _on_workers(frame, name, data, engine, stack) for name, frame in frames.items()}
        else:
            spool = stack.enter_context(closing(Spool(spill_folder())))
            pieces = {name: _spooled(frame, name, data, spool, engine.scheduler) for name, frame in frames.items()}
        yield {name: entries_of(own, name) for name, own in pieces.items()}, client


@dataclass(frozen=True)
class OnWorker(Piece):
    """The result of a Dask task. Workers know it by its key alone, and need no file system in common."""

    key: Any
    future: Any = field(default=None, compare=False)  # these two are only on the driver
    engine: Remote | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnWorker, (self.label, self.key)

    def content(self) -> bytes:
        if self.engine:
            return bytes(self.engine.result(self.engine.fetch(self.future)))
        if (found := get_worker().data.get(self.key)) is not None:
            return bytes(found)  # type: ignore[call-overload]
        # It may be on another worker, or lost. Dask then computes it again, and may need this task's thread for that.
        with worker_client() as client:
            return bytes(client.submit(bytes, Future(self.key, client), pure=False).result())


def _spooled(frame: Any, name: str, data: Data, spool: Spool, scheduler: Any) -> list[Piece]:
    if not dask.is_dask_collection(frame):
        return [spool.add(content) for content in encode_in_pieces(frame, name, data)]
    _require_computable(frame, name, None)
    add = dask.delayed(lambda part: spool.add(encode_whole(part, name, data)), name="spool", pure=False)
    return list(dask.compute(*map(add, frame.to_delayed()), scheduler=scheduler))


def _on_workers(frame: Any, name: str, data: Data, engine: Remote, stack: ExitStack) -> list[Piece]:
    """The pieces are tasks' results, and not scattered, so that Dask brings back those that are lost."""
    if dask.is_dask_collection(frame):
        _require_computable(frame, name, engine.client)
        encode = dask.delayed(partial(encode_whole, data=data), pure=False)
        futures = engine.compute([encode(part, name) for part in frame.to_delayed()])
    else:
        futures = [engine.submit(bytes, content) for content in encode_in_pieces(frame, name, data)]
    labels = [engine.submit(Label.of, future) for future in futures]
    for future in (*futures, *labels):
        stack.callback(future.release)
    found = engine.result(engine.fetch(labels))
    return [OnWorker(label, future.key, future, engine) for label, future in zip(found, futures, strict=True)]


def _require_computable(frame: Any, name: str, client: Any) -> None:
    """A frame that was persisted on one cluster cannot be computed anywhere else."""
    for future in futures_of(frame):
        if client is None or future.client.scheduler.address != client.scheduler.address:
            raise ConfigError(f"{name} is persisted on a cluster that the job does not run on: give Job its client")
