"""Commands in forks of one process, which pays for the imports once. It prints the results of all, run at once.

python -m tests.forks "ARGUMENTS" "ARGUMENTS" ...
"""

import gc
import json
import os
import shlex
import sys
import tempfile

import pytest

from pipeline.cli.main import main
from pipeline.track.globals import use_defaults
from tests.pictures import skip_pictures


def warm_up():
    """Do for all the forks what the libraries do at their first use."""
    gc.set_threshold(50_000)
    use_defaults()
    import mlflow.store.model_registry.sqlalchemy_store
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    import numba
    import sqlalchemy.orm

    import pipeline.training.releasing  # noqa: F401

    skip_pictures(pytest.MonkeyPatch())
    numba.njit(lambda: 0)()
    sqlalchemy.orm.configure_mappers()
    gc.freeze()


def start(arguments):
    """The fork's id, and its standard output."""
    output = tempfile.TemporaryFile()  # noqa: SIM115  (`finish` closes it)
    if not (child := os.fork()):
        os.dup2(output.fileno(), 1)
        sys.argv[1:] = [*arguments, "--json"]
        main()
    return child, output


def finish(child, output):
    _, status = os.waitpid(child, 0)
    with output:
        output.seek(0)
        result = json.load(output)
    assert status == 0, result
    return result


if __name__ == "__main__":
    warm_up()
    forks = [start(shlex.split(command)) for command in sys.argv[1:]]
    print(json.dumps([finish(*fork) for fork in forks]))
