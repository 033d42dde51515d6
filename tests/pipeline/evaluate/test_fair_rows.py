from types import SimpleNamespace

import numpy as np

from pipeline import load_model
from pipeline.evaluate.fair_rows import knows_by_heart
from tests.samples import frame_of, write


def test_new_rows_of_float32_far_from_the_origin_are_not_known_by_heart(train, tmp_path):
    """As coordinates within a city are. Their float32 norms round by more than the distances between them."""
    draw = np.random.default_rng(0)
    X = (np.array([40.7, -74.0]) + draw.normal(size=(1200, 2)) / 50).astype(np.float32)
    frame = frame_of(X[:1000], draw.integers(2, size=1000))
    named = ("model.kernel=rbf", "model.gamma=1000", "preprocess.scale=none", "data.holdout=0")
    model = load_model(train(write(frame, tmp_path / "rows.parquet"), *named).result["model_uri"]).model

    def sample(rows):
        return SimpleNamespace(columns={each.name: rows[:, [at]] for at, each in enumerate(model.preprocessor.inputs)})

    assert model.preprocessor.transform(sample(X).columns).dtype == np.float32
    assert knows_by_heart(model, sample(X[:200]))
    assert not knows_by_heart(model, sample(X[1000:]))
