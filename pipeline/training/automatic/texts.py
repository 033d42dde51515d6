"""The search for rows with text: a linear model, whose numbers bend by their ramps."""

from dataclasses import replace

import numpy as np

from pipeline.training.automatic import defaults
from pipeline.training.automatic.bench import QUICK, THOROUGH, Yardstick
from pipeline.training.automatic.trying import (
    Choice,
    bench_for,
    form_of_the_target,
    with_sample,
    yardstick_for,
)
from pipeline.training.automatic.walking import HOPELESS, Search, rounded
from pipeline.training.preparing import Prepared
from pipeline.training.search.grid import with_params
from svm_core.monitor import Monitor

TEXT_BYTES_PER_ROW = 10_000
TEXT_STRIDES = {"linear": (2.5, 1.0)}


def choose_with_text(prepared: Prepared, monitor: Monitor, texts: list[str]) -> tuple[Choice, bool]:
    """The best linear model, and whether one without the texts could match it."""
    config, budget = prepared.order.config, THOROUGH if prepared.order.tuned else QUICK
    prepared, sample = with_sample(prepared, budget, TEXT_BYTES_PER_ROW)
    start = defaults.for_text(config, prepared)
    bench = bench_for("text", prepared, monitor, sample, budget, row_bytes=0)  # a linear fit costs little on any rows
    if bench is None:
        return Choice(prepared, defaults.plain(config, prepared) | start), False
    form = form_of_the_target(prepared, bench, None, start | {"preprocess.scale": "auto"})
    decisions = form | defaults.decisions(config, prepared)
    base = with_params(config.recipe, decisions)
    yardstick = yardstick_for(prepared, bench, base, config.tune.metric if prepared.order.tuned else None)
    search = Search(bench, base, defaults.named(config), [], yardstick, budget.moves, TEXT_STRIDES)
    winner = search.walk(*search.scores([start | defaults.class_weights(config, prepared)[0]]))
    if np.isinf(yardstick.loss(winner)):
        return Choice(prepared, defaults.plain(config, prepared) | start, tried=search.tried), False
    others = sorted({spec.name for spec in sample.inputs} - {*texts, *config.preprocess.drop})
    if others and not config.data.features:
        (alone,) = search.scores([winner.params | {"preprocess.drop": [*config.preprocess.drop, *others]}])
        winner = winner if yardstick.beats(winner, alone) else alone
    rows = (len(bench.folds[0][0]), bench.judging_rows)
    params = winner.params | decisions
    if "C" in winner.params:  # a linear model's best C falls about with the root of its rows
        params["C"] = rounded(params["C"] * np.sqrt(rows[0] / prepared.rows.statistics.rows))
    choice = Choice(prepared, params, yardstick.metric, winner, None, search.tried, rows, bench.key)

    if not others or config.data.text or config.data.features:
        return choice, False
    (without,) = search.scores([winner.params | {"preprocess.drop": [*config.preprocess.drop, *texts]}])
    return choice, bool(without.problem) or yardstick.loss(without) < HOPELESS * yardstick.loss(winner)


def better_of(with_text: Choice, other: Choice, texts: list[str]) -> Choice:
    """The model without the texts, unless they make a better one."""
    assert with_text.winner is not None
    tried, metric = [*with_text.tried, *other.tried], with_text.metric
    yardstick = Yardstick(metric, other.prepared.order.learner.task.directions[metric], with_text.rows[1])
    rival = yardstick.best(other.tried) if other.final else other.winner  # a final's winner is not the best on few rows
    if rival is None or yardstick.beats(with_text.winner, rival):
        return replace(with_text, tried=tried)
    dropped = {*texts, *other.params.get("preprocess.drop", other.prepared.order.config.preprocess.drop)}
    return replace(other, params=other.params | {"preprocess.drop": sorted(dropped)}, tried=tried)
