"""What a fit will cost, before it starts: its time, its support vectors and its memory."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
import psutil

from pipeline.cluster.devices import say_if_unused
from pipeline.cluster.engine import Threads
from pipeline.cluster.partitioning import IN_MEMORY_SHARE
from pipeline.config.schema import AUTOMATIC_TYPES, LOSSES, ModelSection, Recipe
from pipeline.errors import DataError, UnavailableError
from pipeline.learners import binning, budget, learner_of
from pipeline.learners.learning import fit_inputs
from pipeline.report.activity import begin_step, duration
from pipeline.results import Estimate
from pipeline.search.running import likely_model
from pipeline.search.sample import draw_sample
from pipeline.tasks.task import FitInputs
from pipeline.training.preparing import Prepared
from svm_core.binned.drawing import cell_limit
from svm_core.binned.fitting import BinnedSettings
from svm_core.budget.fitting import BudgetSettings, driver_bytes
from svm_core.errors import CannotBinError, UnsolvableError
from svm_core.folds import ENOUGH_ROWS
from svm_core.forecast import Forecast, Patience, forecast
from svm_core.kernels.cache import LEAST_TERMS
from svm_core.methods.cascade.sizes import LEAF_ROWS, NODE_BYTES, ROOT_ROWS, node_rows
from svm_core.methods.sparse.whole import suits_sparse
from svm_core.partitions.partition import FOLDS
from svm_core.stored.matrices import Array
from svm_core.svm import SvmSettings
from svm_core.threads import usable_cores

BEFORE_A_FIT = Patience(share=0.025, most_seconds=15.0, most_rows=1 << 17)
IN_A_CHECK = Patience(share=0.2, most_seconds=20.0, most_rows=1 << 17)
LONG_SECONDS = 3600.0
SCALING = 0.8  # n tasks at once are n ** SCALING times as fast as one
# Samples are fitted in one place. Across partitions, wide, sparse rows took so many times as long, on generated long
# texts and on clothing_reviews: the first where the support vectors fit in one node, and the second where they do not.
IN_ROUNDS, BY_PROXIMAL_STEPS = 2.0, 4.0
REPORT_BYTES, SOLVER_BYTES = 120 << 20, 100 << 20  # of the code that a driver, and a worker, has yet to load
# Of a binned fit: each weight has three copies in float32 and one in float64, and each row's coefficient three.
WEIGHT_BYTES, COEFFICIENT_BYTES = 20, 12
log = logging.getLogger(__name__)


def estimate_of(inputs: FitInputs[Any], prepared: Prepared, patience: Patience = BEFORE_A_FIT) -> Estimate | None:
    """Logs it too. None if a sample cannot be fitted, which the whole fit may then explain."""
    begin_step("estimating the fit's time")
    model = inputs.recipe.model
    say_if_unused(prepared.engine.device, learner_of(model).gpu_obstacle(model, inputs.preprocessor.sparse))
    class_rows, row_bytes = _class_rows(prepared), prepared.rows.bytes_of(inputs.preprocessor)
    speedup = _tasks_at_once(prepared) ** SCALING
    patience = patience._replace(share=patience.share / speedup, most_rows=_most_rows(patience, row_bytes))
    try:
        found = forecast(inputs.partitions, inputs.settings, inputs.weighting, class_rows, patience)
        driver, worker = _memory(inputs, prepared, found, row_bytes)
    except CannotBinError as error:  # more rows would not mend that
        raise DataError(f"{prepared.rows.dataset.location}: {error}") from error
    except (UnsolvableError, np.linalg.LinAlgError, UnavailableError) as error:  # the fit may outlive a lost worker
        log.info("there is no estimate: %s", error)
        return None
    seconds = found.seconds * (1 + _folds(inputs.recipe, class_rows) * (1 - 1 / FOLDS) ** found.exponent)
    seconds *= _cost_of_partitions(inputs, prepared, found, row_bytes)
    estimate = Estimate(
        fit_seconds=float(f"{seconds / speedup:.2g}"),
        n_support=found.n_support,
        driver_mib=math.ceil(driver / 2**20),
        worker_mib=math.ceil(worker / 2**20),
    )
    if isinstance(inputs.settings, BinnedSettings):
        estimate["n_grids"] = inputs.settings.grids
    _say(estimate, inputs.recipe, inputs.resolved["device"] != "cpu")
    return estimate


def estimate_from_a_sample(prepared: Prepared) -> Estimate | None:
    """Without dealing the rows into partitions."""
    config = prepared.spec.config
    try:
        begin_step("searching")
        likely = likely_model(prepared.data, prepared.spec.plan)
        prepared, recipe = replace(prepared, data=likely.data), likely.recipe(config.recipe)
        rows = min(_most_rows(IN_A_CHECK, prepared.rows.row_bytes), prepared.rows.statistics.rows // 2 + 1)
        sample = draw_sample(prepared.data, rows, config.seed)
        with fit_inputs(recipe, sample) as inputs:
            exact = inputs.settings
            if recipe.model.max_vectors and isinstance(exact, SvmSettings) and exact.kernel.name != "linear":
                inputs = replace(inputs, settings=BudgetSettings(exact, recipe.model.max_vectors))
            return estimate_of(inputs, prepared, IN_A_CHECK)
    except DataError as error:  # a sample may lack what all the rows have
        if isinstance(error.__cause__, CannotBinError):
            raise
        return None


def _most_rows(patience: Patience, row_bytes: float) -> int:
    return int(np.clip(NODE_BYTES / 2 / row_bytes, 1000, patience.most_rows))


def _class_rows(prepared: Prepared) -> Array:
    statistics = prepared.rows.statistics
    if len(prepared.data.class_totals) == 1:
        return np.array([statistics.rows])
    return np.asarray(prepared.target.stratum_rows(statistics.labels))


def _folds(recipe: Recipe, class_rows: Array) -> int:
    calibrated = recipe.model.has_deciding_probabilities or recipe.threshold.probability is not None
    calibrated = calibrated and not learner_of(recipe.model).has_probabilities
    if not calibrated and not recipe.threshold.has_goal:
        return int(recipe.model.mean_correction)
    return min(FOLDS, math.ceil(ENOUGH_ROWS * FOLDS / max(class_rows.min(), 1)))


def _cost_of_partitions(inputs: FitInputs[Any], prepared: Prepared, found: Forecast, row_bytes: float) -> float:
    """How many times as long the fit takes as it would in one place."""
    settings, preprocessor, rows = inputs.settings, inputs.preprocessor, prepared.rows.statistics.rows
    if not isinstance(settings, SvmSettings) or not suits_sparse(settings, preprocessor.width, preprocessor.sparse):
        return 1.0
    node = prepared.spec.config.cascade.max_rows or node_rows(rows, row_bytes)
    in_pairs = len(prepared.data.class_totals) > 2 and not settings.against_rest  # each is solved in one node
    if rows <= node or in_pairs:
        return 1.0
    return IN_ROUNDS if found.n_support <= node else BY_PROXIMAL_STEPS


def _tasks_at_once(prepared: Prepared) -> int:
    width = prepared.engine.width
    return min(width, usable_cores()) if prepared.spec.config.cluster.workers else width


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def _memory(inputs: FitInputs[Any], prepared: Prepared, found: Forecast, row_bytes: float) -> tuple[float, float]:
    """The peaks of the driver and of one worker. Without workers, the second is the threads' part of the first."""
    engine, rows, settings = prepared.engine, prepared.rows.statistics.rows, inputs.settings
    held = rows * (2 * row_bytes + 64)
    held = held if held <= IN_MEMORY_SHARE * engine.memory else 0  # they go to disk
    task = 3 * min(min(rows, LEAF_ROWS if held else ROOT_ROWS) * row_bytes, NODE_BYTES)
    model = 0.0
    if isinstance(settings, BudgetSettings):
        model = driver_bytes(found.n_support, max(1, math.comb(len(prepared.data.class_totals), 2)), row_bytes)
        if len(prepared.data.class_totals) > 2:  # a task solves small pairs whole
            task += min(driver_bytes(found.n_support, 1, row_bytes), NODE_BYTES)
    elif isinstance(settings, BinnedSettings):
        classes = len(prepared.data.class_totals)
        outputs = classes if classes > 2 else 1
        weights = WEIGHT_BYTES * outputs * min(cell_limit(outputs), rows * settings.grids)
        model, task = weights + COEFFICIENT_BYTES * rows * outputs, task + weights
    elif isinstance(settings, SvmSettings) and settings.needs_vectors:
        model = found.n_support * (3 * row_bytes + 200)
        task += min(settings.cache_bytes, 4.0 * rows**2) if row_bytes >= 8 * LEAST_TERMS else 0
    driver = _resident_bytes() + REPORT_BYTES + model
    if isinstance(engine, Threads):
        return driver + held + engine.width * task, held + engine.width * task
    workers = engine.on_every_worker(_resident_bytes)
    is_loaded = inputs.resolved["max_rows"] is not None  # the workers already hold the rows, though no copy of them
    to_come = (held / 2 if is_loaded else held) + engine.width * task
    return driver + task, max(workers) + (0 if is_loaded else SOLVER_BYTES) + to_come / len(workers)


