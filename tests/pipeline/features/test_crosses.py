"""Two columns that act as one category."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from pipeline import load_model
from pipeline.columns.sampling import RowSample
from pipeline.config.schema import Preprocess
from pipeline.evaluate.partial_dependence import partial_dependence
from pipeline.features.transforms import training_features
from pipeline.serve.served import Served
from svm_core.stored.frames import columns_of
from tests.pipeline.export.made_up import FIXTURES, fixture
from tests.pipeline.searched import initial_features
from tests.samples import write

SHOPS = np.array([f"shop {at}" for at in range(12)])


def sales(rows, seed=0, rough=1.0):
    """Each shop has its own luck on each of 15 days, which neither column shows by itself."""
    draw, luck = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(12, 15))
    luck -= luck.mean(axis=0) + luck.mean(axis=1, keepdims=True)
    shop, day, price = draw.integers(12, size=rows), draw.integers(15, size=rows), draw.normal(size=rows)
    label = rough * luck[shop, day] + 0.5 * price + draw.normal(0, 0.3, rows)
    return pd.DataFrame({"shop": SHOPS[shop], "day": day, "price": price, "label": label})


def drafted(frame, folder, *settings):
    return initial_features(frame, folder, "model.type=svr", *settings)


def crosses_in(features):
    return [feature for feature in features.features if feature.is_cross]


def test_the_default_model_finds_it_and_keeps_both_columns(train, tmp_path):
    outcome = train(write(sales(1200), tmp_path / "a.parquet"), "model.type=svr", "data.holdout=0", automatic=True)
    uri, new = outcome.result["model_uri"], sales(1000, seed=1)
    assert "it reads 'day' with 'shop' as one category" in outcome.result["choice_reason"]
    assert "preprocess.drop" not in outcome.result["best_params"]
    assert any(transform.cross for transform in load_model(uri).model.preprocessor.transforms["day"])
    assert r2_score(new.label, mlflow.pyfunc.load_model(uri).predict(new)["prediction"]) > 0.85  # noise leaves 0.92


def test_noise_and_effects_that_add_up_make_no_pair(tmp_path):
    frame = sales(3000, rough=0)
    frame["label"] += np.sin(frame.day**2) + frame.shop.str.len()
    assert not crosses_in(drafted(frame, tmp_path)[0])


@pytest.mark.parametrize("lasting", [False, True])
def test_in_time_only_a_pair_that_lasts_is_kept(lasting, tmp_path):
    periods = [sales(2000, seed) for seed in range(3)]
    for at, frame in enumerate(periods):
        frame["day"] = (frame.day + (0 if lasting else at)) % 15  # so that each period has its own luck
        frame["label"] += 3 * frame.shop.str.len() + frame.day
        frame["at"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(10 * at + np.linspace(0, 9, len(frame)), "D")
    features, _ = drafted(pd.concat(periods), tmp_path, "data.time=at", "data.test_last=10d")
    assert bool(crosses_in(features)) == lasting


def test_a_pattern_in_rows_of_no_weight_is_no_pair(tmp_path):
    frame = pd.concat([sales(3000).assign(w=0.0), sales(3000, seed=1, rough=0).assign(w=1.0)])
    assert not crosses_in(drafted(frame, tmp_path, "data.weight=w")[0])


def test_a_cell_without_rows_has_what_its_columns_say(tmp_path):
    frame = sales(4000).query("not (shop == 'shop 10' and day == 3)").copy()
    frame["label"] += 10 * (frame.shop == "shop 10")
    features, sample = drafted(frame, tmp_path)
    target, is_high = sample.labelled.targets[:, 0], sample.truth > 5
    (pair,), shop = crosses_in(features), next(spec for spec in features.inputs if spec.name == "shop")
    means = pair.source(np.full((12, 1), 3.0), np.arange(12.0)[:, None])
    assert shop.categories[means.argmax()] == "shop 10"
    assert means.max() - np.median(means) > 0.8 * (target[is_high].mean() - target[~is_high].mean())


def test_no_row_sees_its_own_target_and_a_dropped_column_takes_the_pair_along(tmp_path):
    frame = sales(3000)
    features, sample = drafted(frame, tmp_path)
    (pair,), preprocessor = crosses_in(features), features.preprocessor(Preprocess())
    feature = next(at for at, each in enumerate(features.features) if each is pair)
    seen, unseen = preprocessor.encode(sample.columns), training_features(preprocessor, sample.columns, sample.groups)
    cells = pd.DataFrame({"seen": seen[:, feature], "unseen": unseen[:, feature], "truth": sample.truth})
    within = cells - cells.groupby([sample.columns["shop"].codes, sample.columns["day"][:, 0]]).transform("mean")
    assert np.allclose(within.seen, 0)
    assert within.unseen.corr(within.truth) < -0.1  # a high target is missing from its own mean
    for name in ("shop", "day"):
        without = features.preprocessor(Preprocess(drop=[name]))
        assert not any(transform.cross for transforms in without.transforms.values() for transform in transforms)
        assert without.encode(sample.columns).shape == (3000, without.width)


def test_the_command_gives_reasons_and_no_rows_give_none(cli, tmp_path):
    folder = FIXTURES["pairs"]
    cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=2")
    assert set(pd.read_parquet(tmp_path / "out.parquet")["reasons"].map(len)) == {2}
    body = b'{"dataframe_records": [], "params": {"reasons": 2}}'
    answer = Served(fixture("pairs")[0], "1").answer(body, "application/json", 1 << 20, 1)
    assert json.loads(answer.body)["predictions"] == []


def test_an_effect_is_that_of_changing_the_raw_column():
    model, frame = fixture("pairs")
    sample = RowSample(len(frame), np.arange(len(frame)), columns_of(frame, model.preprocessor.inputs))
    for effect in partial_dependence(
        model, sample, [{"column": name, "importance": 1} for name in ("shop", "day")], 1
    ).columns:
        means = [model.predict(frame.assign(**{effect.column: value}))["prediction"].mean() for value in effect.values]
        np.testing.assert_allclose(effect.scores[0], means, atol=1e-9)
