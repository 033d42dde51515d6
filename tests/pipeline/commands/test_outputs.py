"""An output never destroys anything, and keeps what it is given."""

import json
import os
import shutil
import uuid
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.data.leftovers import partial_name
from tests.samples import ROOT, frame_of, noisy, write

MODEL = ROOT / "tests" / "fixtures" / "format-2" / "regression"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("here").symlink_to(".")
    Path("alias.parquet").symlink_to("in/x.parquet")
    Path("text.csv").write_text("a,b\n1,2\n")
    return write(frame_of(*noisy(50, 3)), tmp_path / "in" / "x.parquet")


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("in/x.parquet", "here/in/x.parquet", "replace"),
        ("in/x.parquet", "alias.parquet", "replace"),
        ("alias.parquet", "in/x.parquet", "replace"),
        ("in/*.parquet", "in/scores.parquet", "become part of"),
        ("here/i*/**/*.parquet", "in/new/scores.parquet", "become part of"),
        ("in", "here/in/scores.parquet", "become part of"),
        ("in", "in/scores.csv", "become part of"),
        ("in", "scores.xlsx", "end its name with .parquet"),
        ("in", "pipe", "no regular file"),
        ("in", os.devnull, "no regular file"),
    ],
)
def test_an_output_never_replaces_or_joins_the_input(cli, rows, source, output, message):
    os.mkfifo("pipe")
    before = rows.read_bytes()
    assert message in cli("predict", MODEL, source, output, code=2).error
    assert (rows.read_bytes(), os.listdir("in"), Path("pipe").is_fifo()) == (before, ["x.parquet"], True)


def test_outputs_that_are_safe_are_written_and_dead_writers_files_go(cli, rows):
    assert "replace" in cli("convert", "text.csv", "here/text.csv", code=2).error
    ours = Path("in", partial_name("other"))
    dead = ours.with_name(ours.name.replace(f"-{os.getpid()}-", "-999999999-"))
    for path in (ours, dead):
        path.touch()
    Path("link.parquet").symlink_to("real.parquet")
    for source, output in (("in/x*", "in/scores.parquet"), ("in/x.parquet", "link.parquet")):
        cli("predict", MODEL, source, output)
    assert (ours.exists(), dead.exists(), Path("link.parquet").is_symlink()) == (True, False, True)
    assert len(pd.read_parquet("real.parquet")) == 50


def test_a_full_disk_is_named(cli, rows, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: Path("/dev/full").write_text("x"))
    assert "the disk is full" in cli("predict", MODEL, rows, "out.parquet", code=75).error


def test_csv_keeps_text_from_running_in_a_spreadsheet(cli, rows):
    ids = ["=1+1", "@SUM(A1)", "-5", "\t+x", 'a,"b"\nc', "é"]
    write(frame_of(*noisy(6, 3)).assign(**{"=id": ids}), rows)
    for name in ("out.csv", "out.tsv.gz", "out.parquet"):
        cli("predict", MODEL, rows, name, "data.id==id", "predict.reasons=1")
    text, exact = pd.read_csv("out.csv"), pd.read_parquet("out.parquet")
    assert text["'=id"].tolist() == ["'=1+1", "'@SUM(A1)", "-5", "'\t+x", *ids[4:]]
    assert text["prediction"].tolist() == exact["prediction"].tolist()
    assert json.loads(text["reasons"][0]) == list(exact["reasons"][0])
    assert pd.read_csv("out.tsv.gz", sep="\t").equals(text)


def test_ids_keep_their_type(cli, rows):
    ids = [uuid.UUID(int=at) for at in range(50)]
    write(pq.read_table(rows).append_column("id", pa.array([each.bytes for each in ids], pa.uuid())), rows)
    for name in ("out.parquet", "out.csv"):
        cli("predict", MODEL, rows, name, "data.id=id")
    assert pq.read_table("out.parquet")["id"].to_pylist() == ids
    assert pd.read_csv("out.csv")["id"].tolist() == list(map(str, ids))


def test_a_model_outlives_its_profile_and_is_no_place_for_an_output(cli, rows, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    (folder / "profile.json").write_text("{")
    cli("predict", folder, rows, tmp_path / "out.parquet")
    (tmp_path / "link").symlink_to(folder / "arrays.npz")
    assert "would replace" in cli("predict", folder, rows, tmp_path / "link", code=2).error
    assert "would replace" in cli("export", folder, tmp_path / "link", "--format", "libsvm", code=2).error
