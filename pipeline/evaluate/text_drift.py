"""How familiar a text is: the share of its words and pairs that are among the commonest of the training rows."""

from typing import Any

import numpy as np

from svm_core.stored.columns import Categories
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.text import terms_of
from svm_core.stored.words import GROUP_BUCKETS

COMMON_TERMS, LEAST_ROWS = 300, 3
STRANGE = 0.5  # of the median familiarity


def text_profile(column: Categories) -> dict[str, Any]:
    """Half of the rows give the commonest terms, and the other half how familiar new rows will be."""
    words = _words(column)
    rows = np.bincount(words[::2].indices, minlength=GROUP_BUCKETS)
    common = np.argsort(-rows, kind="stable")[:COMMON_TERMS]
    common = np.sort(common[rows[common] >= LEAST_ROWS])
    shares = _familiarity(words[1::2], common)
    cut = STRANGE * float(np.median(shares)) if len(shares) else 0.0
    strange = float(np.mean(shares <= cut)) if len(shares) else 1.0
    return {"rows": len(shares), "common": common.tolist(), "cut": cut, "strange": strange}


def strange_texts(profile: dict[str, Any], column: Categories) -> Array:
    """For each text that has a word, whether it is far less familiar than the training rows."""
    return np.asarray(_familiarity(_words(column), np.array(profile["common"], int)) <= profile["cut"])


def empty_texts(column: Categories) -> Array:
    """Which rows are null or have no word."""
    return np.asarray(np.diff(terms_of(column).indptr) == 0)


def _words(column: Categories) -> Matrix:
    return terms_of(column)[:, :GROUP_BUCKETS]


def _familiarity(words: Matrix, common: Array) -> Array:
    totals = words.sum(axis=1)
    return np.asarray(words[:, common].sum(axis=1)[totals > 0] / totals[totals > 0], np.float64)
