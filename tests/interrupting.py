"""Runs commands in forks of this process, and sends each a signal at one of its writes. It prints what went wrong.

python -m tests.interrupting FOLDER COMMAND STORE POINTS
"""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, event

from pipeline.cli.main import main
from tests.forks import warm_up
from tests.samples import ROOT, frame_of, noisy, write

JOB = ["data.train=rows.parquet", "model.type=logistic", "data.features=x0,x1,x2"]
MODEL = str(ROOT / "tests" / "fixtures" / "format-2" / "regression")
COMMANDS = {
    "train": ["train", *JOB],
    "tune": ["tune", *JOB, "tune.grid.C=1,2", "tune.folds=2"],
    "promote": ["promote", "svm-pipeline", "1"],
    "rollback": ["rollback", "svm-pipeline"],
    "predict": ["predict", MODEL, "rows.parquet", "out.parquet"],
    "convert": ["convert", "rows.csv", "out.parquet"],
    "export": ["export", MODEL, "out.onnx"],
}


def run(arguments, stop_at=None, how=signal.SIGKILL):
    """The exit code, and the writes that were begun: database commits, renames and files opened."""
    if not (child := os.fork()):
        count, here = [0], os.getcwd()

        def write_begins():
            os.write(tally, b".")
            count[0] += 1
            if count[0] == stop_at:
                os.kill(os.getpid(), how)

        def audit(name, values):
            if name in ("os.rename", "os.mkdir", "open") and str(values[0]).startswith(here):
                write_begins()

        tally = os.open("../tally", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for number in (1, 2):
            os.dup2(os.open("../log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
        event.listen(Engine, "commit", lambda _: write_begins())
        sys.addaudithook(audit)
        sys.argv[1:] = arguments
        main()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), os.path.getsize("../tally")


def ask(query):
    with closing(sqlite3.connect("home/mlflow.db")) as database:
        return database.execute(query).fetchone()[0]


def faults(command, code, versions):
    found = {"the next run fails": code != 0, "a partial file stays": any(Path().rglob("*.partial"))}
    found["an input changed"] = any(Path(name).read_bytes() != Path("../start", name).read_bytes() for name in INPUTS)
    if command in ("train", "tune", "promote", "rollback"):
        found["a run is left running"] = ask("select count(*) from runs where status = 'RUNNING'") > 0
        found["not one champion"] = ask("select count(*) from registered_model_aliases where alias = 'champion'") != 1
        decided = ask("select count(*) from model_version_tags where key = 'promotion'")
        found["a model is judged twice"] = decided != versions + (command in ("train", "tune"))
        found["a version is not judged"] = decided != ask("select count(*) from model_versions")
    return [fault for fault, seen in found.items() if seen]


INPUTS = ("rows.parquet", "rows.csv")


def interrupt(folder, command, store, points):
    def fresh():
        os.chdir(folder)
        shutil.rmtree("work", ignore_errors=True)
        os.chdir(shutil.copytree("start", "work"))

    write(frame := frame_of(*noisy(200)), folder / "start" / "rows.parquet")
    frame.to_csv(folder / "start" / "rows.csv", index=False)
    os.environ["SVM_PIPELINE_HOME"], versions = str(folder / "work" / "home"), 0
    fresh()
    if store == "used":
        for versions in range(1, 4 if command == "rollback" else 3 if command == "promote" else 2):
            assert run([*COMMANDS["train"], f"model.tol={0.01 / versions}"])[0] == 0
        shutil.copytree(folder / "work", folder / "start", dirs_exist_ok=True)
    code, writes = run(COMMANDS[command])
    assert code == 0
    draw, found = random.Random(f"{command} {store}"), {}
    early, late = range(1, max(writes - 12, 1)), range(max(writes - 12, 1), writes + 1)  # the registry comes last
    for point in [each for part in (early, late) for each in draw.sample(part, min(len(part), points // 2))]:
        fresh()
        run(COMMANDS[command], point, how := draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        if seen := faults(command, run(COMMANDS[command])[0], versions):
            found[f"{how.name} at write {point} of {writes}"] = seen
    return found


if __name__ == "__main__":
    folder, command, store, points = sys.argv[1:]
    warm_up()
    if command == "tune":
        import dask_ml.model_selection  # noqa: F401  (once, for all the forks)
    print(json.dumps(interrupt(Path(folder), command, store, int(points))))
