"""`SVC` and `SVR` beside scikit-learn-intelex and LIBSVM. Each measurement has a process of its own."""

from argparse import Namespace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks import cases
from benchmarks.measuring import geometric_mean, header, isolated, peak_bytes, row, timed
from svm_core.threads import run_each, usable_cores


class Measurement(NamedTuple):
    fit: float
    predict: float
    mib: int
    support: np.ndarray
    beta: np.ndarray


def speed_cases(options: Namespace) -> None:
    _compare(options, list(cases.SPEED))


def other_cases(options: Namespace) -> None:
    _compare(options, list(cases.OTHER))


def regression_cases(options: Namespace) -> None:
    _compare(options, list(cases.REGRESSION))


def _compare(options: Namespace, names: list[str]) -> None:
    peers = ["intelex"] if find_spec("sklearnex") else []
    if options.libsvm:
        peers.append("libsvm")
    ratios: dict[str, list[tuple[float, float]]] = {peer: [] for peer in peers}
    header("case", "solver", "fit s", "x ours", "predict s", "x ours", "peak MiB", "objective", "KKT gap", "one pass s")
    for name in options.only or names:
        if not cases.is_installed(options.data, name):
            row(name, "skipped: install Debian's dataset-fashion-mnist, or put its files in DATA/fashion")
            continue
        case = cases.load(options.data, name)
        for solver in ["ours", *peers]:
            runs = [
                isolated(_measure, options.data, name, solver, cache)
                for cache in ((200, 2000) if solver == "intelex" else (200,))
            ]
            best = min(runs, key=lambda run: run.fit)._replace(predict=min(run.predict for run in runs))
            if solver == "ours":
                ours = best
            else:
                ratios[solver].append((best.fit / ours.fit, best.predict / ours.predict))
            proof = _audit(case, best) if case.y.max() == 1 or "epsilon" in case.settings else ("", "")
            floor = one_pass(case, best.support) if solver == "ours" else ""
            row(
                name,
                solver,
                best.fit,
                best.fit / ours.fit,
                best.predict,
                best.predict / ours.predict,
                best.mib,
                *proof,
                floor,
            )
    for peer, found in ratios.items():
        for task, values in zip(("fit", "predict"), zip(*found, strict=True), strict=True):
            print(
                f"\n{task} against {peer}: geometric mean {geometric_mean(values):.1f}x, least {min(values):.1f}x",
                end="",
            )
    print()


def _measure(data: Path, name: str, solver: str, cache: int) -> Measurement:
    X, y, test, settings = cases.load(data, name)
    module = import_module({"ours": "svm_core", "libsvm": "sklearn.svm", "intelex": "sklearnex.svm"}[solver])
    kind = module.SVR if "epsilon" in settings else module.SVC
    if solver == "intelex":
        X, test = X.astype(np.float32), test.astype(np.float32)
    stride = len(y) // 3000
    kind(**settings).fit(X[::stride], y[::stride]).predict(test[:1000])
    model, fit = timed(lambda: kind(**settings, tol=1e-3, cache_size=cache).fit(X, y))
    predict = timed(lambda: model.predict(test), patience=2)[1]
    return Measurement(
        fit, predict, peak_bytes(psutil.Process()) >> 20, model.support_, np.float64(model.dual_coef_[0])
    )


def _audit(case: cases.Case, solution: Measurement) -> tuple[str, str]:
    """The dual objective and the KKT gap, in float64 NumPy that shares no code with any solver."""
    X, y, settings, support = (
        case.X,
        case.y if "epsilon" in case.settings else 2.0 * case.y - 1,
        case.settings,
        solution.support,
    )
    beta = np.zeros(len(y))
    beta[support] = solution.beta if "epsilon" in settings else y[support] * np.abs(solution.beta)
    gamma, norms, ones = settings["gamma"], np.sum(X**2, axis=1), np.ones(len(y))
    if radial := "kernel" not in settings:
        left, right = (
            np.column_stack([2 * gamma * X, -gamma * norms, -gamma * ones]),
            np.column_stack([X, ones, norms])[support],
        )
    else:
        left, right = np.column_stack([gamma * X, settings["coef0"] * ones]), np.column_stack([X, ones])[support]

    def sums(top: int) -> np.ndarray:
        total = 0.0
        for first in range(0, len(support), 512):
            tile = left[top : top + 256] @ right[first : first + 512].T
            total += (np.exp(tile, out=tile) if radial else tile ** settings["degree"]) @ beta[
                support[first : first + 512]
            ]
        return total

    with threadpool_limits(1):
        gradient = y - np.concatenate(run_each(sums, range(0, len(y), 256), usable_cores()))
    full = np.abs(beta) >= settings["C"] * (1 - 1e-7)
    if epsilon := settings.get("epsilon"):
        top = np.where(beta < 0, gradient + epsilon, np.where(full, -np.inf, gradient - epsilon)).max()
        bottom = np.where(beta > 0, gradient - epsilon, np.where(full, np.inf, gradient + epsilon)).min()
        return f"{beta @ (y + gradient) / 2 - epsilon * np.abs(beta).sum():.2f}", f"{top - bottom:.2e}"
    rises, falls = np.where(y > 0, ~full, beta < 0), np.where(y > 0, beta > 0, ~full)
    return f"{beta @ (y + gradient) / 2:.2f}", f"{gradient[rises].max() - gradient[falls].min():.2e}"


def one_pass(case: cases.Case, support: np.ndarray) -> float:
    """Every row against every support vector, in float32 on all cores: the least that any certificate costs."""
    from svm_core.kernels.sources import source_of
    from svm_core.stored.kernel import Kernel

    shape = {key: value for key, value in case.settings.items() if key not in ("C", "kernel", "epsilon")}
    gram = source_of(Kernel(case.settings.get("kernel", "rbf"), **shape), case.X, np.inf).gram(False, usable_cores())
    rows, weights = np.arange(len(case.y)), np.ones(len(support))
    gram.product(rows[:1000], support[:100].astype(np.int64), weights[:100])
    return timed(lambda: gram.product(rows, support.astype(np.int64), weights), patience=2)[1]
