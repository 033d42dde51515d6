"""What a program can depend on, as plain data. A release's own is kept in tests/fixtures."""

import inspect

import click

import pipeline
import svm_core
from pipeline.cli.main import cli


def parameters(function):
    return [[each.name, each.kind.name, repr(each.default)] for each in inspect.signature(function).parameters.values()]


def python_names():
    found = {}
    for package in (pipeline, svm_core):
        for name in package.__all__:
            value = getattr(package, name)
            found[f"{package.__name__}.{name}"] = parameters(value)
            for member, own in inspect.getmembers_static(value) if inspect.isclass(value) else ():
                if not member.startswith(("_", "set_")) and not hasattr(Exception, member):
                    found[f"{package.__name__}.{name}.{member}"] = parameters(own) if inspect.isfunction(own) else []
    return found


def commands():
    return {
        name: {
            "arguments": [each.name for each in command.params if isinstance(each, click.Argument)],
            "flags": {
                flag: list(getattr(each.type, "choices", []))
                for each in command.params
                if isinstance(each, click.Option)
                for flag in each.opts + each.secondary_opts
            },
        }
        for name, command in cli.commands.items()
    }


def results(call, rows, name, folder):
    """Each command's fields and metrics. `call` runs a command and gives its JSON."""
    job = (f"data.train={rows}", "data.id=key", f"mlflow.experiment={name}", f"mlflow.model_name={name}")
    model, text = f"models:/{name}@champion", folder / "text.csv"
    text.write_text("size,label\n1,a\n2,b\n")
    found = {
        "check": call("check", *job),
        "train": call("train", *job, "model.probability=true"),
        "train again": call("train", *job, "model.probability=true"),
        "tune": call("tune", *job, "tune.grid.C=1,2"),
        "predict": call("predict", model, rows, folder / "scores.parquet"),
        "evaluate": call("evaluate", model, rows),
        "promote": call("promote", name, 2),
        "rollback": call("rollback", name),
        "convert": call("convert", text, folder / "text.parquet"),
    }
    return {
        command: sorted([*result, *(f"metrics.{key}" for key in result.get("metrics", ()))])
        for command, result in found.items()
    }
