"""The commands. Each imports its job only when it runs, so that `--help` is instant."""

import io
import logging
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from pipeline.cli.outcome import Session
from pipeline.cli.process import collect_no_garbage_while_importing, leave_after, occupy_closed_streams, stop_on_signals
from pipeline.results import Result
from pipeline.track.globals import use_defaults
from pipeline.version import __version__

json_flag = click.option("--json", is_flag=True, expose_value=False, help="Print the result as one JSON object.")
overrides = click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
config_and_overrides = click.argument("settings", nargs=-1, metavar="[CONFIG.yaml] [KEY=VALUE]...")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="svm-pipeline")
@json_flag
def cli() -> None:
    """Train exact SVMs from Parquet on Dask, and keep them in the MLflow registry.

    MODEL is a folder or an MLflow URI, such as models:/NAME@champion.

    \b
    Exit codes: 0 done or skipped, 1 a fault in the program, 2 bad usage or config, 3 bad data,
    4 not converged, 5 not fit for service, 74 the result could not be printed, 75 worth a retry,
    130 and 143 stopped by a signal.
    """


def command(function: Callable[..., Result | None]) -> click.Command:
    return cli.command()(json_flag(click.pass_obj(function)))


@command
@overrides
def demo(session: Session, settings: Sequence[str]) -> Result:
    """Train on scikit-learn's bundled digits."""
    from pipeline.commands.demo import demo_defaults

    return session.job(settings, demo_defaults()).train()


@command
@config_and_overrides
def train(session: Session, settings: Sequence[str]) -> Result:
    """Train, evaluate, log and register a model.

    For example: svm-pipeline train data.train=rows.parquet data.label=churned model.C=10
    """
    return session.job(settings).train()


@command
@config_and_overrides
def tune(session: Session, settings: Sequence[str]) -> Result:
    """Search tune.grid, then train the best setting."""
    return session.job(settings).tune()


@command
@config_and_overrides
def check(session: Session, settings: Sequence[str]) -> Result:
    """Check config, data, cluster and MLflow, without training."""
    return session.job(settings, draws=False).check()


@command
@click.argument("model")
@click.argument("source", metavar="INPUT")
@click.argument("output")
@overrides
def predict(session: Session, model: str, source: str, output: str, settings: Sequence[str]) -> Result:
    """Score Parquet to one Parquet or CSV file, in input order."""
    config = session.config(settings)
    from pipeline.commands import predict as job

    return job.predict(model, source, output, config, session.progress)


@command
@click.argument("model")
@click.argument("source", metavar="INPUT")
@overrides
def evaluate(session: Session, model: str, source: str, settings: Sequence[str]) -> Result:
    """Measure a stored model on labelled data."""
    config = session.config(settings)
    from pipeline.commands import evaluate as job

    return job.evaluate(model, source, config)


@command
@click.argument("first", metavar="MODEL")
@click.argument("second", metavar="MODEL")
@click.argument("source", metavar="DATA")
@overrides
def compare(session: Session, first: str, second: str, source: str, settings: Sequence[str]) -> Result:
    """Measure two models on the rows that neither trained on."""
    config = session.config(settings)
    from pipeline.commands import compare as job

    return job.compare(first, second, source, config)


@command
@click.argument("words", nargs=-1, metavar="[NAME] [KEY=VALUE]...")
@click.option(
    "--last", default=14, type=click.IntRange(1, 10_000), show_default=True, help="How many versions to list."
)
def status(session: Session, words: Sequence[str], last: int) -> Result:
    """Show which version is the champion, and what the recent jobs did."""
    named = bool(words) and not re.match(r"\w+\.\w+=", words[0])
    config = session.config(words[1:] if named else words)
    from pipeline.commands import status as job

    return job.status(words[0], last, config) if named else job.status_of_all(config)


@command
@click.argument("source", metavar="INPUT")
@click.argument("output")
@click.option(
    "--format", "form", type=click.Choice(["csv", "tsv", "libsvm"]), help="Found from the content if not given."
)
@click.option("--encoding", help="Such as cp1252. Found from the content if not given.")
@click.option("--separator", help=r"One character, or \t.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file leaves it open.")
@click.option("--skip-rows", type=click.IntRange(0), help="Lines above the header.")
@click.option("--header/--no-header", default=None, help="Whether the first row holds names.")
@click.option(
    "--null", "nulls", multiple=True, metavar="TEXT", help="Text that means a missing value. May be repeated."
)
@click.option("--text", "text_columns", multiple=True, metavar="COLUMN", help="Keep a column as text. May be repeated.")
@click.option("--day-first/--month-first", default=None, help="For dates such as 01/02/2025.")
@click.option("--keep-names", is_flag=True, help="Keep letter case and inner spaces in column names.")
@click.option("--zero-based", is_flag=True, help="LIBSVM indices start at 0.")
def convert(session: Session, source: str, output: str, **options: Any) -> Result:
    """Convert CSV, TSV or LIBSVM text, compressed or not, to Parquet."""
    from pipeline.commands import convert as job

    return job.convert(source, output, **options)


@command
@click.argument("model")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=5001, type=click.IntRange(0, 65535), show_default=True)
@click.option(
    "--reload", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Follow an alias, looking this often."
)
@click.option("--workers", default=1, type=click.IntRange(1, 256), show_default=True, help="Processes that answer.")
@click.option("--max-request-mb", default=128, type=click.FloatRange(0, min_open=True), show_default=True, metavar="N")
@overrides
def serve(session: Session, model: str, host: str, port: int, settings: Sequence[str], **options: Any) -> None:
    """Serve MLflow's scoring protocol: /invocations, /ping, and /metrics for Prometheus."""
    session.runs_until_stopped = True
    config = session.config(settings)
    from pipeline.commands import serve as job

    job.serve(model, host, port, config, **options)


@command
@click.argument("model")
@click.argument("output")
@click.option("--format", "form", default="onnx", type=click.Choice(["onnx", "libsvm"]), show_default=True)
@overrides
def export(session: Session, model: str, output: str, form: str, settings: Sequence[str]) -> Result:
    """Write a model as ONNX, or as LIBSVM's model and range files."""
    config = session.config(settings)
    from pipeline.commands import export as job

    return job.export(model, output, form, config)


@command
@click.argument("name")
@click.argument("version", type=click.IntRange(1))
@overrides
def promote(session: Session, name: str, version: int, settings: Sequence[str]) -> Result:
    """Make a version the champion."""
    config = session.config(settings)
    from pipeline.commands import promote as job

    return job.promote(name, version, config)


@command
@click.argument("name")
@overrides
def rollback(session: Session, name: str, settings: Sequence[str]) -> Result:
    """Go back to the champion before this one."""
    config = session.config(settings)
    from pipeline.commands import rollback as job

    return job.rollback(name, config)


def run(arguments: Sequence[str], owns_process: bool = False) -> int:
    """Run one command and return its exit code."""
    use_defaults()
    only_help = not arguments or bool({"-h", "--help", "--version"} & {*arguments})
    session = Session("--json" in arguments, only_help, owns_process)
    return session.run(arguments, lambda: cli.main(list(arguments), "svm-pipeline", standalone_mode=False, obj=session))


def main() -> None:
    occupy_closed_streams()
    collect_no_garbage_while_importing()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name from the data must not fail in an ASCII locale
    logging.lastResort = None  # or libraries would print their complaints as the process ends
    stop_on_signals()
    leave_after(lambda: run(sys.argv[1:], owns_process=True))
