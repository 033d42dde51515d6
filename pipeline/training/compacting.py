"""`compact.agreement` in the training job: the exact model stays in the run, and a smaller one goes on."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from pipeline.tasks.task import AnyTask, Fitting
from pipeline.training.compaction import UNSEEN_ROWS, compact, rows_within_memory
from pipeline.training.preparing import Ready
from svm_core.stored.files import save_model
from svm_core.stored.machines import KernelMachine
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


def compacted(
    task: AnyTask, fitting: Fitting, ready: Ready, exact: Model, folder: Path
) -> tuple[Model, dict[str, float]]:
    """The model to serve, and its metrics."""
    if (share := fitting.config.compact.agreement) is None:
        return exact, {}
    if not isinstance(exact.machine, KernelMachine):
        log.warning(
            "compact.agreement has no effect: a linear model has no vectors to spare, and is registered as it is"
        )
        return exact, {}
    prepared, began, unseen, before = ready.prepared, time.perf_counter(), None, exact.machine.vectors.shape[0]
    if ready.test:
        rows = ready.test.dataset.rows if ready.test.split.all_test else prepared.statistics.labels.test.total()
        most = rows_within_memory(exact, prepared.row_bytes, UNSEEN_ROWS)
        unseen = ready.test.features(exact.preprocessor, ready.target, rows, most)
        unseen = unseen if unseen.shape[0] else None
    model, agreement = compact(task, exact, share, fitting.partitions, prepared.row_bytes, unseen, fitting.config.seed)
    assert isinstance(model.machine, KernelMachine)
    after = model.machine.vectors.shape[0]
    metrics = {"n_vectors": after, "compact_seconds": time.perf_counter() - began}
    metrics |= {} if unseen is None else {"test_agreement": agreement}
    if model is exact:
        log.warning("no smaller model was found that meets compact.agreement=%g, so the exact one is registered", share)
        return exact, metrics
    save_model(exact, folder / "exact_model")
    words = (
        f"an approximation with {after:,} of the exact model's {before:,} vectors, and an agreement of {agreement:.4g}"
    )
    log.info("the model to register is %s", words)
    return replace(model, about=exact.about | {"approximation": words}), metrics
