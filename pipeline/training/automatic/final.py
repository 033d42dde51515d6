"""The search's final: its best candidates meet again on more rows, since more rows can pay for a sharper model."""

from dataclasses import replace

import numpy as np

from pipeline.prepare.gauges import Gauges
from pipeline.training.automatic.bench import Budget, Params, Score
from pipeline.training.automatic.trying import Final, bench_for, sample_for
from pipeline.training.automatic.walking import Search
from pipeline.training.preparing import Prepared

LEAST_GROWTH, MOST_GROWTH = 1.8, 4  # of the rows that a candidate is fitted on
MOST_SHARE = 0.4  # of the training rows, so that a finalist costs a sixth of the whole fit at most
JUDGING_ROWS, MOVES = 3000, 3
CLOSE = 1.2  # times the favourite's loss, for another kernel to take part
LEAD = 0.03  # of the loss, to take the favourite's place. Less is often chance


def play_final(
    prepared: Prepared, search: Search, budget: Budget, favourite: Score, gauges: Gauges | None
) -> tuple[Score, Final | None]:
    """The winner, with its score in `search`. There is no final unless the table has many more rows than that used."""
    large = _on_more_rows(prepared, search, budget, gauges)
    if large is None:
        return favourite, None
    few, more = (len(each.bench.folds[0][0]) for each in (search, large))
    # Half of the trend from few rows to more is taken to go on, for no further than it has been seen.
    trust = min(1.0, np.log(prepared.rows.statistics.rows / more) / np.log(max(more / few, LEAST_GROWTH)) / 2)

    def outlook(params: Params) -> float:
        """Its loss on all the rows. One row more keeps chance from deciding among nearly perfect models."""
        before, after = (each.yardstick.loss(each.score(params)) for each in (search, large))
        slack = 1 / large.yardstick.rows if large.yardstick.direction > 0 else 1e-300
        return float((after + slack) * ((after + slack) / (before + slack)) ** trust) if np.isfinite(before) else np.inf

    leader, field = favourite.params, _rival(search, favourite)
    for _ in range(MOVES):
        field = [leader, *field, *search.sharper(leader)]
        for each in (search, large):  # in one batch, for the workers to share
            each.scores(field)
        best, field = min(field, key=outlook), []
        if not outlook(best) < (1 - LEAD) * outlook(leader):
            break
        leader = best
    return search.score(leader), Final(more, large.score(favourite.params), large.score(leader), large.tried)


def _on_more_rows(prepared: Prepared, search: Search, budget: Budget, gauges: Gauges | None) -> Search | None:
    rows = min(MOST_GROWTH * budget.fit_rows, MOST_SHARE * prepared.rows.statistics.rows)
    if prepared.order.tuned:
        rows = min(rows, prepared.order.config.tune.max_rows / 1.5)
    if rows < LEAST_GROWTH * budget.fit_rows:
        return None
    larger = Budget(sample_rows=int(1.5 * rows), fit_rows=int(rows), judging_rows=JUDGING_ROWS, moves=MOVES)
    bench = bench_for("final", prepared, search.bench.monitor, sample_for(prepared, larger), larger)
    if bench is None:
        return None
    yardstick, by_fold = (
        search.yardstick._replace(rows=bench.judging_rows),
        [gauges] * len(bench.folds) if gauges else [],
    )
    return replace(search, bench=bench, gauges=by_fold, yardstick=yardstick, tried=[])


def _rival(search: Search, favourite: Score) -> list[Params]:
    """The best of another kernel that can gain from more rows, if it came close."""
    loss, out = search.yardstick.loss, ("linear", favourite.params["kernel"])
    others = [
        each for each in search.tried if each.params["kernel"] not in out and loss(each) < CLOSE * loss(favourite)
    ]
    return [search.yardstick.best(others).params] if others else []
