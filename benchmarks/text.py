"""Text: the job beside TF-IDF with LinearSVC, the hashing beside HashingVectorizer, many documents, and long ones."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from benchmarks.measuring import header, row, run_job, timed
from svm_core.stored.words import term_counts

TEXTS = {"banking77": ["text"], "clothing_reviews": ["Title", "Review Text"]}
HASHED_TEXTS = 5000
VOCABULARY, WORDS, FILE_ROWS = 50_000, 12, 100_000
LONG_WORDS = 1000


def text(options: Namespace) -> None:
    header("table", "metric", "TF-IDF, LinearSVC", "`train`", "command s", "our hashing s", "HashingVectorizer s")
    for name in options.only or TEXTS:
        files = [options.data / name / f"{part}.parquet" for part in ("train", "test")]
        train, test = map(pd.read_parquet, files)
        known, new = (each[TEXTS[name]].fillna("").agg(" ".join, axis=1).tolist() for each in (train, test))
        words = TfidfVectorizer(sublinear_tf=True).fit(known)
        peer = LinearSVC().fit(words.transform(known), train["label"])
        if len(peer.classes_) == 2:
            metric, theirs = "roc_auc", roc_auc_score(test["label"], peer.decision_function(words.transform(new)))
        else:
            metric, theirs = "accuracy", peer.score(words.transform(new), test["label"])
        with tempfile.TemporaryDirectory() as home:
            job = run_job(Path(home), "train", f"data.train={files[0]}", f"data.test={files[1]}")
        ours = job.result["metrics"][f"test_{metric}"]
        row(name, metric, f"{theirs:.4f}", f"{ours:.4f}", job.seconds, *_hashing_seconds(known[:HASHED_TEXTS]))


def _hashing_seconds(texts: list[str]) -> tuple[float, float]:
    peers = [HashingVectorizer(ngram_range=(1, 2)), HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5))]
    return timed(lambda: term_counts(texts), 1)[1], timed(lambda: [each.transform(texts) for each in peers], 1)[1]


def documents(options: Namespace) -> None:
    header("documents", "command s", "search s", "fit s", "driver MiB", "worker MiB", "ROC AUC")
    for count in map(int, options.only or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as home:
            (folder := Path(home, "rows")).mkdir()
            for part in range(-(-count // FILE_ROWS)):
                _generated(min(count, FILE_ROWS), part).to_parquet(folder / f"{part}.parquet", row_group_size=20_000)
            job = run_job(Path(home), "train", f"data.train={folder}", "cluster.workers=2")
        found = job.result["metrics"]
        times = (job.seconds, found["search_seconds"], found["fit_seconds"])
        row(f"{count:,}", *times, job.driver_mib, job.worker_mib, found["test_roc_auc"])


def long_texts(options: Namespace) -> None:
    header("documents", "command s", "search s", "fit s", "MiB", "ROC AUC")
    for count in map(int, options.only or (600, 6000)):
        with tempfile.TemporaryDirectory() as home:
            _generated(count, 0, LONG_WORDS).to_parquet(file := Path(home, "rows.parquet"))
            job = run_job(Path(home), "train", f"data.train={file}", also_accept=5)  # a few may show no skill
        found = job.result["metrics"]
        times = (job.seconds, found["search_seconds"], found["fit_seconds"])
        row(f"{count:,}", *times, job.driver_mib, found["test_roc_auc"])


def _generated(rows: int, seed: int, length: int = WORDS) -> pd.DataFrame:
    """Made-up words by Zipf's law, each of which leans to one class."""
    language, draw = np.random.default_rng(0), np.random.default_rng(seed + 1)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(["".join(language.choice(letters, size)) for size in language.integers(2, 8, VOCABULARY)], object)
    leaning, shares = language.normal(size=VOCABULARY), 1 / np.arange(10, VOCABULARY + 10)
    drawn = draw.choice(VOCABULARY, (rows, length), p=shares / shares.sum())
    scores = leaning[drawn].sum(axis=1) + draw.normal(size=rows)
    label = scores > (length - WORDS) * np.average(leaning, weights=shares)  # so that length does not tip the classes
    return pd.DataFrame({"text": list(map(" ".join, words[drawn])), "label": label})
