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
    assert json.loads(process.communicate()[0])["metrics"]["test_accuracy"] > 0.97
    assert "━" in drawn.decode()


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
