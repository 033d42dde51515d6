import json
import subprocess
import sys

import pytest

from tests.samples import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "store", "points"),
    [
        ("train", "new", 8),
        ("train", "used", 14),
        ("tune", "used", 6),
        ("promote", "used", 8),
        ("rollback", "used", 8),
        *((command, "new", 6) for command in ("predict", "convert", "export")),
    ],
)
def test_after_a_kill_at_any_write_the_next_run_puts_things_right(tmp_path, command, store, points):
    script = [sys.executable, "-m", "tests.interrupting", tmp_path, command, store, str(points)]
    assert json.loads(subprocess.check_output(script, cwd=ROOT, timeout=600)) == {}, (tmp_path / "log").read_text()[
        -3000:
    ]
