"""Outputs that could destroy something, results that could vanish, and files as other tools write them."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.data.dataset import open_dataset
from pipeline.data.leftovers import partial_name
from pipeline.data.storage import Place
from pipeline.report.drawing import caption, picture
from tests.samples import ROOT, curved, frame_of, noisy, write

MODEL = ROOT / "tests" / "fixtures" / "format-2" / "regression"
LDA = "model.type=lda"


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


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_result_that_cannot_be_printed_is_a_failure(rows, redirection):
    command = f"{sys.executable} -m pipeline convert text.csv out.parquet --json {redirection}"
    ended = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n"), len(pd.read_parquet("out.parquet"))) == (74, 1, 1)
    assert "standard output" in ended.stderr
    asked = subprocess.run(f"{sys.executable} -m pipeline --help {redirection}", shell=True, capture_output=True)
    assert (asked.returncode, asked.stderr.count(b"\n")) == (74, 1)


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


def test_duckdbs_null_folder_binary_views_and_bare_sparse_vectors_train(train, cli, tmp_path):
    X, y = noisy(300, 4)
    vectors = pa.array([{"indices": [0, 1, 2 + at % 7], "values": row[:3].tolist()} for at, row in enumerate(X)])
    table = pa.table({"v": vectors, "kind": pa.array([b"a", b"b"] * 150, pa.binary_view())})
    for value, part in ((0, np.flatnonzero(y == 0)), (1, np.flatnonzero(y == 1)), ("NULL", np.arange(15))):
        write(
            pa.concat_tables(table.slice(at, 1) for at in part).combine_chunks(),
            tmp_path / f"in/label={value}/a.parquet",
        )
    outcome = train(tmp_path / "in", "preprocess.scale=none")
    assert (outcome.metrics["null_label_rows"], outcome.metrics["n_features"], outcome.result["positive"]) == (
        15,
        11,
        1,
    )
    cli("predict", outcome.result["model_uri"], write(table, tmp_path / "new.parquet"), tmp_path / "out.parquet")
    assert np.mean(pd.read_parquet(tmp_path / "out.parquet")["prediction"] == y) > 0.8


def test_a_store_may_list_milliseconds_and_give_seconds(rows):
    os.utime(rows, ns=(0, 5_123_000_000))
    (file,) = open_dataset(str(rows)).files
    os.utime(rows, ns=(0, 5_000_000_000))
    remote = replace(file, place=Place(file.place.filesystem, file.place.path, "s3"))
    remote.require_unchanged()
    os.utime(rows, ns=(0, 6_000_000_000))
    with pytest.raises(ValueError, match="changed"):
        remote.require_unchanged()


def test_an_edited_champion_is_noticed_and_replaced(train, cli, tracking, name, rows):
    train(write(frame_of(*noisy(300)), rows), LDA)
    location = tracking.get_model_version_download_uri(name, "1")
    path = Path(location.removeprefix("file://")) / "data" / "model" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True))
    cli("evaluate", f"models:/{name}/1", rows)
    path.write_text(path.read_text().replace('"positive": 1', '"positive": 0'))
    assert "changed after it was saved" in cli("evaluate", f"models:/{name}/1", rows, code=3).error
    second = train(rows, LDA, "seed=1")
    assert (second.result["promotion_reason"], "warning: the champion" in second.log) == ("version 1 is damaged", True)
    shutil.rmtree(tracking.get_model_version_download_uri(name, "2").removeprefix("file://"))
    assert (
        "is for classification"
        in train(write(frame_of(*curved(200)), rows.with_name("values")), "model.type=svr", code=5).error
    )
    assert not train(rows, LDA, "data.features=x3", code=5).result["promoted"]
    assert train(rows, LDA, "seed=2").result["promoted"]


def test_a_model_outlives_its_profile_and_is_no_place_for_an_output(cli, rows, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    (folder / "profile.json").write_text("{")
    cli("predict", folder, rows, tmp_path / "out.parquet")
    (tmp_path / "link").symlink_to(folder / "arrays.npz")
    assert "would replace" in cli("predict", folder, rows, tmp_path / "link", code=2).error
    assert "would replace" in cli("export", folder, tmp_path / "link", "--format", "libsvm", code=2).error


@pytest.mark.filterwarnings("error")
@pytest.mark.pictures
def test_names_in_any_script_are_legible_and_distinct(tmp_path):
    with picture(tmp_path / "names.png", 3, 2) as figure:
        figure.subplots().set_xticks([0, 1, 2], names := [caption(each) for each in ("猫", "いぬ", "ⓐ ж")])
    assert len(set(names)) == 3
