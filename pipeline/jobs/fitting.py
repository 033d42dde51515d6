"""The middle of the training job: from checked inputs to a certified model."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

import pipeline
from pipeline import secrets
from pipeline.cluster.partitioning import Layout
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.errors import DataError, NotConvergedError
from pipeline.evaluate import plots, report
from pipeline.evaluate.boundary import plot_boundary
from pipeline.evaluate.class_summary import ClassSummary, summarise_partition
from pipeline.evaluate.thresholds import ThresholdSearch
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from pipeline.jsonable import finite
from pipeline.prepare.examples import Prepared
from pipeline.prepare.roles import label_type
from pipeline.track.run import Run
from pipeline.train.settings import core_settings, weighting_of
from pipeline.train.supervisor import Supervisor
from pipeline.train.support_table import write_support_table
from svm_core.errors import UnsolvableError
from svm_core.methods.settings import SvmSettings
from svm_core.partitions.interface import Partitions
from svm_core.stored.machines import KernelMachine
from svm_core.stored.model import Model
from svm_core.training import Fit, Settings, Trained, train, warm_up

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
    training: ClassSummary
    shortfall: str  # why the threshold's goal is not met
    extras: dict[str, Any]  # for the command's result


def fit(run: Run, setup: Setup, ready: Ready, supervisor: Supervisor, folder: Path, tuned: bool) -> Fitted:
    """The run's files go into `folder`."""
    config, engine, prepared = setup.config, setup.engine, ready.prepared
    metrics, extras = _sizes(prepared), dict[str, Any]()
    sizes = (metrics[key] for key in ("train_rows", "n_features", "n_classes"))
    log.info("%s training rows, %s features, %s classes", *map("{:,}".format, sizes))
    if tuned:
        from pipeline.jobs.tune import choose_settings

        with _supervised(run, setup, supervisor, metrics):
            config, extras = choose_settings(run, setup, prepared, supervisor, folder)
    weighting = weighting_of(config.model, prepared.training.classes, prepared.class_totals, config.seed)
    _log_config(run, config, folder, tuned)
    layout = prepared.layout(engine, config)
    if config.model.type == "svm" and config.model.kernel != "linear" and prepared.statistics.rows > WARM_UP_ROWS:
        engine.everywhere(warm_up)

    with engine.partitions(layout) as partitions:
        settings = core_settings(config.model, partitions, layout.max_rows, config.seed)
        _log_resolved(run, config, layout, settings)
        metrics["prepare_seconds"] = (began := time.perf_counter()) - ready.began
        search = ThresholdSearch(partitions, config.threshold, ready.positive)
        with _supervised(run, setup, supervisor, metrics):
            on_fold = search.add if config.threshold.has_goal else None
            trained = train(partitions, settings, weighting, config.model.probability, supervisor, on_fold)
        threshold, shortfall = search.choice()
        metrics |= {"fit_seconds": time.perf_counter() - began} | partitions.timings() | trained.fit.metrics
        metrics |= {} if threshold is None else {"threshold": threshold}
        supervisor.checkpoints.flush()
        run.log_metrics(metrics)

        classifier = replace(trained.classifier, positive=ready.positive, threshold=threshold)
        model = _model(config, prepared, trained._replace(classifier=classifier))
        plots.plot_convergence(supervisor.events, config.model.tol, folder / "plots" / "convergence.png")
        if isinstance(settings, SvmSettings):
            report.write_certificate(folder, model, trained.fit, settings)
        _require_converged(run, trained.fit, config.model.tol, metrics, folder)
        if isinstance(settings, SvmSettings) and trained.fit.solutions:
            table = folder / "support_vectors.parquet"
            write_support_table(partitions, trained.fit.solutions, model, weighting, settings.problem.C, table)
        if model.preprocessor.width == 2:
            plot_boundary(
                partitions,
                prepared.statistics.rows,
                model,
                trained.fit.solutions.support if trained.fit.solutions else None,
                folder / "plots" / "boundary.png",
            )
        return Fitted(config, model, metrics, _score_training(partitions, model, prepared), shortfall, extras)


def _sizes(prepared: Prepared) -> dict[str, float]:
    return {
        "train_rows": prepared.statistics.rows,
        "n_features": prepared.training.preprocessor.width,
        "n_classes": len(prepared.training.classes),
        "null_label_rows": prepared.statistics.null_labels,
    }


def _log_resolved(run: Run, config: Config, layout: Layout, settings: Settings) -> None:
    resolved: dict[str, float] = {"resolved.partitions": layout.count, "resolved.max_rows": layout.max_rows}
    if isinstance(settings, SvmSettings) and "gamma" in config.model.used_keys:
        resolved["resolved.gamma"] = settings.kernel.gamma
    run.log_params(resolved)
    log.info("fitting on %d partition(s), kept %s", layout.count, "on disk" if layout.recipe.on_disk else "in memory")


def _require_converged(run: Run, trained: Fit, tol: float, metrics: dict[str, float], folder: Path) -> None:
    gap = f" (KKT gap {metrics['kkt_gap']:.3g}, tol {tol:g})" if "kkt_gap" in metrics else ""
    if trained.outcome:
        run.log_folder(folder)
        run.set_tags(converged="false")
        raise NotConvergedError(f"not converged: {trained.failure(tol)}", {"converged": False, "metrics": metrics})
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


def _model(config: Config, prepared: Prepared, trained: Trained) -> Model:
    examples, kind = prepared.training, label_type(prepared.training.roles)
    settings = {
        key: str(value) if value == float("inf") else value
        for key, value in config.model
        if key in config.model.used_keys
    }
    about = finite({"version": pipeline.__version__, "settings": settings, "fit": trained.fit.metrics})
    about |= {"threshold": config.threshold.rule} if config.threshold.rule else {}
    about |= {"trained_up_to": examples.split.window.cut} if examples.split.window else {}
    return Model(
        examples.preprocessor,
        trained.classifier,
        examples.classes,
        examples.roles.label or "",
        kind,
        examples.roles.ids,
        about,
    )


def _score_training(partitions: Partitions, model: Model, prepared: Prepared) -> ClassSummary:
    machine, rows, stride = model.classifier.machine, prepared.statistics.rows, 1
    if isinstance(machine, KernelMachine):
        work = rows * machine.vectors.shape[0] * (prepared.row_bytes / 8 + 12)
        stride = max(1, min(int(work / TRAINING_SCORE_WORK), rows // LEAST_SCORED_ROWS))
    return partitions.total(summarise_partition, model.classifier, stride)
