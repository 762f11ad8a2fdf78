"""Posts made from tokens with a tag each, and the tokens of a post."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post, offsets_of
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import TagCodec, annotation_to_word_spans, spans_to_bio, word_spans_to_annotation

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# CoNLL-2012 writes `(PERSON*`, WebAnno `PER[1]` and R `"B-PER"`. As bare labels, they would give wrong spans.
_NO_BARE_LABEL = re.compile(r'\(\w.*\*\)*|\*\)+|\(\w+\)|.+\[[0-9]+\]|"\w.*"')


class TaggedSentence(NamedTuple):
    """A sentence's words with the name of each one's tag. `places` says where each tag is, for messages."""

    text: str
    words: Sequence[Word]
    tags: Sequence[str]
    places: Sequence[str]


def tagged_posts(sentences: Sequence[TaggedSentence]) -> list[Post]:
    """A post for each sentence of a corpus, which keeps its tokens. All of the tags together show their scheme.

    Raises:
        InputError: A tag lacks the prefix that the corpus's other tags have, or is in no scheme that is read.
    """
    codec = TagCodec(dict.fromkeys(tag for sentence in sentences for tag in sentence.tags))
    unknown = {*codec.unprefixed, *filter(_NO_BARE_LABEL.fullmatch, codec.labels)}
    posts = []
    for sentence in sentences:
        for tag, place in zip(sentence.tags, sentence.places, strict=True):
            if tag in unknown:
                raise InputError(
                    f"{place}: unknown tag {excerpt(tag)}. Write O outside spans. Inside them, write either "
                    "prefixes throughout, as in B-PER and I-PER, or only bare labels, such as PER."
                )
        spans = word_spans_to_annotation(codec.decode_names(sentence.tags), sentence.words)
        tokens = tuple(dict.fromkeys((word.start, word.end) for word in sentence.words))
        posts.append(Post(sentence.text, offsets_of(spans), (tuple(sorted(set(spans))),), tokens=tokens))
    return posts


def bio_tags(annotation: Annotation, words: Sequence[Word]) -> list[str]:
    """Each word's BIO tag. Of two spans that overlap, the earlier or outer keeps a word."""
    return spans_to_bio(annotation_to_word_spans(annotation, words), len(words))


def tokens_of(post: Post, spans: Sequence[LabelledSpan] = ()) -> list[Word]:
    """A post's own tokens. A post with none is split into words, and a word is cut where one of `spans` ends in it."""
    words = Analyzer("unicode" if _UNSPACED.search(post.text) else "regex").words(post)
    if post.tokens is not None or not spans:
        return words
    edges = {edge for span in spans for edge in span[:2]}
    pieces = []
    for word in words:
        cuts = [word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end]
        pieces += [Word(post.text[start:end], start, end) for start, end in pairwise(cuts)]
    return pieces


def is_inside_word(text: str, offset: int) -> bool:
    """Whether an offset cuts a word. In a script that is written without spaces, a word may end anywhere."""
    pair = text[offset - 1 : offset + 1] if 0 < offset < len(text) else ""
    return pair.isalnum() and not _UNSPACED.search(pair)
