"""Which rows are held out."""

import numpy as np
import pandas as pd
import pytest

from tests.pipeline.prepared import prepared, training_rows
from tests.samples import frame_of, noisy, write


def test_the_holdout_follows_the_seed_and_not_the_chunks_or_new_files(tmp_path, monkeypatch):
    frame = frame_of(*noisy(10_000))
    frame.iloc[5000:6000], frame.iloc[9000:, :5] = frame.iloc[:1000], 0  # with duplicates, and with common values
    rows = training_rows(write(frame, tmp_path / "one" / "b.parquet"))
    assert len(rows) == pytest.approx(8000, abs=200)
    assert len(rows & training_rows(tmp_path / "one", "seed=1")) == pytest.approx(6400, abs=200)
    monkeypatch.setattr("pipeline.data.chunks.MOST_BATCH_ROWS", 1024)
    assert training_rows(write(frame[frame.columns[::-1]], tmp_path / "two.parquet", row_group_size=777)) == rows
    write(frame_of(*noisy(300, seed=1)), tmp_path / "one" / "a.parquet")
    assert {row - 300 for row in training_rows(tmp_path / "one") if row >= 300} == rows


def test_a_table_of_few_distinct_rows_keeps_every_pattern_on_both_sides(tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (4000, 2))
    kept = np.isin(np.arange(4000), list(training_rows(write(frame_of(X, X[:, 0] ^ X[:, 1]), tmp_path / "a.parquet"))))
    shares = pd.Series(kept).groupby(X @ [1, 2]).mean()
    assert shares.between(0.7, 0.9).all()


def test_an_id_keeps_its_side_whatever_else_changes(tmp_path):
    frame = frame_of(*noisy(2000)).assign(key=np.arange(2000))
    before = training_rows(write(frame, tmp_path / "a.parquet"), "data.id=key")
    later = frame_of(*noisy(3000, seed=1)).assign(key=np.arange(3000).astype(str)).sample(frac=1, random_state=0)
    ids = prepared(write(later, tmp_path / "b.parquet"), "data.id=key")[1]["ids"]["key"].to_pylist()
    assert {int(key) for key in ids if int(key) < 2000} == before
