"""A job with model.multiclass=rest, and its files."""

import json

import mlflow
import pandas as pd
import pytest

from tests.samples import frame_of, noisy, write


@pytest.mark.pictures
def test_each_class_has_its_certificate_and_support_vectors(train, tmp_path):
    data = write(frame_of(*noisy(300, 2, classes=4)), tmp_path / "rows.parquet")
    settings = ("model.kernel=linear", "model.multiclass=rest", "model.probability=true", "model.class_weight=balanced")
    result, log = train(data, *settings)
    assert "classes 4/4" in log
    assert "pair" not in log
    folder = mlflow.artifacts.download_artifacts(run_id=result["run_id"], dst_path=str(tmp_path / "run"))
    proofs, vectors = (pd.read_parquet(f"{folder}/{name}.parquet") for name in ("classes", "support_vectors"))
    listed = json.loads((tmp_path / "run" / "certificate.json").read_text())["classes"]
    assert [each["class"] for each in listed] == proofs["class"].tolist() == [0, 1, 2, 3]
    assert (proofs.kkt_gap <= 1e-3).all()
    assert vectors.groupby("class").size().tolist() == (proofs.n_free_support + proofs.n_bounded_support).tolist()
    assert vectors.groupby("class").bounded.sum().tolist() == proofs.n_bounded_support.tolist()
    assert (tmp_path / "run" / "plots" / "boundary.png").exists()
