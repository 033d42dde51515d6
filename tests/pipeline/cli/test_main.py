"""What the command prints, and what it imports."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.slow
def test_the_demo_draws_bars_on_a_terminal_and_keeps_standard_output_clean(name):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "pipeline", "demo", f"mlflow.model_name={name}", "--json"]
    process, drawn = (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}),
        b"",
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as stream, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while True:
            drawn += stream.read(4096)
    result = json.loads(process.communicate()[0])
    assert result["metrics"]["test_accuracy"] > 0.97
    pictures = {path.stem for path in Path(result["plots"]).iterdir() if path.read_bytes().startswith(b"\x89PNG")}
    assert pictures >= {
        "convergence",
        "margins",
        "confusion_matrix",
        "roc",
        "precision_recall",
        "importance",
        "effects",
    }
    assert "data:image/png" in Path(result["report"]).read_text()
    assert "━" in drawn.decode()


@pytest.mark.slow
def test_an_estimator_is_imported_without_mlflow_and_a_job_without_matplotlib():
    script = "import sys; from pipeline import CascadeSVC; assert 'mlflow' not in sys.modules; "
    script += "import pipeline.training.releasing; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_garbage_is_still_collected_after_an_import():
    script = """
import sys, weakref
from pipeline.cli.process import collect_no_garbage_while_importing
collect_no_garbage_while_importing()
sys.modules.update({f"new_{number}": sys for number in range(100)})
kept = [[] for _ in range(60_000)]
class Cycle: pass
garbage = Cycle(); garbage.own, watch = garbage, weakref.ref(garbage); del garbage
kept = kept + [[] for _ in range(60_000)]
assert watch() is None
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_help_imports_nothing_heavy():
    script = "import sys; from pipeline.cli.main import run; run(['--help']); "
    script += "print({'numpy', 'mlflow', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_result_that_cannot_be_printed_is_a_failure(tmp_path, monkeypatch, redirection):
    monkeypatch.chdir(tmp_path)
    Path("text.csv").write_text("a,b\n1,2\n")
    command = f"{sys.executable} -m pipeline convert text.csv out.parquet --json {redirection}"
    ended = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n"), len(pd.read_parquet("out.parquet"))) == (74, 1, 1)
    assert "standard output" in ended.stderr
    asked = subprocess.run(f"{sys.executable} -m pipeline --help {redirection}", shell=True, capture_output=True)
    assert (asked.returncode, asked.stderr.count(b"\n")) == (74, 1)
