"""Blocked cross-validation, for a table with groups of adjacent rows whose targets are correlated."""

import logging
import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.columns.sampling import select
from pipeline.data.chunks import Batch, Chunk
from pipeline.duplicates.seen import MOST_VALUES
from pipeline.prepare.examples import Examples
from pipeline.splitting import families
from pipeline.splitting.periods import Occurrences

log = logging.getLogger(__name__)


def with_blocks(engine: Engine, examples: Examples, chunks: list[Chunk]) -> Examples:
    """Has the folds keep blocks of adjacent rows together, if the table has such groups.

    The holdout does not: the blocks' size changes as the data grows, and a row must never change sides.
    """
    if not (size := _block_rows(examples, chunks[0])):
        return examples
    found = "groups of adjacent rows have correlated targets"
    if examples.split.holdout:
        log.warning(
            "%s, and the holdout splits these groups, so the test score is optimistic for new groups: "
            "name a column that identifies them in data.id, or give data.test",
            found,
        )
    occurrences = reduce(operator.add, engine.stream(_occurrences, chunks, examples, size))
    across = occurrences.repeated()
    if len(across.hashes) and len(occurrences.hashes) == MOST_VALUES:
        log.info("%s, but the folds keep duplicates together instead: the rows are too many to do both", found)
        return examples
    log.info("%s, so the folds keep blocks of %d rows together", found, size)
    return replace(examples, block_rows=size, across_blocks=across)


def _block_rows(examples: Examples, chunk: Chunk) -> int:
    """Looks among the first training rows. Duplicates count once, or they would pass for such groups."""

    def of_batch(batch: Batch) -> int:
        rows, truth, columns = examples.choose(batch)
        distinct = np.sort(np.unique(examples.groups(batch, columns)[rows], return_index=True)[1])
        targets = examples.target.signals(truth[distinct])
        return families.block_rows(examples.preprocessor.inputs, select(columns, rows[distinct]), targets)

    first = next(examples.batches(replace(chunk, batch_rows=min(chunk.batch_rows, families.ROWS))))
    return first.apply(of_batch)


def _occurrences(chunk: Chunk, examples: Examples, size: int) -> Occurrences:
    """Returns the first and the last block of each row's duplicates."""

    def of_batch(batch: Batch) -> Occurrences:
        rows, _, columns = examples.choose(batch)
        blocks = batch.row_ids[rows] // size
        return Occurrences.of(examples.groups(batch, columns)[rows], blocks, blocks)

    return reduce(operator.add, (batch.apply(of_batch) for batch in examples.batches(chunk)))
