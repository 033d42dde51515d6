"""Tuning and sparse text, beside scikit-learn; and the cost of reasons."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import cases
from benchmarks.measuring import header, row, run_job
from pipeline import load_model
from pipeline.evaluate.attributions import permutations
from pipeline.evaluate.attributions.explainer import Explainer
from svm_core.stored.frames import columns_of

GRID, FOLDS = {"C": [1, 8, 64], "gamma": [0.03125, 0.125, 0.5]}, 3
EXPLAINED = {
    "give_me_some_credit": [],
    "adult": [],
    "clothing_reviews": [],
    "house_sales": ["model.type=svr"],
    "letter": [],
}
EXPLAINED_TRAINING_ROWS, EXPLAINED_ROWS, COMPARED_ROWS = 12_000, 200, 20


def tuning(options: Namespace) -> None:
    train, test = (options.data / "cod_rna" / f"{part}.parquet" for part in ("train", "test"))
    header("search", "seconds", "best", "test accuracy")
    with tempfile.TemporaryDirectory() as home:
        run_job(Path(home), "demo")
        job = run_job(
            Path(home), "tune", f"data.train={train}", f"data.test={test}", f"tune.grid={GRID}", f"tune.folds={FOLDS}"
        )
    row(
        "svm-pipeline tune, the whole command",
        job.seconds,
        job.result["best_params"],
        f"{job.result['metrics']['test_accuracy']:.4f}",
    )
    grid, folds = (
        {f"svc__{key}": values for key, values in GRID.items()},
        StratifiedKFold(FOLDS, shuffle=True, random_state=0),
    )
    began = time.perf_counter()
    search = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), grid, cv=folds, n_jobs=2).fit(*cases.read(train))
    seconds = time.perf_counter() - began
    row("GridSearchCV(SVC(), n_jobs=2)", seconds, search.best_params_, f"{search.score(*cases.read(test)):.4f}")
    print(f"\nratio: {seconds / job.seconds:.1f}x")


def sparse(options: Namespace) -> None:
    source = options.data / "libsvm" / "news20.gz"
    X, y = load_svmlight_file(str(source))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    held = np.random.default_rng(0).random(len(y)) < 0.2
    header("kernel", "our fit s", "SVC fit s", "ratio", "our accuracy", "its accuracy", "peak MiB")
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, "convert", source, home / "all.parquet")
        for name, rows in (("train", ~held), ("test", held)):
            pq.write_table(pq.read_table(home / "all.parquet").filter(rows), home / f"{name}.parquet")
        for settings in ({"kernel": "linear", "C": 0.1}, {"kernel": "rbf", "C": 10, "gamma": 0.001}):
            command = [
                "train",
                f"data.train={home}/train.parquet",
                f"data.test={home}/test.parquet",
                "preprocess.scale=none",
                "force=true",
            ]
            job = [
                run_job(home, *command, *(f"model.{key}={value}" for key, value in settings.items())) for _ in range(2)
            ][-1]
            began = time.perf_counter()
            peer = svm.SVC(**settings).fit(X[~held], y[~held])
            seconds, metrics = time.perf_counter() - began, job.result["metrics"]
            accuracies = (f"{value:.4f}" for value in (metrics["test_accuracy"], peer.score(X[held], y[held])))
            row(
                settings["kernel"],
                metrics["fit_seconds"],
                seconds,
                seconds / metrics["fit_seconds"],
                *accuracies,
                job.driver_mib,
            )


def reasons(options: Namespace) -> None:
    """The default model's CPU time for a row's attributions, and an estimate's distance from 16 times its draws.

    Errors are shares of the row's largest attribution.
    """
    names = ("table", "columns", "support vectors", "method", "µs a score", "µs with reasons")
    header(*names, "mean error", "largest error", "largest with the wrong sign")
    for name in options.only or EXPLAINED:
        train, test = (pq.read_table(options.data / name / f"{part}.parquet").to_pandas() for part in ("train", "test"))
        with tempfile.TemporaryDirectory() as temporary:
            home = Path(temporary)
            train.sample(min(len(train), EXPLAINED_TRAINING_ROWS), random_state=0).to_parquet(
                home / "a.parquet", index=False
            )
            job = run_job(home, "train", f"data.train={home}/a.parquet", *EXPLAINED.get(name, []))
            model = load_model(job.result["model_uri"], f"sqlite:///{home}/mlflow.db").model
        explainer, preprocessor = Explainer(model), model.preprocessor
        few, columns = (columns_of(test[:rows], preprocessor.inputs) for rows in (COMPARED_ROWS, EXPLAINED_ROWS))
        compared, X = (few, X_few := preprocessor.transform(few), model.score(X_few)), preprocessor.transform(columns)
        found, errors = explainer.attributions(*compared).values, [""] * 3
        began = time.process_time()
        scores = model.score(X)
        scored = time.process_time()
        explainer.attributions(columns, X, scores)
        times = (round((end - began) / EXPLAINED_ROWS * 1e6) for end in (scored, time.process_time()))
        if not explainer.is_exact:
            with patch.object(permutations, "DRAWS", 16 * permutations.DRAWS):
                better = Explainer(model).attributions(*compared).values
            error, size = np.abs([found - better, better]) / np.abs(better).max(axis=1, keepdims=True)
            errors = [f"{each:.1%}" for each in (error.mean(), error.max(), size[found * better < 0].max(initial=0))]
        vectors = job.result["metrics"].get("n_support", "")
        row(name, len(preprocessor.inputs), vectors, "exact" if explainer.is_exact else "estimate", *times, *errors)
