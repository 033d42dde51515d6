"""Reasons from a loaded model."""

import pandas as pd
import pytest

from pipeline import load_model
from tests.pipeline.export.made_up import FIXTURES


def test_a_loaded_model_gives_the_reasons_of_the_command(cli, tmp_path):
    folder = FIXTURES["calendar"]
    cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=2")
    written, rows = pd.read_parquet(tmp_path / "out.parquet"), pd.read_parquet(folder / "rows.parquet")
    found = load_model(folder).outputs(rows[5:9], reasons=2)
    assert found["baseline"].equals(written["baseline"][5:9])
    assert found["reasons"].tolist() == [list(row) for row in written["reasons"][5:9]]
    with pytest.raises(ValueError, match="reasons must be a whole number"):
        load_model(folder).outputs(rows, reasons=-1)
