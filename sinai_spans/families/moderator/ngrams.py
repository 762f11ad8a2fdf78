"""A logistic regression on the character n-grams of a sentence's words, whose logit is added to the network's.

It knows the spellings and inflections that a small encoder's sub-words blur, and costs one look-up for a known word.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from sinai_spans.text.memo import Memo

NGRAMS_FILE = "ngrams.safetensors"
BUCKETS = 2**20
LENGTHS = (2, 3, 4, 5)
LONGEST_WORD = 40  # characters that are read


def ngram_buckets(word: str) -> list[int]:
    """The hash of each n-gram of the word, which has a space at either edge."""
    # In UTF-32 each character has four bytes, so the word is encoded only once.
    padded = f" {word[:LONGEST_WORD]} ".encode("utf-32-le", "replace")
    sizes = [4 * length for length in LENGTHS]
    return [crc32(padded[at : at + size]) % BUCKETS for size in sizes for at in range(0, len(padded) - size + 1, 4)]


class NgramRegression:
    """A text's logit is the sum of its distinct words' n-gram weights, over the root of the number of those n-grams.

    Args:
        weights: One for each bucket, in steps of `scale`.
        scale: What one step adds to the logit.
    """

    def __init__(self, weights: NDArray[np.int8], scale: float) -> None:
        self._weights = weights
        self._scale = scale
        self._by_word = Memo(self._sum_and_count)

    @classmethod
    def rounded(cls, weights: NDArray[np.float64]) -> Self:
        """The regression with these weights, rounded to a byte each."""
        scale = float(np.abs(weights).max()) / 127 or 1.0
        return cls(np.round(weights / scale).astype(np.int8), scale)

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = load_file(folder / NGRAMS_FILE)
        return cls(stored["weights"], stored["scale"].item())

    def write(self, folder: Path) -> None:
        save_file({"weights": self._weights, "scale": np.array([self._scale])}, folder / NGRAMS_FILE)

    def logit(self, words: Iterable[str]) -> float:
        total = sum(map(self._by_word.__getitem__, set(words)))
        return self._scale * total.real / math.sqrt(total.imag) if total else 0.0

    def _sum_and_count(self, word: str) -> complex:
        """One complex number holds both, so that one `sum` adds them up. They are whole, so its order is no matter."""
        buckets = ngram_buckets(word)
        return complex(sum(map(self._weights.data.__getitem__, buckets)), len(buckets))
