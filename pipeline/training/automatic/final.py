"""The search's final: its best candidates meet again on more rows, since more rows can pay for a sharper model."""

from dataclasses import replace

import numpy as np

from pipeline.training.automatic.bench import Bench, Budget, Params, Score
from pipeline.training.automatic.trying import Final, bench_for, sample_for
from pipeline.training.automatic.walking import CLOSE, Search
from pipeline.training.preparing import Prepared

LEAST_GROWTH, MOST_GROWTH = 1.8, 4  # of the rows that a candidate is fitted on
MOST_SHARE = 0.4  # of the training rows, so that a finalist costs a sixth of the whole fit at most
LEAST_REAL_GROWTH = 1.5  # once the sample is cut to its bytes
JUDGING_ROWS, LEAST_CLASS_JUDGES, MOVES = 3000, 200, 3
LEAD = 0.03  # of the loss, to take the favourite's place. Less is often chance


def play_final(prepared: Prepared, search: Search, budget: Budget, favourite: Score) -> tuple[Score, Final | None]:
    """The winner, with its score in `search`. There is no final unless the table has many more rows than that used."""
    leader, field = favourite.params, _rivals(search, favourite)
    large = _on_more_rows(prepared, search, budget) if field or search.sharper(leader) else None
    if large is None:
        return favourite, None
    few, more = (len(each.bench.folds[0][0]) for each in (search, large))
    # Half of the trend from few rows to more is taken to go on, for no further than it has been seen.
    trust = min(1.0, np.log(prepared.rows.statistics.rows / more) / np.log(more / few) / 2)
    if prepared.order.config.model.max_vectors:  # such a model cannot grow with its rows
        trust = 0.0

    def outlook(params: Params) -> float:
        """Its loss on all the rows. One row more keeps chance from deciding among nearly perfect models."""
        if (small := search.score(params)).problem or small.degenerate:
            return np.inf
        slack = 1 / large.yardstick.rows if large.yardstick.direction > 0 else 1e-300
        before, after = search.yardstick.loss(small) + slack, large.yardstick.loss(large.score(params)) + slack
        return float(after * (after / before) ** trust) if np.isfinite(before) else np.inf

    for _ in range(MOVES):
        field = [leader, *field, *search.sharper(leader)]
        for each in (search, large):  # in one batch, for the workers to share
            each.scores(field)
        best, field = min(field, key=outlook), []
        if not outlook(best) < (1 - LEAD) * outlook(leader):
            break
        leader = best
    return search.score(leader), Final(more, large.score(favourite.params), large.score(leader), large.tried)


def _on_more_rows(prepared: Prepared, search: Search, budget: Budget) -> Search | None:
    rows = min(MOST_GROWTH * budget.fit_rows, MOST_SHARE * prepared.rows.statistics.rows)
    if prepared.order.tuned:
        rows = min(rows, prepared.order.config.tune.max_rows / 1.5)
    if rows < LEAST_GROWTH * budget.fit_rows:
        return None
    larger = Budget(sample_rows=int(1.5 * rows), fit_rows=int(rows), judging_rows=JUDGING_ROWS, moves=MOVES)
    bench = bench_for("final", prepared, search.bench.monitor, sample_for(prepared, larger), larger)
    if bench is None or not _tells_more(bench, search.bench):
        return None
    yardstick = search.yardstick._replace(rows=bench.judging_rows)
    by_fold = [prepared.gauges] * len(bench.folds) if prepared.gauges else []
    return replace(search, bench=bench, gauges=by_fold, yardstick=yardstick, tried=[])


def _tells_more(bench: Bench, first: Bench) -> bool:
    """A sample of wide rows can hardly grow, and a few rows of a rare class would leave the final to chance."""
    judges = np.concatenate([bench.sample.codes[judging] for _, judging in bench.folds])
    if len(bench.sample.target.classes) == 2 and np.bincount(judges, minlength=2).min() < LEAST_CLASS_JUDGES:
        return False
    return len(bench.folds[0][0]) >= LEAST_REAL_GROWTH * len(first.folds[0][0])


def _rivals(search: Search, favourite: Score) -> list[Params]:
    """The best of each other kernel and loss that can gain from more rows, if it came close."""
    loss, best = search.yardstick.loss, dict[tuple[str, str | None], Params]()
    for each in sorted(search.tried, key=loss):
        if each.form != favourite.form and each.params["kernel"] != "linear" and loss(each) < CLOSE * loss(favourite):
            best.setdefault(each.form, each.params)
    return list(best.values())
