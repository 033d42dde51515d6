"""Whether a newly trained model is promoted, through the command."""

import json
import shutil
from pathlib import Path

from tests.samples import curved, frame_of, noisy, payments, rare, write

LDA = "model.type=lda"


def test_a_floor_is_about_the_rare_word_and_one_on_a_larger_number_warns(train, fraud, tmp_path):
    floor = (LDA, "promotion.min_recall=0.9")
    assert "test_recall is 0.17" in train(*fraud[:2], *floor, code=5).error
    assert "min_average_precision" in train(*fraud, LDA, "promotion.min_average_precision=0.9", code=5).error
    X, y = rare(500)
    zeros = write(frame_of(X, 1 - y), tmp_path / "a.parquet")
    assert "promotion.min_recall is about the larger class, 1" in train(zeros, *floor, command="check").log
    assert "data.positive" not in train(zeros, *floor, "data.positive=0", command="check").log
    assert "data.positive" not in train(zeros, command="check").log


def test_the_champion_is_compared_at_its_threshold_about_the_current_positive_class(train, cli, fraud):
    first = train(*fraud[:2], "data.positive=ok", LDA, "threshold.value=4")
    recall = cli("evaluate", first.result["model_uri"], fraud[1].partition("=")[2], fraud[2]).metrics["recall"]
    second = train(*fraud, LDA, "promotion.metric=recall", "threshold.value=-2")
    assert recall > 0.8
    assert f"worse than version 1's {recall:.6g}" in second.result["promotion_reason"]
    assert not second.result["promoted"]


def test_a_useless_model_never_replaces_a_useful_one(train, fraud, tmp_path):
    useful = train(*fraud, LDA, "model.class_weight=balanced")
    constant = train(*fraud, LDA, "threshold.value=50")
    assert constant.metrics["test_accuracy"] > useful.metrics["test_accuracy"]
    assert "it predicts one class for every row" in constant.result["promotion_reason"]

    frame = payments(2000, 3)
    shuffled = write(frame.assign(label=frame["label"].to_numpy()[::-1]), tmp_path / "shuffled.parquet")
    on_noise = train(shuffled, fraud[2], LDA, "threshold.min_recall=0.1")
    assert "does no better than a constant" in on_noise.result["promotion_reason"]

    all_ok = write(frame.query("label == 'ok'"), tmp_path / "ok.parquet")
    unjudged = train(*fraud, LDA, "threshold.value=50", f"data.test={all_ok}")
    assert "hold one class" in unjudged.result["promotion_reason"]
    assert not any(each.result["promoted"] for each in (constant, on_noise, unjudged))


def test_a_constant_does_not_replace_a_champion_that_was_never_tested(train, fraud, tmp_path):
    train(fraud[0], LDA, "data.holdout=0")
    frame = payments(2000, 3)
    broken = write(frame.assign(label=frame["label"].to_numpy()[::-1], x0=frame["x0"] - 100), tmp_path / "a.parquet")
    assert "predicts one class" in train(broken, LDA).result["promotion_reason"]


def test_a_champion_that_wins_by_accuracy_and_fails_the_floor_yields(train, fraud):
    train(*fraud, LDA)
    rules = ("threshold.min_recall=0.8", "promotion.min_recall=0.7", "promotion.metric=accuracy")
    second = train(*fraud, LDA, *rules).result
    assert second["comparison"]["metrics"]["accuracy"]["high"] < 0
    assert (second["promoted"], "version 1's test_recall" in second["promotion_reason"]) == (True, True)


def test_an_edited_champion_is_noticed_and_replaced(train, cli, tracking, name, tmp_path):
    rows = write(frame_of(*noisy(300)), tmp_path / "rows.parquet")
    train(rows, LDA)
    location = tracking.get_model_version_download_uri(name, "1")
    path = Path(location.removeprefix("file://")) / "data" / "model" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True))
    cli("evaluate", f"models:/{name}/1", rows)
    path.write_text(path.read_text().replace('"positive": 1', '"positive": 0'))
    assert "changed after it was saved" in cli("evaluate", f"models:/{name}/1", rows, code=3).error
    second = train(rows, LDA, "seed=1")
    assert (second.result["promotion_reason"], "warning: the champion" in second.log) == ("version 1 is damaged", True)
    shutil.rmtree(tracking.get_model_version_download_uri(name, "2").removeprefix("file://"))
    assert (
        "is for classification"
        in train(write(frame_of(*curved(200)), rows.with_name("values")), "model.type=svr", code=5).error
    )
    assert not train(rows, LDA, "data.features=x3", code=5).result["promoted"]
    assert train(rows, LDA, "seed=2").result["promoted"]
