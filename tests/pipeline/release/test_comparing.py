"""A challenger against a champion, through the command."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import load_model
from tests.pipeline.prepared import training_rows
from tests.releases import unpack_registry
from tests.samples import curved, frame_of, noisy, rare, write

BY_HEART = ("model.kernel=rbf", "model.gamma=1", "model.C=100")


@pytest.mark.parametrize("change", ["a new column", "an excluded column", "a corrected column", "another seed, by id"])
def test_models_are_compared_on_rows_that_neither_trained_on(train, tmp_path, change):
    X, y = noisy(1500, 8, noise=0.3)
    frame = frame_of(X, y).assign(key=np.arange(1500))
    role = "data.id=key" if "id" in change else "data.exclude=key"
    first = train(write(frame, tmp_path / "a.parquet"), role, *BY_HEART)
    frame, setting = {
        "a new column": (frame.assign(z=np.sin(2 * X[:, 1])), "seed=0"),
        "an excluded column": (frame, "data.exclude=key,x7"),
        "a corrected column": (frame.assign(x7=X[:, 7] + 1e-3), "seed=0"),
        "another seed, by id": (frame.assign(x6=X[:, 6] + 1e-3, x7=X[:, 7] + 1e-3), "seed=1"),
    }[change]
    second = train(write(frame, tmp_path / "b.parquet"), role, setting, *BY_HEART)

    seen = training_rows(tmp_path / "a.parquet", role) | training_rows(tmp_path / "b.parquet", role, setting)
    fair = frame.drop(index=list(seen))
    comparison = second.result["comparison"]
    assert comparison["rows"] == len(fair) < second.metrics["test_rows"] / 3
    for side, outcome in (("first", first), ("second", second)):
        scores = load_model(outcome.result["model_uri"]).decision_function(fair)
        assert comparison["metrics"]["roc_auc"][side] == pytest.approx(metrics.roc_auc_score(fair["label"], scores))
    found = comparison["metrics"]["roc_auc"]
    assert found["low"] <= found["difference"] == found["second"] - found["first"] <= found["high"]


def test_returning_customers_stay_in_the_comparison(train, tmp_path):
    frame = frame_of(*noisy(1200)).assign(
        who=np.arange(1200) % 50, at=pd.date_range("2025-01-01", periods=1200, freq="h")
    )
    job = ("model.type=lda", "data.id=who", "data.time=at", "data.test_last=1w")
    train(write(frame[:1000], tmp_path / "a.parquet"), *job)
    assert train(write(frame, tmp_path / "a.parquet"), *job).result["comparison"]["rows"] == 7 * 24


@pytest.mark.parametrize(("wander", "promoted"), [(0.6, True), (0, False)])
def test_a_champion_from_a_holdout_does_not_win_on_its_neighbours_in_time(train, tmp_path, wander, promoted):
    """Where time does not matter, its lead is real."""
    draw, day = np.random.default_rng(0), np.arange(800) // 8
    a, b = draw.normal(size=(2, 800))
    label = 2 * a + b + wander * draw.normal(size=100)[day // 5] + draw.normal(0, 0.2, 800)
    at = pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D")
    path = write(pd.DataFrame({"at": at, "a": a, "b": b, "label": label}), tmp_path / "a.parquet")
    job = (path, "model.type=svr", "model.kernel=linear")
    in_time = ("data.time=at", "data.test_last=20d")
    train(*job)
    found = train(*job, *in_time, "data.exclude=b").result
    assert found["comparison"]["metrics"]["r2"]["difference"] < 0
    assert (found["promoted"], "test period" in found["promotion_reason"]) == (promoted, promoted)
    if promoted:  # a champion that was tested in time is compared on the rows after its own
        worse = train(*job, "data.time=at", "data.test_last=40d", "data.exclude=b", "model.C=0.002").result
        assert "is worse than" in worse["promotion_reason"]


def test_a_champion_that_needs_a_lost_column_stays_unless_it_is_useless(train, cli, name, tmp_path):
    whole = write(frame_of(*noisy(1000, noise=0.1)), tmp_path / "a.parquet")
    without = write(pd.read_parquet(whole).drop(columns="x4"), tmp_path / "b.parquet")
    train(whole, "model.type=lda")
    blocked = train(without).result
    assert (blocked["promoted"], blocked["comparison"], "'x4'" in blocked["promotion_reason"]) == (False, None, True)
    cli("promote", name, train(whole, "model.type=lda", "data.features=x4").result["model_version"])
    assert train(without, "model.type=lda").result["promoted"]


def test_where_no_row_is_new_to_both_each_model_counts_by_its_own_test(train, tmp_path):
    first, second = (write(frame_of(*noisy(600, noise=0.1, seed=seed)), tmp_path / f"{seed}") for seed in (0, 1))
    train(first, f"data.test={second}", "model.type=lda")
    found = train(second, f"data.test={first}").result
    assert (found["promoted"], found["comparison"]) == (True, None)
    assert "each on its own test rows" in found["promotion_reason"]


def test_a_champion_does_not_win_on_its_training_rows_once_they_are_rounded(train, tmp_path):
    frame = frame_of(*noisy(2000, 8, noise=1.5))
    first = train(write(frame, tmp_path / "a.parquet"), "model.C=100", "model.gamma=0.3")
    found = train(write(frame.round(3), tmp_path / "a.parquet"), "model.type=lda").result
    assert found["comparison"]["metrics"]["roc_auc"]["first"] == first.metrics["test_roc_auc"]
    assert found["promoted"]


def test_classes_may_be_added_but_not_lost(train, tmp_path):
    X, y = noisy(2400, classes=6, noise=0.1)
    frame = frame_of(X, y)
    first = train(write(frame[y < 3], tmp_path / "a.parquet"), "model.type=lda")
    new = write(fresh := frame_of(*noisy(1200, classes=6, noise=0.1, seed=1)), tmp_path / "new.parquet")
    grown = train(write(frame, tmp_path / "b.parquet"), f"data.test={new}").result
    expected = metrics.balanced_accuracy_score(fresh["label"], load_model(first.result["model_uri"]).predict(fresh))
    assert grown["comparison"]["metrics"]["balanced_accuracy"]["first"] == pytest.approx(expected)
    shrunk = train(write(frame[y % 5 == 0], tmp_path / "c.parquet")).result
    assert (grown["promoted"], shrunk["promoted"], "'1', '2'" in shrunk["promotion_reason"]) == (True, False, True)


def test_a_champion_of_an_earlier_release_counts_for_no_more_than_its_own_test(cli, tmp_path):
    old = unpack_registry(tmp_path)
    own = old.client.get_run(old.client.get_model_version_by_alias("churn", "champion").run_id).data.metrics
    rows = pd.read_parquet(old.rows("churn"))
    first = write(rows[:500], tmp_path / "first")
    job = (f"data.train={first}", "data.label=churned", "mlflow.model_name=churn", old.setting)
    easy = write(rows.assign(churned=old.predictions("churn")["prediction"])[500:], tmp_path / "easy")
    found = cli("train", *job, f"data.test={easy}").result
    assert found["comparison"]["metrics"]["accuracy"]["first"] == own["test_accuracy"] < 1
    assert "may have seen these" in found["promotion_reason"]


def test_a_model_of_another_label_never_replaces_a_champion(train, tmp_path):
    X, y = noisy(500)
    path = write(frame_of(X, y).assign(easy=(X[:, 2] > 0).astype(int)), tmp_path / "a.parquet")
    train(path, "model.type=lda", "data.exclude=easy")
    other = train(path, "model.type=lda", "data.label=easy", "data.exclude=label").result
    assert (other["promoted"], other["comparison"], other["drift"]) == (False, None, [])
    assert "another label" in other["promotion_reason"]


def test_a_model_that_ranks_better_and_finds_nothing_stays_a_challenger(train, tmp_path):
    path = write(frame_of(*rare(20_000, share=0.1)), tmp_path / "a.parquet")
    train(path, "model.type=lda", "data.features=x0", "threshold.maximize=f1")
    timid = train(path, "model.type=lda", "threshold.value=1")
    against = timid.result["comparison"]["metrics"]
    assert against["roc_auc"]["difference"] > 0 > against["f1"]["high"]
    assert (timid.result["promoted"], "clearly worse" in timid.result["promotion_reason"]) == (False, True)
    assert train(path, "model.type=lda", "threshold.value=1", "promotion.metric=precision").result["promoted"]


def test_the_positive_class_is_the_rare_word_and_then_the_champions(train, tmp_path):
    def positive(share, *settings):
        X, y = rare(1500, share=share)
        path = write(frame_of(X, np.where(y, "fraud", "ok")), tmp_path / "a.parquet")
        return train(path, "model.type=lda", *settings).result["positive"]

    assert positive(0.4, f"mlflow.model_name={tmp_path.name}") == "ok"
    assert [positive(0.2), positive(0.6), positive(0.2, "data.positive=ok")] == ["fraud", "fraud", "ok"]


@pytest.mark.parametrize("kind", ["lda", "svr"])
def test_drift_names_the_label_its_odd_days_and_the_champions_performance(train, tmp_path, kind):
    X, y = rare(6000, share=0.15) if kind == "lda" else curved(3000)
    frame = frame_of(X, y + 0).assign(
        at=pd.date_range("2025-03-01", "2025-03-30 23:00", periods=len(y), tz="Asia/Tokyo")
    )
    job = (f"model.type={kind}", "data.time=at", "data.test_last=6d")
    assert train(write(frame[frame["at"].dt.day < 25], tmp_path / "a.parquet"), *job).result["drift"] == []
    assert train(write(frame[frame["at"].dt.day < 26], tmp_path / "a.parquet"), *job).result["drift"] == []
    broken = frame["at"].dt.day.isin([28, 29])
    frame.loc[broken, "label"] = 1 - y[broken] if kind == "lda" else y[broken] + 10
    drift = {
        each["column"]: each["reason"] for each in train(write(frame, tmp_path / "a.parquet"), *job).result["drift"]
    }
    assert list(drift) == ["label", "performance"]
    assert drift["label"].startswith("on 2025-03-28, 2025-03-29 ")
    assert "for the champion, in the test rows" in drift["label"]
