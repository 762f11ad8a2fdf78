"""From the network's columns for each word to a logit for each candidate span and label.

The score is biaffine in the span's first and last words, as in Yu, Bohnet and Poesio (2020), with further terms for
its width and for the words inside it. The network only has to score words, so it is exported like any other tagger's.
Training calls these functions with torch's tensors and prediction with NumPy's arrays.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

RANK = 64  # of the bilinear term
WIDTH_BUCKETS = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25)  # the least number of words in each

Indexes = NDArray[np.int64]


class Candidates(NamedTuple):
    """Spans, as the index of each one's first word and of its last."""

    first: Indexes
    last: Indexes

    @property
    def widths(self) -> Indexes:
        return self.last - self.first + 1

    @property
    def buckets(self) -> Indexes:
        return np.searchsorted(WIDTH_BUCKETS, self.widths, side="right") - 1


def candidate_spans(words: int, max_width: int) -> Candidates:
    """Every span of up to `max_width` words in a text of `words` words, in order."""
    first, extra_words = np.indices((words, max_width)).reshape(2, -1)
    last = first + extra_words
    return Candidates(first[last < words], last[last < words])


def column_sizes(labels: int) -> dict[str, int]:
    """The groups of columns that the network gives for a word, in order."""
    return {
        "start": labels,  # that it starts a span of each label
        "end": labels,
        "inside": labels,
        "link": 1,  # that a span of any label runs over it
        "start_width": len(WIDTH_BUCKETS),  # how wide a span that starts here is
        "end_width": len(WIDTH_BUCKETS),
        "query": RANK,  # what a span that starts here wants of its last word
        "key": RANK,
    }


def span_logits(columns: Any, labels: int, candidates: Candidates) -> Any:
    """Logits of (candidates, labels), from columns of (words, columns)."""
    sizes = column_sizes(labels)
    bounds = pairwise(accumulate(sizes.values(), initial=0))
    group = {name: columns[:, start:stop] for name, (start, stop) in zip(sizes, bounds, strict=True)}
    first, last = candidates
    buckets = candidates.buckets

    match = (group["query"][first] * group["key"][last]).sum(1) / RANK**0.5
    width = group["start_width"][first, buckets] + group["end_width"][last, buckets]
    is_span = match[:, None] + width[:, None] + _sum_over_words(group["link"], candidates)

    word_counts = _sum_over_words(group["link"] * 0 + 1, candidates)  # in the same kind of array, on the same device
    mean_inside = _sum_over_words(group["inside"], candidates) / word_counts
    return is_span + group["start"][first] + group["end"][last] + mean_inside


def _sum_over_words(values: Any, candidates: Candidates) -> Any:
    totals = values.cumsum(0)
    return totals[candidates.last] - totals[candidates.first] + values[candidates.first]
