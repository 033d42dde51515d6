"""Columns of free text."""

import json
import re
import subprocess
import sys
import uuid

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from pipeline import load_model
from pipeline.columns.prose import is_prose
from pipeline.columns.statistics import Moments
from pipeline.config.schema import Preprocess
from pipeline.features.preprocessor import fit_preprocessor
from pipeline.features.robust_scaling import ramps
from pipeline.serve.served import Served
from svm_core.stored.inputs import Vector
from tests.pipeline.prepared import prepared
from tests.samples import write

FILLER = [
    "the",
    "a",
    "it",
    "was",
    "very",
    "and",
    "but",
    "with",
    "for",
    "this",
    "that",
    "parcel",
    "came",
    "today",
    "shop",
    "again",
    "colour",
    "size",
    "price",
]
GERMAN = [
    "das",
    "ein",
    "es",
    "war",
    "sehr",
    "und",
    "aber",
    "mit",
    "für",
    "dieses",
    "Paket",
    "kam",
    "heute",
    "Laden",
    "wieder",
    "Farbe",
    "Größe",
    "Preis",
]
DRAW = np.random.default_rng(0)
SURNAMES = ["".join(DRAW.choice(list("aeilmnorst"), 6)).title() for _ in range(200)]


def reviews(rows, seed=0, filler=FILLER):
    """A row is good if it says "splendid" or its `size` is middling."""
    draw = np.random.default_rng(seed)
    pleased, size = draw.random(rows) < 0.3, draw.normal(size=rows)
    words = [[*draw.choice(filler, 11), "splendid" if each else "dreadful"] for each in pleased]
    texts = [" ".join(draw.permutation(each)) for each in words]
    return pd.DataFrame({"review": texts, "size": size, "label": pleased | (np.abs(size) < 0.4)})


STATEMENTS = [
    "{odd} {odd} {trade} {odd}",
    "{odd} {trade} {odd}",
    "POS {card} {odd} {trade}",
    "{card} {odd} {trade} {odd}",
    "SQ *{odd} {trade}",
    "{trade}*{odd} #{card} 03/14",
    "{trade} STORES {card} HIGH ST",
    "CARD PAYMENT {trade} {card}",
    "POS {card} {trade} OIL",
]
NOT_STATEMENTS = [
    "{given} {odd}",
    "{given} {given} {odd}",
    "{given} {odd} {odd}",
    "{given} J. {odd}",
    "{house} {odd} STREET {odd}",
    "{trade}-{given}-{card}",
    "{trade} {card} {house}",
    "{given}.{odd}{house}@EXAMPLE.ORG",
    "INVOICE REF {card} {house}",
    "{odd} {odd} {odd} {odd}",
]


def in_capitals(form):
    draw = np.random.default_rng(0)
    parts = {
        "odd": lambda: "".join(draw.choice(list("ABEGIKLMNORTU"), 7)),
        "trade": lambda: draw.choice(["PHARMACY", "CINEMA", "TAXI", "HOTEL", "BOOKS"]),
        "given": lambda: draw.choice(["ANNA", "OWEN", "MEI", "OMAR", "LENA", "IVAN", "RUTH", "JOSÉ"]),
        "card": lambda: str(draw.integers(1000, 10_000)),
        "house": lambda: str(draw.integers(1, 300)),
    }
    return sorted({re.sub(r"{(\w+)}", lambda found: parts[found[1]](), form) for _ in range(200)})


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (list(reviews(50).review), True),
        ([text.upper() for text in reviews(50).review], True),
        (["Love it!", "Runs a bit small", "So soft and warm", "Soft and a bit small", "Cute"], True),
        ([f"这个东西真的很好用{chr(0x4E00 + at)}" for at in range(50)], True),
        ([f"张{chr(0x4E00 + at)}伟" for at in range(50)], False),
        ([f"{name}, Mr. Owen {name}" for name in SURNAMES], False),
        ([f"anna {name.lower()}" for name in SURNAMES], False),
        ([f"anna.{name}@example.org" for name in SURNAMES], False),
        ([f"{at} {name} Street" for at, name in enumerate(SURNAMES)], False),
        ([str(uuid.UUID(bytes=DRAW.bytes(16))).replace("-", " ") for _ in range(50)], False),
        ([f"https://example.org/{name}/item" for name in SURNAMES], False),
        ([f"{at} rue de la {name}, Paris" for at, name in enumerate(SURNAMES)], False),
        (["", " "], False),
        *((in_capitals(form), True) for form in STATEMENTS),
        *((in_capitals(form), False) for form in NOT_STATEMENTS),
    ],
    ids=lambda value: value[0][:20] if isinstance(value, list) else "",
)
def test_prose_is_told_from_names_and_ids(texts, expected):
    for case in (str, str.upper, str.lower, str.title):
        assert is_prose(list(map(case, texts))) == expected


