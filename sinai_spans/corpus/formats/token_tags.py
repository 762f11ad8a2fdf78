"""Tokens with a tag each, in any of the usual schemes: IO, IOB1, BIO, BIOES and BILOU."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sinai_spans.errors import excerpt
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Post, offsets_of
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import WordSpan, annotation_to_word_spans, word_spans_to_annotation

_TAG = re.compile(r"O|([BIESLUM])(?:[-_](.+))?", re.IGNORECASE)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_IN_BIOES = {"L": "E", "U": "S", "M": "I"}


class Tag(NamedTuple):
    prefix: str  # one of B, I, O, E and S
    label: str = ""


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def parse_tag(text: str) -> Tag:
    """Raises ValueError with the cause."""
    if not (match := _TAG.fullmatch(text)):
        raise ValueError(f"unknown tag {excerpt(text)}. A tag is O, or a prefix and a label, such as B-PER or I-PER")
    if not match[1]:
        return Tag("O")
    prefix = match[1].upper()
    return Tag(_IN_BIOES.get(prefix, prefix), match[2] or DEFAULT_LABEL)


def tags_to_spans(tags: Sequence[Tag]) -> list[WordSpan]:
    """The rule of conlleval, which needs no word on the scheme: a tag that cannot continue a span begins one."""
    spans: list[WordSpan] = []
    previous = Tag("O")
    for index, tag in enumerate(tags):
        if tag.prefix in "IE" and previous.prefix in "BI" and previous.label == tag.label:
            spans[-1] = spans[-1]._replace(stop=index + 1)
        elif tag.prefix != "O":
            spans.append(WordSpan(index, index + 1, tag.label))
        previous = tag
    return spans


def bio_tags(annotation: Annotation, words: Sequence[Word]) -> list[str]:
    tags = ["O"] * len(words)
    for first, stop, label in annotation_to_word_spans(annotation, words):
        tags[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
    return tags


def spaced_words(tokens: Sequence[str]) -> list[Word]:
    """The tokens at the offsets that they have when single spaces join them."""
    words: list[Word] = []
    for token in tokens:
        start = words[-1].end + 1 if words else 0
        words.append(Word(token, start, start + len(token)))
    return words


def tagged_post(words: Sequence[Word], tags: Sequence[Tag]) -> Post:
    """A post that keeps its tokens. Spaces stand for whatever lay between them."""
    ends = [0, *(word.end for word in words)]
    text = "".join(" " * (word.start - end) + word.text for word, end in zip(words, ends, strict=False))
    spans = word_spans_to_annotation(tags_to_spans(tags), words)
    return Post(text, offsets_of(spans), (spans,), tokens=tuple((word.start, word.end) for word in words))


def tokens_of(post: Post, spans: Sequence[LabelledSpan] = ()) -> list[Word]:
    """A post's own tokens. A post with none is split into words, and a word is cut where one of `spans` ends in it."""
    words = Analyzer("unicode" if UNSPACED.search(post.text) else "regex").words(post)
    if post.tokens is not None or not spans:
        return words
    edges = {edge for span in spans for edge in span[:2]}
    pieces = []
    for word in words:
        cuts = [word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end]
        pieces += [Word(post.text[start:end], start, end) for start, end in pairwise(cuts)]
    return pieces
