"""Texts as counts of hashed terms: words, pairs of words, and character n-grams.

Stored models depend on every constant here, and docs/format.md describes them. The work is done on whole arrays of
characters, in integer arithmetic, so it gives the same terms in every process and needs no compiler.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from .matrices import Array, Matrix, stack, to_sparse

BUCKET_BITS = 19
GROUP_BUCKETS = 1 << BUCKET_BITS  # words and pairs share the first group, and n-grams have the second
BUCKETS = 2 * GROUP_BUCKETS
NGRAM_LENGTHS = range(2, 6)  # the spaces around a word count
MOST_CHARACTERS = 30_000  # that are read of one text

_GAP, _LETTER, _ALONE = range(3)
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_SPACE = np.uint32(ord(" "))
_BASE, _SPREAD = np.uint32(0x01000193), np.uint32(0x9E3779B1)
_BLOCK_CHARACTERS, _BLOCK_TEXTS = 1 << 15, 1 << (32 - BUCKET_BITS - 1)  # so that a row and a bucket fit in 32 bits


def term_counts(texts: Sequence[str]) -> Matrix:
    """Counts the terms of each text: (texts, BUCKETS), sparse."""
    return stack([_count(block) for block in _blocks(texts)])


def words_of(text: str) -> list[str]:
    """In lower case, without punctuation. In a script without spaces each character is a word, and so is an emoji."""
    characters, _ = _spaced([_folded(text)])
    return characters.tobytes().decode("utf-32-le").split()


def is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold()


def _blocks(texts: Sequence[str]) -> Iterator[list[str]]:
    """At least one, and each small enough for the processor's cache."""
    block: list[str] = []
    size = 0
    for text in map(_folded, texts):
        if size >= _BLOCK_CHARACTERS or len(block) == _BLOCK_TEXTS:
            yield block
            block, size = [], 0
        block.append(text)
        size += len(text)
    yield block


@cache
def _role(point: int) -> int:
    category = unicodedata.category(chr(point))
    if category[0] in "LNM":
        return _ALONE if is_unspaced(chr(point)) else _LETTER
    return _ALONE if category in ("So", "Sc") else _GAP


def _roles(points: Array) -> Array:
    present = np.flatnonzero(np.bincount(points))
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = list(map(_role, present.tolist()))
    return np.asarray(table[points])


def _spaced(texts: list[str]) -> tuple[Array, Array]:
    """The words' code points, with one space before each word and one at the very end; and the text of each."""
    points = np.frombuffer(" ".join(["", *texts, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
    owners = np.repeat(np.arange(len(texts) + 1, dtype=np.uint32), [*(len(text) + 1 for text in texts), 1])
    roles = _roles(points)
    kept = np.flatnonzero(roles != _GAP)
    begins = (roles[kept] == _ALONE) | (roles[kept - 1] != _LETTER)
    places = np.arange(len(kept)) + np.cumsum(begins)
    characters = np.full(len(kept) + begins.sum() + 1, _SPACE, "<u4")
    characters[places] = points[kept]
    rows = np.zeros(len(characters), np.uint32)
    rows[places], rows[places[begins] - 1] = owners[kept], owners[kept[begins]]
    return characters, rows


def _count(texts: list[str]) -> Matrix:
    characters, rows = _spaced(texts)
    keys = np.concatenate(
        [
            (own << (BUCKET_BITS + 1)) | buckets
            for own, buckets in (*_words(characters, rows), *_ngrams(characters, rows))
        ]
    )
    keys.sort()
    firsts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
    counts, keys = np.diff(firsts, append=len(keys)), keys[firsts]
    starts = np.append(keys.searchsorted(np.arange(len(texts), dtype=np.uint32) << (BUCKET_BITS + 1)), len(keys))
    parts = (counts.astype(np.float32), (keys & (BUCKETS - 1)).astype(np.int32), starts.astype(np.int32))
    return to_sparse(parts, (len(texts), BUCKETS))


def _words(characters: Array, rows: Array) -> Iterator[tuple[Array, Array]]:
    """The rows and buckets of the words, then those of the pairs."""
    spaces = np.flatnonzero(characters == _SPACE)
    offsets = np.arange(spaces[-1]) - np.repeat(spaces[:-1], np.diff(spaces))
    terms = _mixed(characters[:-1] + (offsets.astype(np.uint32) << 21))
    hashes, own = np.add.reduceat(terms, spaces[:-1], dtype=np.uint32), rows[spaces[:-1]]
    yield own, _buckets(hashes)
    together = own[1:] == own[:-1]
    yield own[1:][together], _buckets((hashes[:-1] * _BASE + hashes[1:])[together])


def _ngrams(characters: Array, rows: Array) -> Iterator[tuple[Array, Array]]:
    """The rows and buckets of the character n-grams of each length. A space may only begin or end one."""
    letters, hashes = characters != _SPACE, _mixed(characters)
    whole = np.ones(len(characters) - 1, bool)
    for length in NGRAM_LENGTHS:
        hashes = hashes[:-1] * _BASE + characters[length - 1 :]
        if length > 2:
            whole = whole[:-1] & letters[length - 2 : -1]
        yield rows[: len(hashes)][whole], _buckets(hashes[whole]) | GROUP_BUCKETS


def _mixed(values: Array) -> Array:
    values = values * _SPREAD
    values ^= values >> 15
    values *= _SPREAD
    return np.asarray(values ^ (values >> 13))


def _buckets(hashes: Array) -> Array:
    return np.asarray((hashes * _SPREAD) >> (32 - BUCKET_BITS))
