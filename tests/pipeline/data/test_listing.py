"""Folders that hold more than the Parquet files of one table."""

from pathlib import Path

import pytest

from pipeline.data.listing import list_files
from pipeline.errors import DataError
from tests.samples import frame_of, noisy, write


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(frame_of(*noisy(40)), Path("lake/table/data/day=1/a.parquet"))


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta"),
        (".hoodie/hoodie.properties", "a Hudi"),
        ("metadata/v1.metadata.json", "an Iceberg"),
        ("metadata/00002-9f1c.gz.metadata.json", "an Iceberg"),
    ],
)
def test_no_part_of_a_table_with_deleted_rows_is_read(train, rows, log, kind):
    put(f"lake/table/{log}", "{}")
    Path("link").symlink_to(rows.parent)
    globs = ["lake/t*/data/*/*.parquet", "lake/**/*.parquet", "lake/table/data/day=*"]
    for location in ["lake", "lake/table", "lake/table/data", str(rows.parent), str(rows), "link", *globs]:
        with pytest.raises(DataError, match=f"lake/table is {kind} table"):
            list_files(location)
    assert f"is {kind} table" in train("lake/table/data", code=3).error


def test_any_other_folder_may_be_called_metadata():
    put("lake/table/metadata/columns.json", "{}")
    assert len(list_files("lake/table")) == len(list_files("lake/table/data")) == 1


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("b.csv", "x0,label\n1,0\n"),
        ("b.TSV.gz", "packed"),
        ("b.txt", "1 1:0.5\n"),
        ("other/a.csv", "x0,label\n1,0\n"),
        ("b.json", '{"x0": 1}\n{"x0": 2}\n'),
        ("b.json", '[\n  {"x0": 1}\n]'),
    ],
)
def test_rows_in_a_text_file_stop_the_job(train, rows, file, text):
    put(rows.parent / file, text)
    error = train("lake", code=3).error
    assert file in error
    assert "would be lost" in error
    assert len(list_files("lake/**/*.parquet")) == 1


def test_text_that_was_converted_is_skipped(cli, rows):
    for name in ("a.csv", "a.tsv.gz", "b.csv"):
        put(rows.parent / name, "x0,label\n1,0\n")
    cli("convert", rows.parent / "b.csv", f"{rows.parent}/")
    assert [Path(each.place.path).name for each in list_files("lake")] == ["a.parquet", "b.csv.parquet"]


def test_files_without_rows_are_skipped(rows):
    notes = {"README.txt": "Hello", "_notes.txt": "Hello", "empty.csv": "", "job.json": '{\n "a": {}\n}\n'}
    for name, text in notes.items():
        put(rows.parent / name, text)
    assert len(list_files("lake")) == 1


def test_a_link_to_a_file_that_is_gone_stops_the_job(rows):
    (rows.parent / "b.parquet").symlink_to("unmounted/b.parquet")
    for location in ("lake", f"{rows.parent}/*.parquet"):
        with pytest.raises(DataError, match=r"b\.parquet is a link"):
            list_files(location)
    assert len(list_files("lake/**/a.parquet")) == 1
