"""Finding a table's files, and noticing when they change or cannot be read."""

import os
import shutil
from dataclasses import replace

import pytest

from pipeline import read_parquet
from pipeline.data import fingerprint
from pipeline.data.dataset import open_dataset
from pipeline.data.storage import Place
from pipeline.errors import DataError
from tests.pipeline.data.tables import whole
from tests.samples import frame_of, noisy, write


def test_a_store_may_list_milliseconds_and_give_seconds(tmp_path):
    rows = write(frame_of(*noisy(50, 3)), tmp_path / "a.parquet")
    os.utime(rows, ns=(0, 5_123_000_000))
    (file,) = open_dataset(str(rows)).files
    os.utime(rows, ns=(0, 5_000_000_000))
    remote = replace(file, place=Place(file.place.filesystem, file.place.path, "s3"))
    remote.require_unchanged()
    os.utime(rows, ns=(0, 6_000_000_000))
    with pytest.raises(ValueError, match="changed"):
        remote.require_unchanged()


def test_a_file_that_changes_in_mid_run_is_an_error(start_long_job, long_fit, tmp_path):
    job = start_long_job(data=(copy := shutil.copy(long_fit[0], tmp_path / "copy.parquet")))
    write(frame_of(*noisy(40_000, seed=1)), copy)
    assert "copy.parquet changed" in job.finish(3)["error"]


def test_globs_hidden_files_and_folder_values(tmp_path):
    for number, name in enumerate(
        [
            "k=01/n=1/a",
            "k=1/n=2/b.parquet",
            "k=a%2Fb/n=10/c.parquet",
            "k=__HIVE_DEFAULT_PARTITION__/n=3/d",
            "_temporary/0/e",
            "k=1/.f",
        ]
    ):
        write({"row": [number]}, tmp_path / name)
    (tmp_path / "README.md").write_text("notes")
    assert whole(tmp_path).sort_by("row").to_pydict() == {
        "row": [0, 1, 2, 3],
        "k": ["01", "1", "a/b", None],
        "n": [1, 2, 10, 3],
    }
    assert whole(tmp_path / "**" / "*.parquet")["row"].to_pylist() == [1, 2]
    assert whole(tmp_path / "k=*1")["row"].to_pylist() == [0, 1]


def test_a_file_rewritten_after_its_footer_was_read_is_an_error(tmp_path):
    X, _ = read_parquet(write(frame_of(*noisy(50)), tmp_path / "a.parquet"))
    write(frame_of(*noisy(50, seed=1)), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet changed"):
        X.compute()


def test_the_fingerprint_follows_content_alone(tmp_path):
    def digest(path):
        return fingerprint.combine(map(fingerprint.digest_ranges, fingerprint.byte_ranges(open_dataset(str(path)))))

    frame = frame_of(*noisy(30_000))
    original = write(frame, tmp_path / "a.parquet")
    frame.loc[[29_000, 29_001], "x0"] = frame.loc[[29_001, 29_000], "x0"].to_numpy()
    assert (
        digest(shutil.copy(original, tmp_path / "copy"))
        == digest(original)
        != digest(write(frame, tmp_path / "b.parquet"))
    )


def test_training_on_text_prints_the_convert_command(train, tmp_path):
    (tmp_path / "my rows.csv").write_text("x,label\n1,0\n")
    for location in (tmp_path, tmp_path / "my rows.csv"):
        assert (
            f"svm-pipeline convert '{tmp_path}/my rows.csv' '{tmp_path}/my rows.parquet'"
            in train(location, code=3).error
        )


def test_a_column_name_that_is_not_utf_8_names_its_file(train, tmp_path):
    path = write({"caf_": [1.0, 2.0], "label": [0, 1]}, tmp_path / "old.parquet", store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"caf_", b"caf\xe9"))
    assert "old.parquet: 'utf-8'" in train(path, code=3).error
