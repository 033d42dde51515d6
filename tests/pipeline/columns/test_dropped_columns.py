"""What `preprocess.drop` may name."""

import numpy as np
import pandas as pd
import pytest

from pipeline.config.loading import load_config
from pipeline.errors import ConfigError
from pipeline.training.spec import job_spec
from tests.samples import write


def spec_of(tmp_path, drop):
    rows = {"x": np.arange(8.0), "key": range(8), "w": 1.0, "span": pd.Timedelta(days=1), "label": [0, 1] * 4}
    data = write(pd.DataFrame(rows), tmp_path / "a.parquet")
    return job_spec(
        load_config([f"data.train={data}", "data.id=key", "data.weight=w", f"preprocess.drop={drop}"]), False
    )


@pytest.mark.parametrize(
    ("drop", "words"), [("Label", "data.label"), ("key", "data.id"), ("w", "data.weight"), ("x", "every column")]
)
def test_it_names_only_features_and_not_all_of_them(tmp_path, drop, words):
    with pytest.raises(ConfigError, match=rf"preprocess\.drop names .*{words}"):
        spec_of(tmp_path, drop)


def test_a_dropped_column_of_an_unusable_type_raises_no_warning(tmp_path, caplog):
    assert [spec.name for spec in spec_of(tmp_path, "span").roles.inputs] == ["x"]
    assert "left out" not in caplog.text
