"""What a moderator does to the spans that its panel of raters chose."""

from dataclasses import replace

import numpy as np

from sinai_spans.decoding.sigmoid import sigmoid
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.text.splitters import is_blank
from sinai_spans.text.tags import WordSpan

ABUSIVE = 0.5


def with_every_abusive_word(tagging: Tagging, logits: Floats) -> Tagging:
    """A rater marks the worst of a post and stops. This adds each other word that is likely abusive by itself."""
    chances = sigmoid(logits)
    marked = chances >= ABUSIVE
    for first, stop, _ in tagging.spans:
        marked[first:stop] = True
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    probabilities = np.maximum(tagging.probabilities, chances).tolist()
    return replace(tagging, probabilities=probabilities).with_ranges(zip(edges[::2], edges[1::2], strict=True))


def split_at_links(tagging: Tagging) -> Tagging:
    """A span covers the gaps between its words, so one with a link in a gap becomes two."""
    spans, words = [], tagging.words
    for first, stop, label in tagging.spans:
        for index in range(first + 1, stop):
            if not is_blank(tagging.text[words[index - 1].end : words[index].start]):
                spans.append(WordSpan(first, index, label))
                first = index
        spans.append(WordSpan(first, stop, label))
    return replace(tagging, spans=spans) if len(spans) > len(tagging.spans) else tagging
