"""Local paths and URLs as pyarrow file systems, with errors that say whether a retry could help."""

import os
import posixpath
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

import pyarrow as pa
from pyarrow import fs

from pipeline.data.leftovers import partial_name, sweep
from pipeline.errors import ConfigError, DataError, JobError, UnavailableError, brief

Result = TypeVar("Result")
ANSWER_SECONDS = 15
MOST_COPIED_BYTES = 5 * 10**9
COPY_BYTES = 32 << 20  # read by one request
_TRANSIENT = re.compile(
    r"NETWORK_CONNECTION|curlCode|SLOW_DOWN|UNAVAILABLE|INTERNAL_FAILURE|TIMEOUT|status 5\d\d|imed out|onnect"
)
_URL = re.compile(
    r"(?P<scheme>\w[\w+.-]*)://(?:(?P<user>[^/:@]+):(?P<password>.*)@)?(?P<path>.*?)(?:\?(?P<query>\w+=[^/]*(?:://.*)?))?"
)


@dataclass(frozen=True)
class Place:
    filesystem: Any
    path: str
    scheme: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Place":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Place":
        return Place(self.filesystem, path, self.scheme)

    def info(self) -> Any:
        with self.explained("reach"):
            if not self.scheme:
                return self.filesystem.get_file_info(self.path)
            return within(ANSWER_SECONDS, lambda: self.filesystem.get_file_info(self.path), str(self))

    @contextmanager
    def explained(self, verb: str, kind: type[JobError] = DataError) -> Iterator[None]:
        try:
            yield
        except JobError:
            raise
        except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
            transient = self.scheme and isinstance(error, OSError) and _TRANSIENT.search(str(error))
            raise (UnavailableError if transient else kind)(f"cannot {verb} {self}: {brief(error)}") from None

    def resolved(self) -> "Place":
        """Without symbolic links."""
        return self if self.scheme else self.at(os.path.realpath(self.path).replace(os.sep, "/"))

    @contextmanager
    def written_whole(self) -> Iterator[Any]:
        """A stream whose content takes this name, or that of the file it links to, only if the block ends well."""
        path = self.resolved().path
        folder, name = posixpath.split(path)
        partial = posixpath.join(folder, partial_name(name))
        with self.explained("write", ConfigError):
            if not self.scheme:
                if os.path.exists(self.path) and not os.path.isfile(self.path):
                    raise ConfigError(f"cannot write {self}: it is a pipe, a device or a folder, and no regular file")
                self.filesystem.create_dir(folder)
                sweep(folder)
            try:
                with self.filesystem.open_output_stream(partial, compression=None) as stream:
                    yield stream
                if not self.scheme:
                    with open(partial, "rb+") as file:
                        os.fsync(file.fileno())
                renamed = self._rename(partial, path)
            except BaseException:
                with suppress(OSError):
                    self.filesystem.delete_file(partial)
                raise
        if not renamed:
            self._copy_from(self.at(partial))

    def _rename(self, source: str, target: str) -> bool:
        """Rename a file if the store can. S3 does it by one copy request, which has a limit, and some stores never."""
        if self.scheme and self.filesystem.get_file_info(source).size > MOST_COPIED_BYTES:
            return False
        try:
            self.filesystem.move(source, target)
        except NotImplementedError:
            return False
        return True

    def _copy_from(self, finished: "Place") -> None:
        """Read a finished file back and upload it under this name. If that fails, the finished file stays."""
        folder, name = posixpath.split(self.path)
        # Between equal file systems, `copy_files` would make that one copy request.
        destination = fs.SubTreeFileSystem(folder, self.filesystem)
        before = self.info()
        with self.explained(f"copy the finished output, which is kept as {finished}, to", ConfigError):
            try:
                fs.copy_files(finished.path, name, self.filesystem, destination, chunk_size=COPY_BYTES)
            except OSError:
                with suppress(OSError):  # pyarrow stores what it had copied, which must not pass for the output
                    after = self.filesystem.get_file_info(self.path)
                    if (after.size, after.mtime_ns) != (before.size, before.mtime_ns):
                        self.filesystem.delete_file(self.path)
                raise
        with suppress(OSError):
            self.filesystem.delete_file(finished.path)


def locate(location: str | os.PathLike[str]) -> Place:
    location = os.fspath(location)
    if not (url := _URL.fullmatch(location)):
        return Place(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/"))
    if url["scheme"] == "file":
        return locate(unquote(url["path"]))
    try:
        if url["scheme"] in ("s3", "s3a"):
            return Place(_s3(url), url["path"].rstrip("/"), "s3")
        filesystem, path = fs.FileSystem.from_uri(location)
    except (OSError, pa.ArrowException, ImportError, TypeError, ValueError) as error:
        kind = UnavailableError if isinstance(error, OSError) and _TRANSIENT.search(str(error)) else ConfigError
        raise kind(f"cannot open {location}: {brief(error)}") from None
    return Place(filesystem, path.rstrip("/"), url["scheme"])


def _s3(url: re.Match[str]) -> Any:
    """As pyarrow reads an S3 URL, but with short timeouts, and never asking AWS about a bucket that is elsewhere."""
    options: dict[str, Any] = dict(parse_qsl(url["query"] or ""))
    for flag in ("anonymous", "allow_bucket_creation", "allow_bucket_deletion", "force_virtual_addressing"):
        options[flag] = options.get(flag, "").lower() in ("1", "true")
    if url["user"]:
        options |= {"access_key": unquote(url["user"]), "secret_key": unquote(url["password"])}
    variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    endpoint = options.get("endpoint_override") or next(filter(None, map(os.environ.get, variables)), None)
    region = options.get("region") or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        bucket = url["path"].partition("/")[0]
        region = "us-east-1" if endpoint else within(ANSWER_SECONDS, lambda: fs.resolve_s3_region(bucket), "S3")
    options |= {"endpoint_override": endpoint, "region": region, "connect_timeout": 4, "request_timeout": 30}
    return fs.S3FileSystem(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=3))


def within(seconds: float, call: Callable[[], Result], service: str) -> Result:
    """`call()`, unless the service takes too long: some clients would wait for minutes."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not future.done():
        raise UnavailableError(f"{service} did not answer within {seconds:g} s")
    return future.result()
