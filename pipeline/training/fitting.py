"""The middle of the training job: from checked inputs to a certified model."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import pipeline
from pipeline import secrets
from pipeline.cluster.partitioning import Layout
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.errors import DataError, NotConvergedError
from pipeline.jsonable import finite
from pipeline.prepare.examples import Prepared
from pipeline.prepare.roles import label_type
from pipeline.prepare.targets import Target
from pipeline.report import files as report
from pipeline.report import plots
from pipeline.report.support_table import write_support_table
from pipeline.tasks.task import AnyTask, Fitting, Learnt
from pipeline.track.run import Run
from pipeline.training.compacting import compacted
from pipeline.training.preparing import Ready
from pipeline.training.setup import Setup
from pipeline.training.supervisor import Supervisor
from svm_core.errors import UnsolvableError
from svm_core.monitor import Event
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.model import Model
from svm_core.svm import SvmSettings
from svm_core.training import Fit, Settings, warm_up

# Scoring the training rows is a second kernel pass. Beyond this many multiply-adds, a sample of them is scored.
TRAINING_SCORE_WORK = 1e11
LEAST_SCORED_ROWS = 5000
WARM_UP_ROWS = 50_000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    config: Config  # with the winner of a search in it
    model: Model
    metrics: dict[str, float]
    training: Any  # the task's summary of the training rows
    shortfall: str  # why the threshold's goal is not met
    extras: dict[str, Any]  # for the command's result
    converged: bool  # a perceptron may have run out of epochs


def fit(run: Run, setup: Setup, ready: Ready, supervisor: Supervisor, folder: Path, tuned: bool) -> Fitted:
    """The run's files go into `folder`."""
    config, engine, task, prepared = setup.config, setup.engine, setup.task, ready.prepared
    config = _with_metrics(config, task.default_metric(ready.target))
    setup = replace(setup, config=config)
    metrics, extras = _sizes(prepared), dict[str, Any]()
    if tuned:
        from pipeline.training.searching import choose_settings

        with _supervised(run, setup, supervisor, metrics):
            config, extras = choose_settings(run, setup, prepared, supervisor, folder)
    weighting, layout = task.weighting(config, ready.target, prepared.class_totals), prepared.layout(engine, config)
    _log_config(run, config, folder, tuned)
    if config.model.has_kernel and config.model.kernel != "linear" and prepared.statistics.rows > WARM_UP_ROWS:
        engine.everywhere(warm_up)

    with engine.partitions(layout) as partitions:
        settings = task.settings(config, partitions, layout.max_rows)
        fitting = Fitting(partitions, settings, weighting, config, _common(prepared), supervisor)
        _log_resolved(run, config, layout, settings)
        metrics["prepare_seconds"] = (began := time.perf_counter()) - ready.began
        with _supervised(run, setup, supervisor, metrics):
            learnt = task.fit(fitting, ready.target)
        metrics |= {"fit_seconds": time.perf_counter() - began} | partitions.timings()
        metrics |= learnt.fit.metrics | learnt.metrics
        supervisor.checkpoints.flush()
        run.log_metrics(metrics)
        _write_proof(folder, fitting, learnt.fit, supervisor.events, ready.target)
        _require_converged(run, learnt.fit, config.model.tol, metrics, folder)
        model = replace(learnt.model, about=_about(config, prepared, learnt.fit))
        _write_rows(folder, task, fitting, learnt._replace(model=model), prepared)
        model, sizes = compacted(task, fitting, ready, model, folder)
        metrics |= sizes
        run.log_metrics(sizes)
        training = partitions.total(task.summarise_partition, model, ready.target, _scoring_stride(model, prepared))
        return Fitted(config, model, metrics, training, learnt.shortfall, extras, learnt.fit.converged)


def _with_metrics(config: Config, default: str) -> Config:
    tune = config.tune.model_copy(update={"metric": config.tune.metric or default})
    return config.model_copy(update={"tune": tune})


def _sizes(prepared: Prepared) -> dict[str, float]:
    rows, features, classes = (
        prepared.statistics.rows,
        prepared.training.preprocessor.width,
        prepared.training.target.classes,
    )
    log.info(
        "%s", f"{rows:,} training rows, {features:,} features" + f", {len(classes):,} classes" * (len(classes) > 1)
    )
    sizes: dict[str, float] = {
        "train_rows": rows,
        "n_features": features,
        "null_label_rows": prepared.statistics.labels.nulls,
    }
    return sizes | ({"n_classes": len(classes)} if len(classes) > 1 else {})


