"""A job's claim to run: only one copy does, and not if an earlier run has done the work."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline import secrets
from pipeline.data.fingerprint import byte_ranges, combine, digest_ranges
from pipeline.errors import NotConvergedError, UnavailableError
from pipeline.report.description import run_name
from pipeline.report.verdicts import overtaken
from pipeline.track.claims import local_claim
from pipeline.track.experiment import DIED
from pipeline.track.registry import CHAMPION
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.identity import job_id, schedule_id
from pipeline.training.journal import Journal, Listener
from pipeline.training.registering import Decision, earlier_decision
from pipeline.training.reporting import log_failure, log_report, report_failure
from pipeline.training.services import Services
from pipeline.training.spec import JobSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    spec: JobSpec
    services: Services
    job: str  # its identity
    fingerprints: dict[str, str]
    checkpoints: Checkpoints

    def earlier_decision(self) -> Decision | None:
        if self.spec.config.force:
            return None
        decision = earlier_decision(self.services.experiment, self.services.registry, self.job)
        if decision is None:
            return None
        result, champion = decision.result, self.services.registry.alias(CHAMPION)
        log.info("nothing has changed since the run %s; force=true trains again", result.run_id)
        promoted = champion == result.model_version
        if promoted != result.promoted:
            reason = overtaken(result.promotion_reason, promoted, champion)
            result = replace(result, promoted=promoted, promotion_reason=reason)
        return replace(decision, result=result)

    @contextmanager
    def open_run(self, progress: Listener) -> Iterator[Journal]:
        """A fit that does not converge still leaves its files and metrics."""
        config, learner, datasets = self.spec.config, self.spec.learner, self.spec.datasets
        name = run_name(config, learner.name(config.model), learner.keys(config.model))
        opened = self.services.experiment.open_run(self.job, name, report_failure)
        with opened as run, tempfile.TemporaryDirectory() as folder:
            facts = {role: {"fingerprint": self.fingerprints[role], **each.facts} for role, each in datasets.items()}
            run.log_data({role: each.location for role, each in datasets.items()}, facts)
            run.log_params({f"data.{role}_version": own["version"] for role, own in facts.items() if "version" in own})
            log.info("run %s in %s, on %s", run.id, run.store.uri, self.services.engine.description)
            if self.checkpoints.resumed:
                log.info("resuming from %s", self.checkpoints.place)
            journal = Journal(run, Path(folder), self.checkpoints, progress, config.max_seconds)
            try:
                yield journal
            except NotConvergedError as error:
                run.log_folder(journal.folder)
                journal.log_late_pictures()
                run.set_tags({"converged": "false"})
                error.result |= {"converged": False, "metrics": journal.metrics}
                verdict = {"run_id": run.id, "promotion_reason": secrets.redact(str(error)), "drift": []}
                log_report(run, self.services.registry, error.result | verdict, journal.folder)
                raise
            except Exception as error:
                if not isinstance(error, UnavailableError):  # MLflow may have been waited for once already
                    with suppress(Exception):  # it must not hide the first error
                        journal.log_late_pictures()
                raise


@contextmanager
def claim(spec: JobSpec, services: Services) -> Iterator[Claim]:
    """The checkpoint stays if the block fails, so that the next run resumes."""
    fingerprints = {
        role: combine(services.engine.stream(digest_ranges, list(byte_ranges(dataset))))
        for role, dataset in spec.datasets.items()
    }
    job = job_id(spec.config, fingerprints, spec.plan)
    with local_claim(job):
        checkpoints = Checkpoints(services.checkpoints, job, schedule_id(spec.config, spec.datasets, job, spec.plan))
        for dead in services.experiment.settle_runs(job):
            log_failure(dead, DIED)
        checkpoints.remove_orphans()
        yield Claim(spec, services, job, fingerprints, checkpoints)
        checkpoints.remove()
