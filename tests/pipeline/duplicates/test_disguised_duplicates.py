"""Duplicates with a counter, a jitter or a few more words share a side and a fold. Rows that are only close do not."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from pipeline.cluster.engine import Threads
from pipeline.columns.roles import training_roles
from pipeline.columns.targets import Classes, Values
from pipeline.config.loading import load_config
from pipeline.data.dataset import open_dataset
from pipeline.duplicates.near_duplicates import Links
from pipeline.prepare.training_rows import training_rows
from pipeline.splitting.target_leakage import Leakage
from tests.samples import frame_of, noisy, write

BY_HEART = ("model.gamma=2", "model.C=100")
NUMBERS = [f"x{at}" for at in range(5)]


def coin_flips(rows, seed=0):
    draw = np.random.default_rng(seed)
    return frame_of(draw.normal(size=(rows, 5)), draw.integers(0, 2, rows))


def messages(rows, words=12, seed=0):
    draw = np.random.default_rng(seed)
    vocabulary = ["".join(letters) for letters in draw.choice(list("abcdefgh"), (500, 5))]
    texts = [" ".join(each) for each in draw.choice(vocabulary, (rows, words))]
    return pd.DataFrame({"text": texts, "label": draw.integers(0, 2, rows)})


def jittered(frame, size, columns=NUMBERS, seed=1):
    noise = np.random.default_rng(seed).normal(0, size, (len(frame), len(columns)))
    return frame.assign(**(frame[columns] + noise))


def numbered(*parts):
    frame = pd.concat(parts)
    return frame.assign(line=np.arange(len(frame)))


def prepare(frame, folder, *settings, **layout):
    config, dataset = load_config(settings), open_dataset(str(write(frame, folder / "a.parquet", **layout)))
    target = Values("label") if frame["label"].dtype.kind == "f" else Classes("label")
    with closing(Threads()) as engine:
        return training_rows(engine, dataset, training_roles(dataset, config.data), target, config)


def groups_of(rows):
    """Each row's group, as the folds get it."""
    examples = rows.examples
    batches = (batch for chunk in examples.roles.chunks(rows.dataset) for batch in examples.batches(chunk))
    return np.concatenate([examples.groups(batch, examples.choose(batch)[2]) for batch in batches])


def disguised(kind):
    """A table whose index names each row's original."""
    rows, texts, draw = coin_flips(400), messages(200), np.random.default_rng(2)
    twice, shops = (
        pd.concat([rows] * 2),
        rows.assign(shop=draw.choice(list("abc"), 400), x4=rows["x4"].where(rows["x0"] > 0)),
    )
    flags = rows.assign(x4=1.0 * (np.arange(400) < 2))
    vectors = pd.DataFrame({"v": list(draw.normal(size=(400, 20))), "label": rows["label"]})
    return {
        "a row number": lambda: numbered(rows, rows),
        "a row number, for a few": lambda: numbered(rows, rows[:30]),
        "a row number, for a regression": lambda: numbered(*[rows.assign(label=draw.normal(size=400))] * 2),
        "a counter of fractions": lambda: twice.assign(line=np.arange(800) / 7),
        "a counter with gaps": lambda: twice.assign(line=np.cumsum(draw.integers(1, 99, 800))),
        "a counter and a load time": lambda: numbered(rows, rows, rows).assign(at=1.7e9 + draw.random(1200) * 1e5),
        "the name of a load": lambda: twice.assign(load=np.repeat(["first", "second"], 400)),
        "a load and a row number": lambda: numbered(rows.assign(load="a"), rows[:160].assign(load="b")),
        "two load columns": lambda: pd.concat([rows.assign(load="a", run=1), rows.assign(load="b", run=2)]),
        "a random key": lambda: twice.assign(key=draw.random(800)),
        "a blanked cell": lambda: pd.concat([rows, rows.assign(x2=np.nan)]),
        "a jitter and a load": lambda: numbered(rows.assign(load="a"), jittered(rows, 1e-3).assign(load="b")),
        "many jitters": lambda: jittered(pd.concat([rows[:60]] * 25), 1e-3),
        "many edits": lambda: pd.concat(texts[:60].assign(text=texts["text"] + f" v{at}") for at in range(25)),
        "a tiny jitter": lambda: pd.concat([rows, jittered(rows, 1e-7)]),
        "a large jitter": lambda: pd.concat([rows, jittered(rows, 0.02)]),
        "a jitter of one column": lambda: pd.concat([rows, *(jittered(rows[:90], 1e-3, ["x1"], at) for at in (1, 2))]),
        "a jitter of a rare flag": lambda: pd.concat([flags, jittered(flags, 1e-4)]),
        "a jitter of a vector": lambda: pd.concat([vectors, vectors.assign(v=vectors["v"] * 1.0001)]),
        "a jitter beside a counter, a category and nulls": lambda: numbered(shops, jittered(shops, 1e-3)),
        "float32": lambda: pd.concat([rows, rows.astype(dict.fromkeys(NUMBERS, "f4"))]),
        "prefixes": lambda: pd.concat(
            [texts, *(texts.assign(text=at + texts["text"]) for at in ("Fwd: ", "RE: Re: "))]
        ),
        "a signature and a load time": lambda: pd.concat(
            [texts, texts[:60].assign(text=texts["text"] + "\n--\nKind regards, Ann. Sent from my phone")]
        ).assign(at=1.7e9 + draw.random(260) * 1e5),
    }[kind]().sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "kind",
    [
        *("a row number", "a row number, for a few", "a row number, for a regression", "a counter of fractions"),
        *("a counter with gaps", "a counter and a load time", "the name of a load", "a tiny jitter", "a large jitter"),
        *("a jitter of one column", "a jitter of a rare flag", "a jitter of a vector", "float32", "prefixes"),
        *("a jitter beside a counter, a category and nulls", "a signature and a load time"),
        *("a load and a row number", "two load columns", "a random key", "a blanked cell", "a jitter and a load"),
        *("many jitters", "many edits"),
    ],
)
def test_disguised_duplicates_share_a_group_and_other_rows_do_not(tmp_path, kind):
    frame = disguised(kind)
    rows = prepare(frame.reset_index(drop=True), tmp_path)
    groups = pd.Series(groups_of(rows), frame.index)
    assert groups.groupby(level=0).nunique().max() == 1
    assert groups.nunique() > 0.95 * frame.index.nunique()
    assert (len(rows.examples.preprocessor.inputs), rows.leakage) == (frame.shape[1] - 1, Leakage())


