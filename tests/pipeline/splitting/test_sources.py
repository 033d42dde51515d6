"""Training files and test files, side by side."""

import shutil

import numpy as np
import pytest

from tests.samples import frame_of, keyed, noisy, write


@pytest.mark.parametrize("copied", [False, True])
def test_a_test_file_among_the_training_files_is_named_and_left_out(train, tmp_path, copied):
    write(keyed(100), tmp_path / "all" / "a.parquet")
    test = write(frame_of(*noisy(100, seed=1)).assign(key=np.arange(100)), tmp_path / "all" / "b.parquet")
    test = shutil.copy(test, tmp_path / "copy.parquet") if copied else test
    outcome = train(tmp_path / "all", f"data.test={test}", "model.type=lda")
    assert outcome.metrics["train_rows"] == 100
    assert f"not trained on: {tmp_path}/all/b.parquet" in outcome.log


def test_check_fails_on_a_partition_key_that_the_test_side_lacks(train, tmp_path):
    for site in "ab":
        write(frame_of(*noisy(50, seed=ord(site))), tmp_path / "train" / f"site={site}" / "a.parquet")
    job = (tmp_path / "train", f"data.test={write(frame_of(*noisy(50)), tmp_path / 'test.parquet')}")
    assert "no column 'site'" in train(*job, command="check", code=3).error == train(*job, code=3).error
