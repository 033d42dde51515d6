"""Which scored rows are new to a model, or to both of two models."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pipeline.columns.sampling import RowSample
from pipeline.duplicates.rule import BAND_NAMES, IDS, VALUES
from pipeline.duplicates.seen import FEW_DUPLICATES, Recognition, SeenRows
from pipeline.evaluate.row_scores import RowScores
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array, squared_norms, to_dense
from svm_core.stored.model import Model

PROBED_ROWS = 200


class Paired(NamedTuple):
    """Two models' scores of the same rows."""

    theirs: RowScores
    ours: RowScores
    mistaken: float = 0.0  # the share of the rows that their record takes for new, but that duplicate a row it holds


def new_rows(rows: RowScores, seen: SeenRows) -> RowScores:
    """Without the duplicates of training rows."""
    return rows.take(_unseen([seen.duplicates(rows.row_hashes)]))


def on_the_same_rows(first: RowScores, second: RowScores) -> tuple[RowScores, RowScores]:
    """Returns two models' scores of the rows that both have, in one order."""
    _, in_first, in_second = np.intersect1d(first.lots, second.lots, assume_unique=True, return_indices=True)
    return first.take(in_first), second.take(in_second)


def paired(
    theirs: RowScores, their_record: SeenRows | None, ours: RowScores, our_record: SeenRows | None, by_id: bool = False
) -> Paired:
    """The champion's and the challenger's scores of the same rows, on which neither trained.

    `ours` are new to the challenger already. The champion may have trained on a row before one of its columns was
    corrected, and then knows it by its id or by half of its columns. If both know a row in that way, as they do a
    returning customer, neither has an advantage.

    The champion's record may have a narrower notion of a duplicate than ours. So a row is not new to it either if, by
    our notion, it duplicates one that it knows. With `by_id`, the rows of one id count as duplicates too.
    """
    theirs, ours = on_the_same_rows(theirs, ours)
    if their_record is None:
        return Paired(theirs, ours)
    signs = [their_record.duplicates(theirs.row_hashes)]
    for name in sorted(theirs.row_hashes.keys() & their_record.row_hashes.keys() - {VALUES, *BAND_NAMES}):
        seen, known = their_record.row_hashes[name].recognise(theirs.row_hashes[name])
        if our_record and name in ours.row_hashes and name in our_record.row_hashes:
            also = our_record.row_hashes[name].recognise(ours.row_hashes[name])
            seen, known = seen & also.known & ~also.seen, known & also.known
        signs.append(Recognition(seen, known))
    fair = _unseen(signs)
    shared = {VALUES, *BAND_NAMES, *([IDS] if by_id else [])}
    mistaken = fair & (_duplicates_of(signs[0].seen, ours, our_record, shared) if our_record else False)
    share = float(mistaken.sum() / max(fair.sum(), 1))
    return Paired(theirs.take(fair & ~mistaken), ours.take(fair & ~mistaken), share)


def _duplicates_of(originals: Array, rows: RowScores, record: SeenRows, row_hashes: Collection[str]) -> Array:
    """Which rows share one of these hashes with one of the `originals`. Rows with common values are no duplicates."""
    rare, found = ~record.rule.is_common(rows.row_hashes[VALUES]), np.zeros(len(rows), bool)
    for name in rows.row_hashes.keys() & row_hashes:
        found |= np.isin(rows.row_hashes[name], rows.row_hashes[name][originals & rare])
    return np.asarray(found & rare)


def knows_by_heart(model: Model, sample: RowSample) -> bool:
    """Whether many of these rows nearly coincide with a support vector, as its training rows do once they are rounded.

    A new row has two vectors at much the same distance, and such a row has one that is far nearer than the next.
    """
    machine = model.machine
    if not isinstance(machine, KernelMachine) or machine.vectors.shape[0] < 2:
        return False
    X = model.preprocessor.transform(sample.columns)[:PROBED_ROWS].astype(np.float64)  # the norms below cancel
    norms, nearly_equal = squared_norms(machine.vectors), []
    for row in (X[[at]] for at in range(X.shape[0])):
        squares = norms + squared_norms(row) - 2 * to_dense(machine.vectors @ row.T).ravel()
        nearest, second = np.partition(squares, 1)[:2]
        nearly_equal.append(nearest < 0.05**2 * second)
    return bool(np.mean(nearly_equal) > 0.15)


def _unseen(signs: list[Recognition]) -> Array:
    """The rows that no sign recognises. Once the surest sign has found many, those beyond its reach are suspect too."""
    unseen = ~np.any([sign.seen for sign in signs], axis=0)
    surest = max(signs, key=lambda sign: sign.seen.sum() / max(sign.known.sum(), 1))
    return np.asarray(unseen & surest.known if surest.seen.sum() > FEW_DUPLICATES * surest.known.sum() else unseen)
