"""The work and the memory that long texts take."""

import re
import string
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.columns.hashing import column_hashes
from pipeline.columns.kinds.text import TextKind
from pipeline.columns.sampling import select
from pipeline.config.schema import Preprocess
from svm_core.stored import text
from svm_core.stored.columns import Categories
from svm_core.stored.matrices import size_in_bytes, stack
from svm_core.stored.text import Text, terms_of


@pytest.fixture(scope="module")
def texts():
    draw = np.random.default_rng(0)
    words = np.array(["".join(draw.choice(list(string.ascii_lowercase), 6)) for _ in range(2000)])
    return [" ".join(draw.choice(words, 500)) for _ in range(200)]


@pytest.fixture
def counted(monkeypatch):
    """The texts whose terms have been counted."""
    found, count = [], text.term_counts
    monkeypatch.setattr(text, "term_counts", lambda texts: found.extend(filter(None, texts)) or count(texts))
    return found


def fitted(column):
    kind = TextKind()
    return kind.fit(Text("t"), kind.summarise(column), len(column.codes), Preprocess()).spec


def test_only_the_selected_texts_are_counted_and_only_once(texts, counted):
    column = select({"t": Text("t").read_list(texts)}, np.array([3, 50, 51]))["t"]
    fitted(column).encode(column, None)
    assert counted == [texts[3], texts[50], texts[51]]


def test_threads_share_one_count(texts, counted):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(terms_of, [Text("t").read_list(texts)] * 4))
    assert counted == texts


def test_encoding_takes_little_memory_beyond_its_result(texts):
    column = Text("t").read_list(texts * 3)
    spec = fitted(column)
    tracemalloc.start()
    try:
        X = spec.encode(column, None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * size_in_bytes(X)


def test_a_rows_features_do_not_depend_on_the_rows_around_it(texts):
    spec, fill = fitted(Text("t").read_list(texts[:10])), np.zeros(1)
    values = [None, *texts[:30], "", "zzz", None, texts[0]]
    together = spec.encode(spec.read_list(values), fill)
    alone = stack([spec.encode(spec.read_list([value]), fill) for value in values])
    assert (together != alone).nnz == 0
    assert spec.encode(spec.read_list([]), fill).shape == (0, spec.width)


@given(st.text("aÉß ,.\\]\n\x1c\x85\xa0\u3000\u3002") | st.text())
def test_a_texts_hash_is_the_one_that_stored_models_recorded(value):
    gaps = rf"[\s{re.escape(string.punctuation)}\u3001\u3002\uff01\uff0c\uff1f]+"
    plain, codes = re.sub(gaps, " ", value.casefold()).strip() or value, np.zeros(1, int)
    assert TextKind().hashes(Text("t"), Categories(codes, [value])) == column_hashes(Categories(codes, [plain]), "t")
