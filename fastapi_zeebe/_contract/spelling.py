"""Deciding whether two names are two spellings of one name."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache, lru_cache

from spellchecker import SpellChecker

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_SHORTEST_TYPO = 5
_LONG_WORD = 7
_LONGEST_NAME = 100
# A word this many times rarer than the other spelling counts as a typo, though the dictionary has it ("oder").
_RARITY_RATIO = 1000
_VOWELS = set("aeiou")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def folded(name: str) -> str:
    """The name in lower case and without separators."""
    return "".join(words_of(name))


def is_typo(one: str, other: str) -> bool:
    """Whether the names differ by one slip in one word, and only one of the two is then a real word.

    Plurals and numbers never count as slips.
    """
    if len(words_of(one)) != len(words_of(other)):
        return False
    differing = [pair for pair in zip(words_of(one), words_of(other), strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    if len(long) < _SHORTEST_TYPO or not long.isalpha() or short[0] != long[0]:
        return False
    at = next((index for index, letter in enumerate(short) if letter != long[index]), len(short))
    if not (_is_swap(short, long, at) or _is_omission(short, long, at) or _is_other_vowel(short, long, at)):
        return False
    rare, common = sorted(_english()[word] for word in (short, long))
    if common:
        return common > rare * _RARITY_RATIO
    # In jargon or another language, only a swap in a long word is unlikely to make another word.
    return len(long) >= _LONG_WORD and _is_swap(short, long, at)


@cache
def _english() -> SpellChecker:
    """Word frequencies. Loaded lazily, since it takes a tenth of a second and few checks need it."""
    return SpellChecker(language="en")


def _is_swap(one: str, other: str, at: int) -> bool:
    return len(one) == len(other) and one[at : at + 2] == other[at : at + 2][::-1] and one[at + 2 :] == other[at + 2 :]


def _is_omission(short: str, long: str, at: int) -> bool:
    # A last letter may make a plural, a tense or a person of the word: price, prices, priced, pricer.
    is_ending = at == len(short) and long[-1] in "sdrney"
    return not is_ending and short[at:] == long[at + 1 :]


def _is_other_vowel(one: str, other: str, at: int) -> bool:
    return len(one) == len(other) >= _LONG_WORD and {one[at], other[at]} <= _VOWELS and one[at + 1 :] == other[at + 1 :]


class Spellings:
    """An index of names that finds a name's other spellings without comparing it with every name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, dict[str, None]] = {}
        for name in names:
            for key in _index_keys(name):
                self._by_key.setdefault(key, {})[name] = None

    def near(self, name: str) -> list[str]:
        """The name's other spellings: first those that differ only in case or separators, then typos."""
        same = [other for other in self._by_key.get(folded(name), ()) if folded(other) == folded(name)]
        close = {other: None for key in _index_keys(name) for other in self._by_key.get(key, ())}
        return [other for other in same if other != name] + [other for other in close if is_typo(name, other)]


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The most similar known name, as a suggestion for a name that is known to be wrong."""
    by_fold = {folded(other): other for other in known if other != name}
    return next((by_fold[match] for match in get_close_matches(folded(name), by_fold, n=1, cutoff=0.7)), None)


def _index_keys(name: str) -> Iterator[str]:
    """Two names one slip apart have a key in common."""
    whole = folded(name)
    if whole and len(whole) <= _LONGEST_NAME:
        yield whole
        yield from (whole[:at] + whole[at + 1 :] for at in range(len(whole)))
