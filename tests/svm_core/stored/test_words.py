"""Hashed terms, against terms that are counted one by one."""

import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svm_core.stored.words import GROUP_BUCKETS, MOST_CHARACTERS, term_counts, words_of

WORD = 2**32


def mixed(value):
    value = value * 0x9E3779B1 % WORD
    value = (value ^ value >> 15) * 0x9E3779B1 % WORD
    return value ^ value >> 13


def bucket(value):
    return value * 0x9E3779B1 % WORD >> 13


def naive(text):
    """As docs/format.md has it."""
    words = [[32, *map(ord, word)] for word in words_of(text)]
    hashes = [sum(mixed((point + (at << 21)) % WORD) for at, point in enumerate(word)) % WORD for word in words]
    buckets = [*map(bucket, hashes), *(bucket(a * 0x01000193 + b) for a, b in pairwise(hashes))]
    for word in ([*word, 32] for word in words):
        for piece in (word[at : at + size] for size in range(2, 6) for at in range(len(word) - size + 1)):
            value = mixed(piece[0])
            for point in piece[1:]:
                value = (value * 0x01000193 + point) % WORD
            buckets.append(GROUP_BUCKETS + bucket(value))
    return Counter(buckets)


@given(st.lists(st.text("ab É,你😀\n") | st.text(), max_size=5))
def test_the_counts_are_those_of_the_format(texts):
    counts = term_counts(texts)
    for at, text in enumerate(texts):
        assert dict(zip(counts[[at]].indices, counts[[at]].data, strict=True)) == naive(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's NOT  good!", ["it", "s", "not", "good"]),
        (unicodedata.normalize("NFD", "Café Straße"), ["café", "strasse"]),
        ("很好ok。😀", ["很", "好", "ok", "😀"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        (" ?!\ud800 ", []),
    ],
    ids=ascii,
)
def test_what_a_word_is(text, words):
    assert words_of(text) == words


def test_a_texts_counts_do_not_depend_on_its_company():
    texts = [f"row {at} of many" for at in range(6000)] + [""] * 5000 + ["the last"]
    together = term_counts(texts)
    for at in (0, 4097, 5999, 8000, 11_000):
        assert (together[[at]] != term_counts([texts[at]])).nnz == 0


def test_a_huge_text_is_read_as_far_as_the_limit():
    start = "word " * (MOST_CHARACTERS // 5)
    assert np.array_equal(term_counts([start + "other " * 2_000_000]).data, term_counts([start]).data)