def test_a_jitter_of_a_twentieth_of_the_spread_is_found_in_six_columns(tmp_path):
    rows = coin_flips(500).assign(x5=np.random.default_rng(3).normal(size=500))
    frame = jittered(pd.concat([rows] * 2, ignore_index=True), 0.05, [*NUMBERS, "x5"])
    groups = groups_of(prepare(frame, tmp_path))
    assert np.mean(groups[:500] == groups[500:]) > 0.97
    assert len(set(groups)) > 450


@pytest.mark.parametrize(
    "kind",
    [
        *("a lattice", "a slow walk", "tight clusters", "a timetable", "visits", "templates"),
        *("incomes", "numbered codes", "doses", "a logarithmic grid", "shapes"),
    ],
)
def test_rows_that_are_only_close_or_alike_are_no_duplicates(tmp_path, kind):
    draw = np.random.default_rng(0)
    walk, codes = np.cumsum(draw.normal(size=(2000, 3)), axis=0), draw.integers(0, 300, 2000)
    slots = draw.choice(["pay my", "cancel the", "find a", "block this"], (2000, 5)) + draw.choice(
        [" card", " fee"], (2000, 5)
    )
    flights = coin_flips(300).iloc[codes].assign(day=np.arange(2000) // 70, delay=draw.integers(0, 9, 2000))
    people = pd.DataFrame({"age": draw.integers(20, 70, 2000), "region": draw.choice(list("abcdefghijkl"), 2000)})
    people["label"] = people["age"] > 40
    doses = coin_flips(80).iloc[np.arange(640) // 8].assign(dose=np.arange(640) % 8)
    grid = np.stack(np.meshgrid(*[np.logspace(-3, 3, 20)] * 2, [1, 2, 3]), axis=-1).reshape(-1, 3)
    shapes = draw.integers(0, 16, (40, 12))[codes % 40] + draw.normal(0, 0.35, (2000, 12)).round()
    frame = {
        "incomes": people.assign(income=draw.choice(500_000, 2000, replace=False)),
        "numbered codes": numbered(people),
        "doses": doses.assign(label=doses["x0"] + 0.06 * doses["dose"] > 0),
        "a logarithmic grid": frame_of(grid, grid[:, 0] * grid[:, 1] > 1.1),
        "shapes": frame_of(shapes, codes % 40),
        "a lattice": frame_of(walk.round(), walk[:, 0] > np.median(walk[:, 0])),
        "a slow walk": frame_of(walk, walk[:, 0] > np.median(walk[:, 0])),
        "tight clusters": jittered(coin_flips(20).iloc[codes % 20], 1e-3),
        "a timetable": flights.assign(label=flights["delay"] > 5),
        "visits": coin_flips(300).iloc[codes].assign(spent=draw.normal(50, 9, 2000).round(2)),
        "templates": pd.DataFrame({"text": [" ".join(each) for each in slots], "label": codes % 2}),
    }[kind].reset_index(drop=True)
    rule = prepare(frame, tmp_path).examples.split.duplicate_rule
    assert (len(rule.inputs), rule.near) == (frame.shape[1] - 1, None)


@pytest.mark.parametrize(("jitter", "settings"), [(0, []), (0, ["data.id=line"]), (0.01, []), (0.01, ["data.id=line"])])
def test_duplicates_beyond_the_survey_are_found_however_the_table_is_cut(tmp_path, monkeypatch, jitter, settings):
    monkeypatch.setattr("pipeline.prepare.surveying.MOST_ROWS", 2048)
    monkeypatch.setattr("pipeline.duplicates.sample.LEAST_ROWS", 2048)
    rows = coin_flips(5000)
    frame = numbered(rows, jittered(rows, jitter)).reset_index(drop=True)
    groups = groups_of(prepare(frame, tmp_path, *settings))
    assert np.mean(groups[:5000] == groups[5000:]) > 0.999
    monkeypatch.setattr("pipeline.data.chunks.MOST_BATCH_ROWS", 1024)
    assert (groups_of(prepare(frame, tmp_path, *settings, row_group_size=777)) == groups).all()


def test_rows_that_share_any_band_are_linked_into_one_cluster():
    bands = np.array([[5, 10, 20], [3, 10, 21], [9, 11, 21], [7, 12, 22]], np.uint64)
    assert Links.of(bands).cluster_of(np.array([5, 3, 9, 7, 99], np.uint64)).tolist() == [3, 3, 3, 7, 99]


@pytest.mark.parametrize("kind", ["a counter", "a jitter", "a reply"])
@pytest.mark.parametrize("test", ["files", "a window"])
def test_test_rows_that_duplicate_training_rows_do_not_fool_the_gate(train, cli, tmp_path, kind, test):
    old, new = (messages(rows, seed=rows) if kind == "a reply" else coin_flips(rows, rows) for rows in (300, 100))
    if kind == "a counter":
        frame = numbered(old, old[:200], new)
    else:
        again = jittered(old, 1e-3) if kind == "a jitter" else old.assign(text="Re: " + old["text"])
        frame = pd.concat([old, again[:200], new])
    job = ("data.text=text", "model.kernel=linear") if kind == "a reply" else BY_HEART
    later = write(frame[300:], tmp_path / "later.parquet")
    if test == "files":
        outcome = train(write(frame[:300], tmp_path / "a.parquet"), f"data.test={later}", *job, code=5)
        assert cli("evaluate", outcome.result["model_uri"], later).metrics["repeated_test_rows"] == 200
    else:
        path = write(frame.assign(at=pd.to_datetime(["2025-01-01", "2025-01-09"]).repeat(300)), tmp_path / "a.parquet")
        outcome = train(path, "data.time=at", "data.test_last=1d", *job, command="check")
    assert "200 of the 300 test rows repeat a training row" in outcome.log


@pytest.mark.parametrize("settings", [[], ["data.id=line"]])
def test_a_champion_that_was_tested_on_duplicates_yields_to_its_successor(train, tmp_path, monkeypatch, settings):
    path = write(
        numbered(*[frame_of(*noisy(700, 12, noise=1))] * 2).sample(frac=1, random_state=0), tmp_path / "a.parquet"
    )
    with monkeypatch.context() as as_before:
        as_before.setattr("pipeline.prepare.training_rows.rule_for_disguised", lambda *_: None)
        leaky = train(path, "model.gamma=0.3", "model.C=100")
    mended = train(path, "model.type=lda", *settings)
    assert mended.metrics["test_roc_auc"] < leaky.metrics["test_roc_auc"] - 0.03
    assert (mended.result["promoted"], "tested on duplicates" in mended.result["promotion_reason"]) == (True, True)


def customers(visits=5):
    draw = np.random.default_rng(0)
    people = coin_flips(300).assign(who=[f"C{at}" for at in draw.permutation(300)])
    return (
        people.iloc[np.arange(300 * visits) % 300].assign(spent=draw.normal(size=300 * visits)).reset_index(drop=True)
    )


@pytest.mark.parametrize(
    ("visits", "refund", "settings", "expected"),
    [
        (8, False, [], Leakage([], "who")),
        (3, False, [], Leakage([], "who")),
        (8, True, [], Leakage(["refund"], "who")),
        (8, False, ["data.id=who"], Leakage()),
        (8, True, ["data.id=who"], Leakage(["refund"])),
        (8, True, [f"preprocess.drop=[refund, who, {', '.join(NUMBERS)}]"], Leakage()),
    ],
)
def test_the_id_of_groups_with_one_label_is_told_from_target_leakage(tmp_path, visits, refund, settings, expected):
    frame = customers(visits)
    frame = frame.assign(refund=frame["label"] * frame["x0"] ** 2) if refund else frame
    assert prepare(frame, tmp_path, *settings).leakage == expected


def test_two_visits_whose_id_is_left_out_share_a_group_and_need_no_warning(tmp_path):
    rows = prepare(customers(2), tmp_path)
    groups = groups_of(rows)
    assert (groups[:300] == groups[300:]).all()
    assert (len(set(groups)), rows.leakage) == (300, Leakage())


def test_a_measurement_with_a_rare_class_in_its_sparse_tail_is_no_id(tmp_path):
    draw = np.random.default_rng(0)
    height = np.append(draw.integers(0, 300, 3800), np.arange(1000, 1200))
    frame = coin_flips(4000).assign(height=height, label=(height >= 1000) * draw.integers(0, 2, 4000))
    assert prepare(frame, tmp_path).leakage == Leakage()


def test_one_warning_advises_the_id(train, tmp_path):
    log = train(write(customers(), tmp_path / "a.parquet"), command="check").log
    assert (log.count("data.id=who"), "data.exclude" in log) == (1, False)
