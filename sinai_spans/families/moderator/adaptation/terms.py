"""The terms of a passage, which are its words and its pairs of neighbouring words, and their character n-grams.

Only hashes are ever stored. Saved models depend on every rule here, so a change needs a new format version.
"""

import math
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from itertools import pairwise
from zlib import crc32

from sinai_spans.text.memo import Memo

BUCKETS = 2**20
NGRAM_SIZES = range(2, 6)
MAX_CHARACTERS = 30  # of a word; the rest of a longer one does not count


class Terms:
    """The distinct words and pairs of a passage, each by its key."""

    __slots__ = ("length", "pairs", "words")

    def __init__(self, words: Sequence[str]) -> None:
        keys = word_keys(words)
        self.words = dict(zip(keys, words, strict=True))
        self.pairs = set(pair_keys(keys))
        # The sum of the weights is divided by this. Past 64 words that is a mean, so that length alone says nothing.
        self.length = max(math.sqrt(len(self.words)), len(self.words) / 8, 1.0)

    @property
    def keys(self) -> list[int]:
        return [*self.words, *self.pairs]


def word_keys(words: Sequence[str]) -> list[int]:
    """A 32-bit hash of each word, whatever its case."""
    return list(map(_KEYS.__getitem__, words))


def pair_keys(keys: Sequence[int]) -> list[int]:
    """From the keys of some words, a key for each but the last, with the word after it."""
    return [(one * 0x9E3779B1 + other) & 0xFFFFFFFF for one, other in pairwise(keys)]


def passage_key(words: Sequence[str]) -> int:
    """A 64-bit hash of a whole passage. It is cryptographic, so that no one can write abuse with a cleared hash."""
    text = " ".join(words).lower()
    return int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=8).digest(), "big")


def word_buckets(word: str) -> list[int]:
    """The buckets of the whole word and of its n-grams."""
    encoded = _padded(word).encode("utf-32-le", "replace")
    ngrams = {crc32(encoded[ngram]) % BUCKETS for ngram in _ngram_slices(len(encoded))}
    return [_KEYS[word] % BUCKETS, *ngrams]


def _padded(word: str) -> str:
    return f" {word[:MAX_CHARACTERS].lower()} "


def _word_key(word: str) -> int:
    return crc32(_padded(word).encode("utf-8", "replace"))


@cache
def _ngram_slices(length: int) -> list[slice]:
    """Each character takes four bytes."""
    return [slice(start, start + 4 * size) for size in NGRAM_SIZES for start in range(0, length - 4 * size + 1, 4)]


_KEYS = Memo(_word_key)
