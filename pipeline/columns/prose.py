"""Telling free text from names, addresses and ids."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from svm_core.stored.columns import Categories
from svm_core.stored.words import MOST_CHARACTERS, is_unspaced

JUDGED_TEXTS, JUDGED_CHARACTERS = 1000, 400
PHRASE_WORDS, SENTENCE_WORDS, CHARACTERS_PER_WORD = 3, 6, 2  # the last in a script without spaces
LEAST_PHRASES, MOST_CAPITALISED, MOST_NUMBERED = 0.25, 0.7, 0.8
_HOUSE_NUMBER = re.compile(r"^\d{1,5}\w?,? [^.!?]{1,80}$")
# For lines in capitals, whose letter case cannot tell a name from a phrase.
_STREET = re.compile(
    r"\b(STREET|ST|ROAD|RD|AVENUE|AVE|LANE|LN|DRIVE|DR|WAY|COURT|CT|PLACE|PL|BOULEVARD|BLVD|CLOSE|TERRACE|SQUARE|HWY"
    r"|PO BOX|RUE|VIA|CALLE|RUA|AVENIDA)\b|(STRASSE|STR|WEG|PLATZ|ALLEE|STRAAT)\.? \d"
)
_PERSON = re.compile(r"\b(MR|MRS|MS|MISS|DR|PROF)\b|^[^\s\d]+,( [^\s\d]+){1,3}$")  # a title, or SURNAME, GIVEN NAMES
_LETTERS = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")  # a word, also within UBER*TRIP or AMAZON.COM
NAME_WORDS = 3  # a given name, a middle name and a surname
KEYWORD_SHARE = 0.05  # of the lines. The commonest English given names and surnames are rarer


def mean_characters(column: Categories) -> int:
    lengths = np.array([*map(len, column.names), 0])
    return int(np.minimum(lengths, MOST_CHARACTERS)[column.codes].mean())


def is_prose(texts: Sequence[str]) -> bool:
    """Whether these distinct strings are phrases or sentences, and not names, addresses or ids."""
    judged = [text[:JUDGED_CHARACTERS] for text in texts[:: -(-len(texts) // JUDGED_TEXTS) or 1] if text.strip()]
    if judged and _share(map(str.isupper, judged)) > MOST_CAPITALISED and _are_lines_in_capitals(judged):
        return True
    if not judged or np.mean([bool(_HOUSE_NUMBER.search(text)) for text in judged]) > MOST_NUMBERED:
        return False
    words = [[word for word in text.split() if _is_word(word)] for text in judged]
    sizes = np.array([len(own) for own in words]) + [_unspaced_words(text) for text in judged]
    capitalised = sum(word[0].isupper() for own in words for word in own) / max(sizes.sum(), 1)
    if capitalised > MOST_CAPITALISED:  # as names are, but also headlines
        return bool(sizes.mean() >= SENTENCE_WORDS)
    return bool(np.mean(sizes >= PHRASE_WORDS) >= LEAST_PHRASES)


def _are_lines_in_capitals(lines: Sequence[str]) -> bool:
    """Whether these are short lines as on a card statement: words that recur, often among numbers and codes."""
    if _share(map(_STREET.search, lines)) > 0.5 or _share(map(_PERSON.search, lines)) > 0.5:
        return False
    house_numbers = [len(line.split()[0]) for line in lines if _HOUSE_NUMBER.search(line)]
    if (
        len(house_numbers) > MOST_NUMBERED * len(lines) and len(set(house_numbers)) > 1
    ):  # a card's digits have one width
        return False
    words = [set(_LETTERS.findall(line)) if " " in line.strip() else set() for line in lines]
    lines_with = Counter(word for own in words for word in own)
    recurring = {word for word, count in lines_with.items() if 1 < count < len(lines)}  # an id's prefix is in all
    if _share(own & recurring for own in words) < LEAST_PHRASES:
        return False
    has_code = (any(map(str.isdigit, line)) or "*" in line for line in lines)
    has_words = (sum(len(word) > 2 for word in own) > 1 for own in words)
    if _share(map(all, zip(has_code, has_words, strict=True))) >= LEAST_PHRASES:
        return True
    if _share(len(own) > NAME_WORDS for own in words) >= LEAST_PHRASES:
        return True
    # As short as names are. Then it takes a few keywords, such as trades, among words that are mostly rare.
    keywords = {word for word in recurring if lines_with[word] >= max(KEYWORD_SHARE * len(lines), 3)}
    return _share(len(own) == NAME_WORDS and len(own & keywords) == 1 for own in words) > 0.5


def _share(flags: Iterable[object]) -> float:
    return float(np.mean(list(map(bool, flags))))


def _is_word(word: str) -> bool:
    """Mostly letters, as codes and hexadecimal groups are not."""
    letters = sum(map(str.isalpha, word))
    return 2 * letters >= len(word) and "@" not in word and not any(map(str.isdigit, word))


def _unspaced_words(text: str) -> int:
    """Less the first, which `split` has counted."""
    return 0 if text.isascii() else max(sum(map(is_unspaced, text)) // CHARACTERS_PER_WORD - 1, 0)
