"""How a command ends: one result on standard output, one message on standard error, and an exit code."""

import json
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, redirect_stdout, suppress
from typing import Any

import click

from pipeline import secrets
from pipeline.errors import JobError, Stopped, UnavailableError, full_disk
from pipeline.jsonable import finite
from pipeline.report.console import Console
from pipeline.report.summary import summary
from pipeline.results import Result

LOST_RESULT = 74


class Session:
    def __init__(self, as_json: bool, only_help: bool, owns_process: bool = False) -> None:
        self.as_json, self._only_help = as_json, only_help
        self._owns_process, self._helpers = owns_process, ExitStack()
        self.progress = Console()
        self.runs_until_stopped = False  # as a server does, for which a signal is the normal end
        self._carried: list[str] = []

    def config(self, settings: Sequence[str], defaults: dict[str, Any] | None = None) -> Any:
        from pipeline.config.loading import load_config

        config = load_config(settings, defaults)
        if uri := config.mlflow.tracking_uri:
            self._carried = [f"mlflow.tracking_uri={secrets.redact(uri)}"]
        return config

    def job(self, settings: Sequence[str], defaults: dict[str, Any] | None = None, draws: bool = True) -> Any:
        config = self.config(settings, defaults)
        from pipeline.report.background import drawing_in_background
        from svm_core.threads import usable_cores

        if draws and self._owns_process and not config.cluster.workers and usable_cores() > 1:  # a core is free
            self._helpers.enter_context(drawing_in_background())
        from pipeline.api.job import Job  # a typo should not wait for this

        job = Job(config)
        job.on_progress = self.progress
        return job

    def run(self, arguments: Sequence[str], command: Callable[[], Any]) -> int:
        for argument in arguments:
            secrets.remember(argument)
        try:
            # Whatever a library prints must not land among the result.
            with self.progress, nullcontext() if self._only_help else redirect_stdout(sys.stderr), self._helpers:
                result = command()
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return 2
        except click.UsageError as error:
            usage = f"\n{error.ctx.get_usage()}" if error.ctx else ""
            return self._fail(error.format_message() + usage, 2, {})
        except (JobError, Stopped) as error:
            if isinstance(error, Stopped) and self.runs_until_stopped:
                if self.as_json:
                    self._print({"status": "stopped", "exit_code": error.exit_code})
                return error.exit_code
            known = error if isinstance(error, UnavailableError | Stopped) else full_disk(error) or error
            return self._fail(str(known), known.exit_code, error.result)
        except MemoryError:
            return self._fail("out of memory: lower cascade.max_rows, or run on workers with more", 1, {})
        except Exception as error:
            if self._only_help and isinstance(error, OSError):
                return self._fail(f"cannot write to standard output: {error.strerror}", LOST_RESULT, {})
            if full := full_disk(error):
                return self._fail(str(full), full.exit_code, {})
            print(secrets.redact(traceback.format_exc()), file=sys.stderr)
            return self._fail(f"a fault in svm-pipeline: {type(error).__name__}: {error}", 1, {})
        return 0 if not isinstance(result, Result) or self._print(dict(result)) else LOST_RESULT

    def _fail(self, message: str, code: int, partial: dict[str, Any]) -> int:
        _complain(secrets.redact(message))
        if self.as_json or "status" in partial:
            self._print({"status": "failed", **partial, "error": message, "exit_code": code})
        return code

    def _print(self, result: dict[str, Any]) -> bool:
        result = secrets.redacted(finite(result))
        try:
            print(json.dumps(result) if self.as_json else "\n".join(summary(result, self._carried)), flush=True)
        except OSError as error:
            _complain(f"the command has run, but its result cannot be written to standard output: {error.strerror}")
            return False
        return True


def _complain(message: str) -> None:
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr, flush=True)
