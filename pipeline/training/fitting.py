"""Step 3: the chosen recipe, fitted on all the training rows, with its proof."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Any, cast

import yaml

from pipeline import secrets
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.errors import DataError, NotConvergedError
from pipeline.learners.learning import fit_inputs, learn
from pipeline.report import files, plots
from pipeline.report.activity import begin_step
from pipeline.report.bounds import write_binned_bounds, write_bounds
from pipeline.report.words import approximation_by_binning, approximation_within_budget
from pipeline.search.out_of_fold import calibrated
from pipeline.tasks import task_of
from pipeline.tasks.task import FitInputs, FitResult
from pipeline.training.compaction import compacted
from pipeline.training.estimating import estimate_of
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared
from pipeline.training.profiling import summarise_training_rows
from pipeline.training.searching import Chosen
from svm_core.binned.fitting import BinnedFit
from svm_core.budget.fitting import BudgetFit
from svm_core.errors import UnsolvableError
from svm_core.fitting import Fit
from svm_core.stored.model import Model
from svm_core.svm import SvmSettings

MOST_CLASSES = 100  # that get probabilities by default. With more, those would be nearly all of each answer and file
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    chosen: Chosen
    model: Model  # compacted, if the config asks for that
    converged: bool  # a perceptron may have run out of epochs, and a model within a budget is not the exact one
    shortfall: str  # why the threshold's goal cannot be met
    training: Any  # the task's summary of the training rows


def fit(chosen: Chosen, journal: Journal) -> Fitted:
    prepared, config = chosen.prepared, _with_default_probabilities(chosen)
    if chosen.config.model.probability is None and not config.model.probability:
        log.info("a model of over %d classes gives probabilities only with model.probability=true", MOST_CLASSES)
    begin_step("dealing the rows into partitions")
    with fit_inputs(config.recipe, prepared.data) as inputs:
        journal.note({"n_features": inputs.preprocessor.width})
        _announce_fit(inputs, prepared, journal)
        result = _learn_with_proof(inputs, prepared, journal)
        window = prepared.rows.examples.split.window
        about = result.model.about | ({"trained_up_to": window.cut} if window else {})
        about |= {"metric": metric} if (metric := chosen.config.promotion.metric) else {}
        if approximation := _approximation(result.fit):
            about["approximation"] = approximation
            log.info("the model to register is %s", approximation)
        model = calibrated(result.model, inputs.recipe, prepared.data)
        model = replace(model, ids=prepared.spec.roles.ids, about=about)
        if not isinstance(result.fit, BinnedFit):  # which holds no training row, and nor does its run
            begin_step("writing the support vectors")
            files.write_training_rows(journal.folder, model, result.fit, inputs, prepared.rows.statistics.rows)
        if share := chosen.config.compact.agreement:
            begin_step("looking for a smaller model")
            model = calibrated(compacted(model, share, inputs, prepared, journal), inputs.recipe, prepared.data)
        training = _score_training_rows(model, inputs, prepared)
    return Fitted(chosen, model, result.fit.converged, result.shortfall, training)


def _with_default_probabilities(chosen: Chosen) -> Config:
    config, classes = chosen.config, len(chosen.prepared.target.classes)
    return (
        config.changed({"model.probability": classes <= MOST_CLASSES}) if config.model.probability is None else config
    )


def _approximation(found: Fit) -> str | None:
    """In words, how the model differs from the one of the exact kernel."""
    if isinstance(found, BudgetFit):
        return approximation_within_budget(int(found.metrics["n_vectors"]), found.metrics["duality_gap"])
    return approximation_by_binning(int(found.metrics["n_grids"])) if isinstance(found, BinnedFit) else None


def _announce_fit(inputs: FitInputs[Any], prepared: Prepared, journal: Journal) -> None:
    estimate = estimate_of(inputs, prepared)
    if estimate:
        journal.log_metrics({f"estimated_{key}": cast(float, value) for key, value in estimate.items()})
    applies = not journal.checkpoints.resumed and inputs.resolved["device"] == "cpu"
    begin_step("fitting", estimate["fit_seconds"] if estimate and applies else None)
    journal.against_rest = isinstance(inputs.settings, SvmSettings) and inputs.settings.against_rest


def _score_training_rows(model: Model, inputs: FitInputs[Any], prepared: Prepared) -> Any:
    """Their time tells that of the test rows, which come next."""
    begin_step("scoring the training rows")
    began, test = time.perf_counter(), prepared.spec.datasets.get("test")
    summary = summarise_training_rows(model, inputs, prepared.rows)
    row_seconds = (time.perf_counter() - began) / summary.rows
    begin_step("testing the model", row_seconds * (test.rows if test else prepared.rows.statistics.labels.test.total()))
    return summary


def _learn_with_proof(inputs: FitInputs[Any], prepared: Prepared, journal: Journal) -> FitResult:
    """Raises NotConvergedError, once the proof of that is written too."""
    began, tol = time.perf_counter(), inputs.recipe.model.tol
    journal.note({"prepare_seconds": began - prepared.began})
    journal.log_params({f"resolved.{key}": value for key, value in inputs.resolved.items()})
    try:
        with journal.watching(prepared.engine):
            result = learn(inputs, journal)
            seconds = time.perf_counter() - began
    except UnsolvableError as error:
        raise DataError(f"{prepared.rows.dataset.location}: {error}") from None
    found, cut = result.fit, task_of(result.model).cut_of(result.model)
    journal.note({"fit_seconds": seconds} | inputs.partitions.timings() | found.metrics | cut)
    plots.plot_convergence(journal.events, tol, journal.folder / "plots" / "convergence.png")
    files.write_certificate(journal.folder, found, inputs.target.classes)
    if isinstance(found, BudgetFit):
        write_bounds(journal.folder, found, inputs.target.classes, tol)
    elif isinstance(found, BinnedFit):
        write_binned_bounds(journal.folder, found, inputs.target.classes, tol)
    if found.outcome:
        raise NotConvergedError(f"not converged: {found.failure(tol)}")
    if found.doubt:
        log.warning("%s", found.doubt)
    if "kkt_gap" in found.metrics:
        log.info("converged in %.1f s (KKT gap %.3g, tol %g)", seconds, found.metrics["kkt_gap"], tol)
    elif isinstance(found, BinnedFit):
        log.info("converged in %.1f s (duality gap %.3g, tol %g)", seconds, found.metrics["duality_gap"], tol)
    else:
        log.info("fitted in %.1f s", seconds)
    return result


def record_config(chosen: Chosen, journal: Journal) -> None:
    """Logs it without the keys that have no effect, and ties the fit's checkpoint to its recipe."""
    config, spec = _with_default_probabilities(chosen), chosen.prepared.spec
    journal.checkpoints.rest_on("settings", config.recipe.model_dump())
    unused = type(config.model).model_fields.keys() - spec.learner.keys(config.model)
    params = {key: value for key, value in flat(config).items() if key.removeprefix("model.") not in unused}
    journal.run.log_params(
        {key: each for key, each in params.items() if spec.plan.validates or not key.startswith("tune.")}
    )
    whole = secrets.redacted(config.model_dump(exclude={"model": set(unused)}))
    journal.run.log_text("config.yaml", yaml.safe_dump(whole, sort_keys=False, allow_unicode=True))
