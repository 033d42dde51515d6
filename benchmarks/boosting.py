"""The rivals of the default model: gradient boosting at its defaults, on a table's raw columns."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score

MOST_CATEGORIES = 255  # that HistGradientBoosting takes in a column
DATE_PARTS = ("year", "month", "day", "dayofweek", "hour")


class Rival(NamedTuple):
    score: float
    fit_seconds: float  # of CPU time, over all threads
    predict_seconds: float
    log_loss: float | None = None  # of a classifier


def hist_gradient_boosting(train: pa.Table, test: pa.Table, metric: str) -> Rival:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if metric == "r2" else HistGradientBoostingClassifier
    return _run(kind(random_state=0), train, test, metric, _commonest)


def lightgbm(train: pa.Table, test: pa.Table, metric: str) -> Rival:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if metric == "r2" else LGBMClassifier
    return _run(kind(random_state=0, verbose=-1), train, test, metric, _commonest)


def catboost(train: pa.Table, test: pa.Table, metric: str) -> Rival:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if metric == "r2" else CatBoostClassifier
    strings = [field.name for field in train.drop_columns("label").schema if _is_string(field.type)]
    model = kind(random_seed=0, verbose=False, allow_writing_files=False, cat_features=strings)
    return _run(model, train, test, metric, lambda values, _: values.fillna(""))


def _run(model: Any, train: pa.Table, test: pa.Table, metric: str, strings: Callable[[Any, Any], Any]) -> Rival:
    X, truth, began = _features(train, train, strings), test["label"].to_numpy(), time.process_time()
    model.fit(X, train["label"].to_numpy())
    fitted = time.process_time()
    X = _features(test, train, strings)
    answers = model.predict_proba(X)[:, 1] if metric == "roc_auc" else np.ravel(model.predict(X))
    seconds = fitted - began, time.process_time() - fitted
    if metric == "r2":
        return Rival(float(r2_score(truth, answers)), *seconds)
    score = (
        roc_auc_score(truth == model.classes_[1], answers) if metric == "roc_auc" else accuracy_score(truth, answers)
    )
    return Rival(float(score), *seconds, float(log_loss(truth, model.predict_proba(X), labels=model.classes_)))


def _features(table: pa.Table, train: pa.Table, strings: Callable[[Any, Any], Any]) -> pd.DataFrame:
    """Lists are spread out, and a date becomes a number and its parts."""
    blocks = []
    for name in train.drop_columns("label").column_names:
        column = table[name].combine_chunks()
        if pa.types.is_nested(column.type):
            blocks.append(pd.DataFrame(column.flatten().to_numpy().reshape(len(table), -1)).add_prefix(f"{name}_"))
        elif _is_string(column.type):
            blocks.append(pd.DataFrame({name: strings(column.to_pandas(), train[name].to_pandas())}))
        elif pa.types.is_temporal(column.type):
            times = column.cast(pa.timestamp("s"), safe=False).to_pandas()
            parts = {f"{name}_{part}": getattr(times.dt, part) for part in DATE_PARTS}
            blocks.append(pd.DataFrame({name: times.astype("int64")} | parts))
        else:
            blocks.append(pd.DataFrame({name: column.to_pandas().astype(float)}))
    return pd.concat(blocks, axis=1)


def _commonest(values: Any, training: Any) -> Any:
    """The categories that are commonest in training. Other strings are null."""
    known = sorted(training.value_counts().index[:MOST_CATEGORIES])
    return pd.Categorical(values.where(values.isin(known)), known)


def _is_string(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))
