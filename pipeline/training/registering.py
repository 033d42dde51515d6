"""Carrying out the gate's verdict in the registry.

The decision is saved with the run first. So the job's next run can finish an interrupted one without registering
twice, or be skipped and still give the result.
"""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import FloorError
from pipeline.report.verdicts import thwarted
from pipeline.results import TrainResult
from pipeline.track.experiment import Experiment
from pipeline.track.history import RECORD_TAG, record_of
from pipeline.track.registry import Registry
from pipeline.track.run import Run
from pipeline.training.reporting import log_report

RESULT = "result.json"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    result: TrainResult
    fails_the_job: bool
    model_id: str  # of the logged model
    task: str
    champion: int | None  # against which it was made
    renewal: dict[str, Any] | None = None  # if the champion's recipe is to be fitted again: the keys of that job's test

    def outcome(self) -> TrainResult:
        """The result, which is raised with FloorError if the job fails and nobody has overruled the gate since."""
        if self.fails_the_job and not self.result.promoted:
            message = f"{self.result.model_uri} is registered but not promoted: {self.result.promotion_reason}"
            raise FloorError(message, dict(self.result))
        return self.result


def register(run: Run, registry: Registry, decision: Decision, folder: Path) -> Decision:
    """Returns the decision as it was carried out. `folder` has the run's files. The caller holds the lock."""
    save_result(run, decision.result)
    rest = {key: value for key, value in vars(decision).items() if key != "result"}
    run.set_tags({"converged": json.dumps(decision.result.converged), "decision": json.dumps(rest)})
    return _carry_out(run, registry, decision, folder)


def earlier_decision(experiment: Experiment, registry: Registry, job: str) -> Decision | None:
    """That of this job's last run which came to one, unless its model was deleted."""
    run = experiment.last_run(job, "decision")
    if run is None:
        return None
    decision = Decision(TrainResult(**json.loads(run.read_text(RESULT))), **json.loads(run.tags["decision"]))
    if run.is_finished:
        if registry.version_of_run(run.id) is None:
            return None
    else:
        log.warning("finishing the run %s, which was interrupted as it ended", run.id)
        with run.files() as folder, registry.lock():
            decision = _carry_out(run, registry, decision, folder)
        run.finish()
    return replace(decision, result=replace(decision.result, status="skipped", resumed=False))


def _carry_out(run: Run, registry: Registry, decision: Decision, folder: Path) -> Decision:
    """Register the model and move the aliases, as far as that is not done yet."""
    result = decision.result
    tags = {"task": decision.task, RECORD_TAG: record_of(result)}
    tags |= {"approximation": str(result.approximation)} if result.approximation else {}
    version = registry.register(run.id, decision.model_id, run.description, tags)
    promoted, reason = registry.carry_out(
        version, result.promoted, result.promotion_reason, decision.champion, thwarted
    )
    result = replace(
        result, model_uri=registry.uri(version), model_version=version, promoted=promoted, promotion_reason=reason
    )
    save_result(run, result)
    log_report(run, registry, result, folder)
    return replace(decision, result=result)


def save_result(run: Run, result: TrainResult) -> None:
    run.log_text(RESULT, json.dumps(dict(result), indent=1))
