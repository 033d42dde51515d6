"""Telling free text from names and ids, by whether its words recur. Letter case never counts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from svm_core.stored.columns import Categories
from svm_core.stored.words import MOST_CHARACTERS, is_unspaced, words_of

JUDGED_TEXTS, JUDGED_CHARACTERS = 1000, 400
# These are set by hand, and lean towards text: the search drops a text column that does not help.
LEAST_PHRASES = 0.25  # of the lines
NAME_WORDS, SENTENCE_WORDS = 3, 6  # the first is a given name, a middle name and a surname
KEYWORD_SHARE = 0.05  # of the lines. The commonest English given names and surnames are rarer
PREFIX_SHARE = 0.9  # a word in more of the lines tells nothing, as the prefix of an id does


def mean_characters(column: Categories) -> int:
    lengths = np.array([*map(len, column.names), 0])
    return int(np.minimum(lengths, MOST_CHARACTERS)[column.codes].mean())


def is_prose(texts: Sequence[str]) -> bool:
    """Whether these distinct strings are sentences, or phrases whose words recur, and not names or ids."""
    lines = [text[:JUDGED_CHARACTERS] for text in texts[:: -(-len(texts) // JUDGED_TEXTS) or 1] if text.strip()]
    words = list(map(_words, lines))
    lines_with = Counter(word for own in words for word in set(own) if len(word) > 1)
    recurring = {word for word, count in lines_with.items() if 1 < count <= PREFIX_SHARE * len(lines)}
    keywords = {word for word in recurring if lines_with[word] >= max(KEYWORD_SHARE * len(lines), 3)}

    def is_phrase(line: str, own: list[str]) -> bool:
        if len(own) >= SENTENCE_WORDS:
            return True
        if recurring.isdisjoint(own):
            return False
        if len(own) > NAME_WORDS:
            return True
        if any(map(str.isdigit, line)):  # as on a card statement. A name has no digits, and an id has no two words
            return sum(len(word) > 2 for word in own) > 1
        # As long as a name, whose common words come first and whose surname is rare.
        return len(own) == NAME_WORDS and (own[2] in keywords or (own[1] in keywords and own[0] not in keywords))

    return bool(lines) and sum(map(is_phrase, lines, words)) >= LEAST_PHRASES * len(lines)


def _words(line: str) -> list[str]:
    """As a model splits them, less codes and e-mail addresses. An id or a URL, which has no space, has none."""
    pieces = [piece for piece in line.split() if "@" not in piece]
    if len(pieces) < 2 and (line.isascii() or not any(map(is_unspaced, line))):
        return []
    return [word for word in words_of(" ".join(pieces)) if not any(map(str.isdigit, word))]
