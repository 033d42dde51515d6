"""The search for a table, in steps: the target's form, rulers, the kernel, the loss, a final, and columns to drop."""

from dataclasses import replace

import numpy as np

from pipeline.config.schema import Config, Recipe
from pipeline.errors import DataError
from pipeline.prepare.gauges import Gauges
from pipeline.prepare.targets import Classes, Values
from pipeline.training.automatic import defaults
from pipeline.training.automatic.bench import QUICK, THOROUGH, Bench, Params, Score
from pipeline.training.automatic.drafting import draft, takes_rulers
from pipeline.training.automatic.final import play_final
from pipeline.training.automatic.lengths import SHARP, Learned, best_round, learn_lengths, normalised
from pipeline.training.automatic.squaring import try_squared_hinge
from pipeline.training.automatic.trying import (
    SAMPLE_BYTES_PER_ROW,
    Choice,
    bench_for,
    form_of_the_target,
    probe_of,
    sample_for,
    with_sample,
    yardstick_for,
)
from pipeline.training.automatic.useless import counters, sets_to_drop, silent_columns
from pipeline.training.automatic.walking import Search
from pipeline.training.preparing import Prepared
from pipeline.training.search.grid import with_params
from svm_core.monitor import Monitor
from svm_core.stored.inputs import Vector

OTHER_WEIGHTS = 0.015  # of the loss. A lead of other class weights tends to shrink on more rows
UNRULED = defaults.PLAIN | {"preprocess.scale": "auto"}


def choose_for_a_table(prepared: Prepared, monitor: Monitor) -> Choice:
    config, automatic = prepared.order.config, prepared.order.config.model.kernel == "auto"
    prepared, sample = with_sample(prepared, QUICK, SAMPLE_BYTES_PER_ROW)
    ruled = config.preprocess.scale == "learned" or (automatic and config.preprocess.scale == "auto")
    gauges = None
    if ruled and takes_rulers(prepared.rows.examples.preprocessor):
        gauges = normalised(draft(prepared.engine, prepared.rows, sample, config.preprocess), sample)
    elif config.preprocess.scale == "learned":
        raise DataError("preprocess.scale=learned takes no text, sparse rows or hundreds of numbers: use another scale")

    bench = bench_for("search", prepared, monitor, sample, QUICK)
    if bench is None:
        return Choice(replace(prepared, gauges=gauges), defaults.plain(config, prepared) if automatic else {})
    start = SHARP[0] if gauges else UNRULED
    form = form_of_the_target(prepared, bench, gauges, start) if automatic else {}
    base = with_params(config.recipe, form)
    learned = _learn(prepared, bench, base, gauges)
    prepared = replace(prepared, gauges=learned.final if learned else None)
    if not automatic:
        return Choice(prepared, {})
    if prepared.order.tuned:  # the rulers stay those above, so that the winner's config repeats them under `train`
        bench = bench_for("thorough", prepared, monitor, sample_for(prepared, THOROUGH), THOROUGH) or bench
        if learned:
            yardstick = yardstick_for(prepared, bench, base)
            learned = best_round("again", bench, probe_of(prepared, base), learned.draft, yardstick)
    return _search(prepared, bench, learned, form)


def _learn(prepared: Prepared, bench: Bench, base: Recipe, gauges: Gauges | None) -> Learned | None:
    return (
        learn_lengths(bench, probe_of(prepared, base), gauges, yardstick_for(prepared, bench, base)) if gauges else None
    )


def _search(prepared: Prepared, bench: Bench, learned: Learned | None, form: Params) -> Choice:
    config, tuned = prepared.order.config, prepared.order.tuned
    decisions = defaults.decisions(config, prepared)
    base = with_params(config.recipe, form | decisions)
    yardstick = yardstick_for(prepared, bench, base, config.tune.metric if tuned else None)
    gauges, budget = learned.by_fold if learned else [], THOROUGH if tuned else QUICK
    search = Search(bench, base, defaults.named(config), gauges, yardstick, budget.moves)
    weights, *other_weights = defaults.class_weights(config, prepared)

    families = [search.start(kernel, scale) | weights for kernel, scale in _families(config, prepared, bool(learned))]
    if learned:
        families[0] |= learned.best.params
    plain, *starts = search.scores([UNRULED, *families])
    tops = _walk_each_kernel(search, starts or [plain], budget.leaps)
    if np.isinf(yardstick.loss(yardstick.best(search.tried))):
        return Choice(prepared, defaults.plain(config, prepared), tried=search.tried)
    search.look_between(tops)
    try_squared_hinge(prepared, search)
    search.narrow(budget.halvings)

    if bench.sample.class_totals.min() / bench.sample.class_totals.sum() > 1.5 * _least_share(prepared):
        other_weights = []  # they would mean something else on all the rows
    winner, final = play_final(prepared, search, budget, search.cheapest_of_the_best())
    winner = search.refined(winner, other_weights, OTHER_WEIGHTS)
    if isinstance(prepared.target, Values):
        winner = search.refined(winner, [{"epsilon": 0.03}, {"epsilon": 0.3}])
    if learned and not (config.data.features or config.preprocess.drop):
        winner = _without_useless(search, winner, learned, prepared)
    rows = (len(bench.folds[0][0]), bench.judging_rows)
    params = winner.params | form | decisions
    return Choice(prepared, params, yardstick.metric, winner, plain, search.tried, rows, bench.key, final)


def _walk_each_kernel(search: Search, starts: list[Score], leaps: bool) -> list[Score]:
    """The best that each reaches, from its best start. The most promising goes first, so that others can stop early."""
    yardstick, tops = search.yardstick, dict[str, Score]()
    for start in sorted(starts, key=yardstick.loss):
        if (kernel := start.params["kernel"]) not in tops:
            leader = yardstick.best(list(tops.values())) if tops else None
            tops[kernel] = search.walk(start, leader)
            if leaps:
                tops[kernel] = yardstick.best([tops[kernel], search.walk(search.leap(start), leader)])
    return list(tops.values())


def _without_useless(search: Search, winner: Score, learned: Learned, prepared: Prepared) -> Score:
    """A silent counter goes whatever the score, since all later rows lie beyond its end. Others must not be missed."""
    silent = silent_columns(learned, search.bench.sample)
    gone = silent & counters(search.bench.sample, prepared.rows.statistics)
    if 0 < len(gone) < len(learned.importance):
        (without,) = search.scores([winner.params | {"preprocess.drop": sorted(gone)}])
        winner = winner if without.problem else without
    smaller = search.scores([winner.params | {"preprocess.drop": each} for each in sets_to_drop(learned, silent, gone)])
    return [winner, *(score for score in smaller if not search.yardstick.beats(winner, score))][-1]


def _least_share(prepared: Prepared) -> float:
    return float(prepared.class_totals.min() / prepared.class_totals.sum())


def _families(config: Config, prepared: Prepared, ruled: bool) -> list[tuple[str, str]]:
    """The kernels to try, each with a scale. The one on rulers is first."""
    if (scale := config.preprocess.scale) != "auto":
        return [(kernel, scale) for kernel in ("laplacian", "rbf", "linear")]
    inputs, scales = prepared.rows.examples.preprocessor.inputs, ["auto", "minmax"]
    if all(isinstance(spec, Vector) for spec in inputs) and isinstance(prepared.target, Classes):
        scales.append("none")  # as for embeddings, whose parts share a unit
    linear = scales if prepared.rows.examples.preprocessor.sparse else scales[:1]
    first = ("laplacian", "learned" if ruled else "minmax")
    return [first, *(("rbf", each) for each in scales), *(("linear", each) for each in linear)]