def _say(estimate: Estimate, recipe: Recipe, on_gpu: bool = False) -> None:
    model, support = recipe.model, estimate["n_support"]
    size = f", with {support:,} support vectors" if support else ""
    if "n_grids" in estimate:
        size = f", for a binned model of {estimate['n_grids']:,} grids"
    log.info(
        "estimate: the fit takes about %s%s; %s MiB for the driver, %s MiB for a worker",
        duration(estimate["fit_seconds"]) + " without the GPU" * on_gpu,
        size,
        f"{estimate['driver_mib']:,}",
        f"{estimate['worker_mib']:,}",
    )
    if estimate["fit_seconds"] > LONG_SECONDS and not on_gpu and (advice := _quicker(model)):
        log.warning("the fit will take about %s: add workers, or %s", duration(estimate["fit_seconds"]), advice)


def _quicker(model: ModelSection) -> str | None:
    if binning.grids_of(model):
        return "lower model.grids" if model.has_squared_loss else f"set model.loss={LOSSES[model.type][1]}"
    if model.exact and model.kernel != "linear" and not budget.obstacle(model):
        return "leave out model.exact, so that the automatic model may be one whose time follows the rows"
    if model.kernel == "laplacian" and not model.max_vectors and not binning.obstacle(model):
        return "set model.grids=auto, for a binned model whose time follows the rows"
    if model.has_squared_loss and "loss" in learner_of(model).keys(model):
        return f"set model.loss={LOSSES[model.type][0]}"
    if model.type not in AUTOMATIC_TYPES or model.kernel == "linear":
        return None
    if model.max_vectors:
        return "lower model.max_vectors"
    return "set model.max_vectors, such as 2000, for an approximation whose time follows the rows"
