"""Where a command's output goes, such that it can neither replace the input nor become part of it."""

import os
from collections.abc import Iterable

from pyarrow import fs

from pipeline.data.listing import would_list
from pipeline.data.storage import Place, locate
from pipeline.errors import ConfigError


def output_place(output: str, default_name: str, inputs: Iterable[Place], location: str | None = None) -> Place:
    """A folder gets the default name. `location` is the folder or glob that the inputs came from."""
    target = locate(output)
    if output.endswith("/") or target.info().type == fs.FileType.Directory:
        target = target / default_name
    if _identity(target) in set(map(_identity, inputs)):
        raise ConfigError(f"the output {target} would replace the input")
    if location and would_list(location, target):
        raise ConfigError(f"the output {target} would become part of the input")
    return target


def _identity(place: Place) -> object:
    """The same for every name of a file: through links, mounts, or another letter case."""
    if place.scheme or not os.path.exists(place.path):
        return str(place)
    found = os.stat(place.path)
    return found.st_dev, found.st_ino
