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
