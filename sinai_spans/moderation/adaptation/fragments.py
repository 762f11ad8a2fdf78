"""The terms of a post, which are its words and its pairs of neighbouring words, and their character n-grams.

Only hashes of these are ever stored. Saved models depend on every rule here, so a change needs a new format version.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from zlib import crc32

BUCKETS = 2**20
NGRAM_SIZES = range(2, 6)
MAX_CHARACTERS = 30  # of a word; the rest of a longer one has no n-grams


def word_key(word: str) -> int:
    return crc32(f" {word.lower()} ".encode("utf-8", "replace"))


def pair_keys(words: Sequence[str]) -> list[int]:
    """One for each word but the last, with the word after it."""
    return [crc32(f"{one} {other}".lower().encode("utf-8", "replace")) for one, other in pairwise(words)]


def word_buckets(word: str) -> list[int]:
    """Those of the whole word and of its n-grams. Spaces mark its ends."""
    padded = f" {word.lower()[:MAX_CHARACTERS]} "
    ngrams = {padded[start : start + size] for size in NGRAM_SIZES for start in range(len(padded) - size + 1)}
    return sorted({word_key(word) % BUCKETS, *(crc32(ngram.encode("utf-8", "replace")) % BUCKETS for ngram in ngrams)})


class Terms:
    """A post's distinct words, the keys of its distinct pairs, and the keys of both."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(dict.fromkeys(map(str.lower, words)))
        self.pairs = list(dict.fromkeys(pair_keys(words)))
        self.keys = [*map(word_key, self.words), *self.pairs]
        # The sum of the weights is divided by this. Past 64 words that is a mean, so that length alone says nothing.
        self.dilution = max(math.sqrt(len(self.words)), len(self.words) / 8, 1.0)
