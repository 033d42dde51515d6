"""A model's scores on a sample of each day of a window, on both sides of its cut."""

import operator
from collections import Counter
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.sampling import select
from pipeline.columns.targets import Target
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.times import days_of
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.testing import TestRows
from pipeline.prepare.examples import Examples, scoring_chunks
from pipeline.prepare.first_pass import DailyLabels
from pipeline.splitting.windows import read_times
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

MOST_ROWS, MOST_DAYS = 100_000, 500  # a day then has at least 200 rows, on which a correlation is good to 0.07


def daily_scores(model: Model, target: Target, test: TestRows, daily: DailyLabels) -> RowScores:
    """Scores some rows of each of the newest days that `daily` counts. The result's `groups` are their days."""
    window, sizes = test.split.window, Counter[int]()
    assert window is not None
    for (day, _), rows in daily.rows.items():
        sizes[day] += rows
    days = np.array(sorted(sizes)[-MOST_DAYS:])
    shares = MOST_ROWS / len(days) / np.array([sizes[day] for day in days])
    whole = replace(test, split=replace(test.split, window=replace(window, cut=window.start)), by=(), without=None)
    examples = whole.examples(model.preprocessor, target, None)[0]
    chunks = scoring_chunks(test.engine, test.dataset, examples.roles, model.preprocessor)
    scoring = replace(model, seen_rows=None).on(test.engine.device)
    shared = (examples, scoring, days, shares, test.engine.threads_for(len(chunks)))
    found: RowScores = reduce(operator.add, test.engine.stream(_score_chunk, chunks, *shared))
    return found


def _score_chunk(chunk: Chunk, examples: Examples, model: Model, days: Array, shares: Array, threads: int) -> RowScores:
    def score(batch: Batch) -> RowScores:
        window, (rows, truth, columns) = examples.split.window, examples.choose(batch)
        assert window is not None
        own_days = days_of(read_times(batch.table, window.column)[rows], window.zone)
        share = np.interp(own_days, days, shares, left=0)
        drawn = mix(batch.row_ids[rows], 2**32 + 4) / 2.0**64 < share
        scores = model.score(model.preprocessor.transform(select(columns, rows[drawn])), threads)
        return RowScores.of(mix(batch.row_ids[rows[drawn]], 2**32 + 3), truth[drawn], scores, own_days[drawn], {})

    return reduce(operator.add, (batch.apply(score) for batch in examples.batches(chunk)))
