"""The terms of a post, which are its words and its pairs of neighbouring words, and their character n-grams.

Only hashes of these are ever stored. Saved models depend on every rule here, so a change needs a new format version.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from zlib import crc32

from sinai_spans.text.subwords import MAX_REMEMBERED_WORDS

BUCKETS = 2**20
NGRAM_SIZES = range(2, 6)
MAX_CHARACTERS = 30  # of a word; the rest of a longer one does not count


def fold(words: Iterable[str]) -> list[str]:
    """The form in which the functions below take words."""
    return [word[:MAX_CHARACTERS].lower() for word in words]


@lru_cache(MAX_REMEMBERED_WORDS)
def word_key(word: str) -> int:
    return crc32(f" {word} ".encode("utf-8", "replace"))


def pair_keys(word_keys: Sequence[int]) -> list[int]:
    """One for each word but the last, with the word after it."""
    return [(one * 0x9E3779B1 + other) & 0xFFFFFFFF for one, other in pairwise(word_keys)]


@lru_cache(1024)  # each head asks in turn for a post's new words
def word_buckets(word: str) -> list[int]:
    """Those of the whole word and of its n-grams. Spaces mark its ends."""
    padded = f" {word} ".encode("utf-32-le", "replace")
    return [word_key(word) % BUCKETS, *{crc32(padded[ngram]) % BUCKETS for ngram in _ngram_slices(len(padded))}]


@cache
def _ngram_slices(length: int) -> list[slice]:
    """Each character takes four bytes."""
    return [slice(start, start + 4 * size) for size in NGRAM_SIZES for start in range(0, length - 4 * size + 1, 4)]


class Terms:
    """A post's distinct words, the buckets of its distinct pairs, and the keys of the words and then of the pairs."""

    def __init__(self, words: Sequence[str]) -> None:
        folded = fold(words)
        keys = list(map(word_key, folded))
        by_key, pairs = dict(zip(keys, folded, strict=True)), dict.fromkeys(pair_keys(keys))
        self.words, self.keys = list(by_key.values()), [*by_key, *pairs]
        self.pair_buckets = [key % BUCKETS for key in pairs]
        # The sum of the weights is divided by this. Past 64 words that is a mean, so that length alone says nothing.
        self.dilution = max(math.sqrt(len(self.words)), len(self.words) / 8, 1.0)
