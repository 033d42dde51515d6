"""Seeded data for the tests, and the public data sets where they are present."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("SVM_PIPELINE_SHARED", ROOT.parent / "shared"))


def shared(name):
    if not (path := SHARED / name).exists():
        pytest.skip(f"{name} is not in {SHARED}")
    return path


def public(name, part="train"):
    frame = pd.read_parquet(shared(f"data/{name}/{part}.parquet"))
    return frame.drop(columns="label").to_numpy(float), frame["label"].to_numpy()


def noisy(rows, features=5, classes=2, seed=0, noise=0.5):
    """Classes with curved borders that overlap."""
    draw = np.random.default_rng(seed)
    X = draw.normal(size=(rows, features))
    score = X[:, 0] + np.sin(2 * X[:, 1]) + noise * draw.normal(size=rows)
    return X, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def rare(rows, seed=0, share=0.04):
    """Few positives, shifted along x0 and less so along x1, among negatives that outnumber them nearly everywhere."""
    draw = np.random.default_rng(seed)
    y = (draw.random(rows) < share).astype(int)
    return draw.normal(size=(rows, 3)) + y[:, None] * [1.5, 0.7, 0], y


def spirals(rows=400):
    turn, y = np.linspace(0.5, 4 * np.pi, rows), np.arange(rows) % 2
    return np.column_stack([turn * np.cos(turn + np.pi * y), turn * np.sin(turn + np.pi * y)]), y


def frame_of(X, y):
    return pd.DataFrame(X, columns=[f"x{at}" for at in range(X.shape[1])]).assign(label=y)


def messy(rows=600, seed=0):
    """A table as people have it: an id, strings, a category, nulls, integers, a boolean, a timestamp."""
    draw = np.random.default_rng(seed)
    size, colour = draw.normal(50, 10, rows), draw.choice(["red", "green", "blue"], rows)
    label = np.where(size + 8 * (colour == "red") + draw.normal(0, 3, rows) > 53, ">50K", "<=50K")
    return pd.DataFrame(
        {
            "key": [f"k{seed}-{at}" for at in range(rows)],
            "size": np.where(draw.random(rows) < 0.05, np.nan, size),
            "colour": pd.Series(colour).mask(draw.random(rows) < 0.05),
            "shape": pd.Categorical(draw.choice(["round", "flat"], rows)),
            "count": pd.array(draw.integers(0, 9, rows), "Int64").copy(),
            "flag": draw.random(rows) < 0.5,
            "seen": pd.date_range("2025-01-01", periods=rows, freq="h"),
            "label": label,
        }
    )


def write(table, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(table) if isinstance(table, dict) else table
    table.to_parquet(path, **options) if isinstance(table, pd.DataFrame) else pq.write_table(table, path, **options)
    return path


def payments_table(rows=6000, seed=0):
    """A hundred days of payments, 4% of them fraud: larger ones, from younger accounts."""
    X, y = rare(rows, seed)
    return pd.DataFrame(
        {
            "payment_id": [f"p{seed}-{at}" for at in range(rows)],
            "paid_at": pd.date_range("2025-01-01", "2025-04-10", periods=rows).floor("s"),
            "amount": (60 + 12 * (X[:, 0] + y)).round(2),
            "account_days": (500 - 100 * X[:, 1]).round(),
            "channel": np.where(X[:, 2] > 0, "web", "shop"),
            "outcome": np.where(y, "fraud", "ok"),
        }
    )


def curved(rows, features=5, seed=0, noise=0.3):
    """A smooth target with noise."""
    draw = np.random.default_rng(seed)
    X = draw.normal(size=(rows, features))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise * draw.normal(size=rows)


def blocks(page, language):
    """A page's examples."""
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def payments(rows, seed):
    X, y = rare(rows, seed)
    return frame_of(X, np.where(y, "fraud", "ok"))


def accounts(rows, seed):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": draw.lognormal(3, 1.5, rows),
            "change": draw.standard_t(2, rows),
            "refund": draw.lognormal(2, 1, rows) * (draw.random(rows) < 0.08),
            "celsius": draw.normal(15, 8, rows).round(1).astype("float32"),
            "plan": pd.Series(draw.choice(["basic", "pro", "team"], rows, p=[0.6, 0.3, 0.1])),
            "city": [f"c{each}" for each in draw.zipf(1.5, rows)],
            "trace": list(draw.normal(size=(rows, 3))),
        }
    )
    risk = np.log(frame["amount"]) + 2 * (frame["plan"] == "team") + draw.normal(0, 0.3, rows)
    return frame.assign(label=risk > 5, celsius=frame["celsius"].mask(draw.random(rows) < 0.02))


def keyed(rows, **columns):
    return frame_of(*noisy(rows)).assign(key=np.arange(rows), **columns)


def islands(rows, groups=4, classes=2, seed=0):
    """A noisy checkerboard in two numbers, on each of several groups that indicators keep far apart."""
    draw = np.random.default_rng(seed)
    numbers, group = draw.random((rows, 2)), draw.integers(groups, size=rows)
    labels = (np.floor(3 * numbers).sum(axis=1).astype(int) + group + (draw.random(rows) < 0.05)) % classes
    return np.column_stack([numbers, np.eye(groups)[group]]), labels