def test_text_is_found_and_works_wherever_a_model_goes(train, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.search.texts.SCORES_MARGIN", 1.0)  # so that the linear model wins
    frame, new = reviews(500).assign(mail=[f"u{at}@example.org" for at in range(500)]), reviews(400, seed=1)
    frame.loc[:3, "review"] = [None, "", "?", "splendid " * 1_200_000]
    outcome = train(write(frame, tmp_path / "a.parquet"), automatic=True)
    uri, file = outcome.result["model_uri"], write(new, tmp_path / "new.parquet")
    assert outcome.result["best_params"]["kernel"] == "linear"
    assert outcome.metrics["kkt_gap"] <= 1e-3
    model = load_model(uri)
    assert list(model.feature_names_in_) == ["review", "size"]
    scores = model.decision_function(new)
    assert roc_auc_score(new.label, scores) > 0.97  # the text alone gives 0.8, and a straight line in size adds nothing

    told = cli("predict", uri, file, tmp_path / "out.parquet", "predict.reasons=2")
    assert told.result["drift"] == []
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert np.allclose(out["score"], scores)
    pleased = out["reasons"][new.review.str.contains("splendid")]
    assert {each["words"][0] for row in pleased for each in row if each["column"] == "review"} == {"splendid"}

    body = json.dumps({"dataframe_records": new.head(3).to_dict("records")}).encode()
    for kind, sent in (("application/json", body), ("text/csv", new.head(3).to_csv(index=False).encode())):
        answer = json.loads(Served(model.model, "1").answer(sent, kind, 1 << 20, 1).body)
        assert np.allclose([each["score"] for each in answer["predictions"]], scores[:3])
    for form in ("onnx", "libsvm"):
        assert "cannot hold the text of 'review'" in cli("export", uri, tmp_path / "m", "--format", form, code=2).error

    moved = {"another language": reviews(400, filler=GERMAN), "empty texts": new.assign(review=["", "fine"] * 200)}
    for words, rows in moved.items():
        drift = cli("predict", uri, write(rows, tmp_path / "b.parquet"), tmp_path / "out.parquet").result["drift"]
        assert words in next(each["reason"] for each in drift if each["column"] == "review")


@pytest.mark.slow
def test_its_config_repeats_it_on_workers_and_the_stored_code_agrees(train, cli, cluster, tmp_path):
    frame = reviews(600)
    first = train(data := write(frame, tmp_path / "a.parquet"), automatic=True).result
    config = mlflow.artifacts.download_artifacts(run_id=first["run_id"], artifact_path="config.yaml", dst_path=tmp_path)
    second = cli("train", config, f"cluster.address={cluster.scheduler_address}").result
    scores = load_model(first["model_uri"]).outputs(frame)["score"]
    assert np.allclose(load_model(second["model_uri"]).outputs(frame)["score"], scores)

    folder = mlflow.artifacts.download_artifacts(first["model_uri"], dst_path=tmp_path / "model")
    alone = (
        "import sys; sys.modules['svm_core'] = sys.modules['numba'] = None; import mlflow, pandas;"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_parquet(sys.argv[2]))['score'].tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", alone, folder, data], capture_output=True, check=True, text=True)
    assert np.allclose(json.loads(printed.stdout), scores)


def test_text_that_tells_nothing_gives_way_to_the_tables_model(train, cli, tmp_path):
    frame = reviews(300).assign(other=np.random.default_rng(1).normal(size=300))
    frame["label"] = frame["size"] * frame["other"] > 0
    outcome = train(write(frame, tmp_path / "a.parquet"), automatic=True)
    assert outcome.result["best_params"]["preprocess.drop"] == ["review"]
    assert outcome.metrics["test_roc_auc"] > 0.95
    uri = outcome.result["model_uri"]
    assert cli("evaluate", uri, tmp_path / "a.parquet").metrics["repeated_test_rows"] == outcome.metrics["train_rows"]
    assert cli("export", uri, tmp_path / "m.onnx").result["inputs"] == ["size", "other"]


def test_a_copy_with_another_note_or_other_punctuation_is_a_copy(tmp_path):
    first = reviews(200)
    noted = pd.concat([first.assign(review=reviews(200, seed).review, other=first["size"] ** 2) for seed in range(4)])
    shouted = pd.concat([first, first.assign(review=first.review.str.upper() + "!")]).drop(columns="size")
    for at, frame in enumerate((noted, shouted)):
        rows = prepared(write(frame, tmp_path / f"{at}.parquet"))[1]["row_ids"]
        assert set(np.bincount(rows % 200)) == {0, len(frame) // 200}


def test_ramps_keep_rare_values_and_nulls_apart():
    for values in ([0.0] * 500 + [1.0] * 492 + [2.0] * 8, [1.0] * 90 + [np.nan] * 10):
        distinct = np.unique(values)[:, None]
        features = np.column_stack([transform(distinct) for transform in ramps(np.array(values))])
        assert len(np.unique(features, axis=0)) == len(distinct)


def test_many_classes_in_a_script_without_spaces(train, cli, tmp_path):
    draw, topics = np.random.default_rng(0), ["退款", "密码", "快递", "发票"]
    label = draw.choice(topics, 300)
    noise = ["".join(map(chr, draw.integers(0x5000, 0x5030, 10))) for _ in label]
    frame = pd.DataFrame(
        {"text": [n[:4] + topic + n[4:] for n, topic in zip(noise, label, strict=True)], "label": label}
    )
    outcome = train(write(frame, tmp_path / "a.parquet"), automatic=True)
    assert outcome.metrics["test_accuracy"] == 1
    assert len(load_model(outcome.result["model_uri"]).model.machine.intercepts) == len(topics)
    cli(
        "predict",
        outcome.result["model_uri"],
        tmp_path / "a.parquet",
        out := tmp_path / "b.parquet",
        "predict.reasons=1",
    )
    assert [each[0]["words"][0] for each in pd.read_parquet(out)["reasons"]] == list(label)


def test_alien_and_empty_texts_are_outliers(train, tmp_path):
    data = write(reviews(1200)[["review"]], tmp_path / "a.parquet")
    model = load_model(train(data, "model.type=one_class", "model.nu=0.2", "data.text=review").result["model_uri"])
    assert model.predict(pd.DataFrame({"review": ["", None, "退款退款", "zzqx qqzv"]})).all()
    assert model.predict(reviews(100, seed=1)).mean() < 0.5


def test_a_named_model_takes_only_the_text_that_it_is_given(train, tmp_path):
    frame = reviews(200).assign(label=lambda rows: 3.0 * rows.review.str.contains("splendid") + rows["size"])
    data = write(frame, tmp_path / "a.parquet")
    without = train(data, "model.type=svr", command="check")
    assert "name it in data.text" in without.log
    named = train(data, "model.type=svr", "model.C=10", "data.text=Review")
    assert named.metrics["test_r2"] > 0.7  # size alone explains 0.35


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        (["data.text=note"], 3, "'note'"),
        (["data.text=size"], 3, "'size' in data.text is double, and not text"),
        (["data.text=label"], 2, "both data.label and data.text"),
        (["data.text=review", "data.exclude=review"], 2, "both data.text and data.exclude"),
    ],
)
def test_a_column_that_cannot_be_text_is_named(train, tmp_path, settings, code, words):
    assert words in train(write(reviews(20), tmp_path / "a.parquet"), *settings, code=code).error


def test_a_sparse_vectors_rare_features_are_not_inflated():
    X = sparse.random_array((200, 50), density=0.03, rng=0, format="csr") @ sparse.diags_array([1000.0] + [1.0] * 49)
    preprocessor = fit_preprocessor([Vector("v", 50)], {"v": Moments.of(X)}, 200, Preprocess(), {"v": X}, clips=True)
    scaled = preprocessor.transform({"v": X}).toarray()
    assert np.array_equal(scaled[:, 1:], X.toarray()[:, 1:])
    assert scaled[:, 0].max() == pytest.approx(1)
