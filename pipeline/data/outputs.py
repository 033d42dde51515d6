"""Where a command's output goes, such that it can neither replace the input nor become part of it."""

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
    if str(target.resolved()) in {str(place.resolved()) for place in inputs}:
        raise ConfigError(f"the output {target} would replace the input")
    if location and would_list(location, target):
        raise ConfigError(f"the output {target} would become part of the input")
    return target
