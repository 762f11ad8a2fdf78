"""A corpus's spans, as the nested tagger learns them."""

from bisect import bisect_left
from collections.abc import Sequence

from sinai_spans.families.nested.decoding import choose_nested
from sinai_spans.spans import Post
from sinai_spans.text.sentences import split_sentences
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import WordSpan, annotation_to_word_spans, offsets_to_word_spans


def gold_spans(post: Post, words: Sequence[Word], labels: Sequence[str]) -> list[WordSpan]:
    """Every span of these labels, sorted, whatever it overlaps. With no labels, gold is a set of toxic characters."""
    if not labels:
        return offsets_to_word_spans(post, words)
    wanted = [span for span in post.spans if span.label in labels]
    return sorted({on_words for span in wanted for on_words in annotation_to_word_spans((span,), words)})


def crossing_share(posts: Sequence[Post]) -> float:
    """The share of gold spans that no tree could hold: each crosses an earlier span, or is a second label on it."""
    spans = [dict.fromkeys((WordSpan(*span) for span in post.spans), 1.0) for post in posts]
    total = sum(map(len, spans))
    return 1 - sum(len(choose_nested(of_post)) for of_post in spans) / total if total else 0.0


def sentence_starts(text: str, words: Sequence[Word], spans: Sequence[WordSpan]) -> list[int]:
    """The words that start a sentence, outside any span. A training window that ends before one cuts no span."""
    starts = {bisect_left(words, start, key=lambda word: word.start) for start, _ in split_sentences(text)}
    continuing = {index for span in spans for index in range(span.first + 1, span.stop)}
    return sorted(starts - continuing)