def _write_proof(folder: Path, fitting: Fitting, fit: Fit, events: list[Event], target: Target) -> None:
    plots.plot_convergence(events, fitting.config.model.tol, folder / "plots" / "convergence.png")
    if isinstance(fitting.settings, SvmSettings):
        report.write_certificate(folder, fit, fitting.settings, target.classes)


def _write_rows(folder: Path, task: AnyTask, fitting: Fitting, learnt: Learnt, prepared: Prepared) -> None:
    """The files that name or show training rows."""
    if isinstance(fitting.settings, SvmSettings) and learnt.fit.solutions:
        light = learnt.model.with_machine(LinearMachine(np.zeros((0, 0)), np.zeros(0)))  # it travels with each task
        labels = partial(task.support_labels, light, prepared.training.target)
        bounds, path = (fitting.weighting, fitting.settings.problem.C), folder / "support_vectors.parquet"
        write_support_table(fitting.partitions, learnt.fit.solutions, labels, *bounds, path)
    task.report_fit(folder, fitting.partitions, learnt.model, learnt.fit, prepared.statistics.rows)


def _log_resolved(run: Run, config: Config, layout: Layout, settings: Settings) -> None:
    resolved: dict[str, float] = {"resolved.partitions": layout.count, "resolved.max_rows": layout.max_rows}
    if isinstance(settings, SvmSettings) and "gamma" in config.model.used_keys:
        resolved["resolved.gamma"] = settings.kernel.gamma
    run.log_params(resolved)
    log.info("fitting on %d partition(s), kept %s", layout.count, "on disk" if layout.dealing.on_disk else "in memory")


def _require_converged(run: Run, trained: Fit, tol: float, metrics: dict[str, float], folder: Path) -> None:
    gap = f" (KKT gap {metrics['kkt_gap']:.3g}, tol {tol:g})" if "kkt_gap" in metrics else ""
    if trained.outcome:
        run.log_folder(folder)
        run.set_tags(converged="false")
        raise NotConvergedError(f"not converged: {trained.failure(tol)}", {"converged": False, "metrics": metrics})
    if trained.doubt:
        log.warning("%s", trained.doubt)
    log.info("%s in %.1f s%s", "converged" if gap else "fitted", metrics["fit_seconds"], gap)


def _log_config(run: Run, config: Config, folder: Path, tuned: bool) -> None:
    unused = {f"model.{key}" for key in type(config.model).model_fields.keys() - config.model.used_keys}
    run.log_params(
        {
            key: value
            for key, value in flat(config).items()
            if key not in unused and (tuned or not key.startswith("tune."))
        }
    )
    whole = config.model_dump(exclude={"model": {key.removeprefix("model.") for key in unused}})
    (folder / "config.yaml").write_text(
        yaml.safe_dump(secrets.redacted(whole), sort_keys=False, allow_unicode=True), "utf-8"
    )
    run.log_folder(folder)


@contextmanager
def _supervised(run: Run, setup: Setup, supervisor: Supervisor, metrics: dict[str, float]) -> Iterator[None]:
    setup.engine.watchers.append(supervisor.tick)
    try:
        yield
    except UnsolvableError as error:
        raise DataError(f"{setup.datasets['train'].location}: {error}") from None
    except NotConvergedError as error:
        run.log_metrics(metrics)
        run.set_tags(converged="false")
        error.result |= {"converged": False, "metrics": metrics}
        raise
    finally:
        setup.engine.watchers.remove(supervisor.tick)


def _common(prepared: Prepared) -> dict[str, Any]:
    roles = prepared.training.roles
    label = {"label": roles.label or "", "label_type": roles.label and label_type(roles)}
    return label | {"preprocessor": prepared.training.preprocessor, "ids": roles.ids}


def _about(config: Config, prepared: Prepared, fit: Fit) -> dict[str, Any]:
    settings = {
        key: str(value) if value == float("inf") else value
        for key, value in config.model
        if key in config.model.used_keys
    }
    about = finite({"version": pipeline.__version__, "settings": settings, "fit": fit.metrics})
    about |= {"threshold": config.threshold.rule} if config.threshold.rule else {}
    window = prepared.training.split.window
    return dict(about | ({"trained_up_to": window.cut} if window else {}))


def _scoring_stride(model: Model, prepared: Prepared) -> int:
    if not isinstance(model.machine, KernelMachine):
        return 1
    work = (rows := prepared.statistics.rows) * model.machine.vectors.shape[0] * (prepared.row_bytes / 8 + 12)
    return max(1, min(int(work / TRAINING_SCORE_WORK), rows // LEAST_SCORED_ROWS))
