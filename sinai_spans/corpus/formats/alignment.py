"""Another tagger's posts laid over the gold's, so that the spans of both count the same characters."""

import logging
from collections.abc import Sequence

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post
from sinai_spans.text.splitters import is_blank

log = logging.getLogger(__name__)
WITHHELD = "_"  # CoNLL's stand-in for a token, in a file that may not hold its corpus's text


def aligned_spans(tagged: Sequence[Post], gold: Sequence[Post], source: str) -> list[Annotation]:
    """Give each tagged post's spans at the gold's offsets. Raises InputError if `source` holds other posts."""
    annotations = []
    respelt = []
    is_withheld = all(post.tokens and set(post.text.split()) == {WITHHELD} for post in tagged)
    for number, (one, other) in enumerate(zip(tagged, gold, strict=False), 1):
        spans = _by_position(one, other) if is_withheld else _by_characters(one, other)
        if spans is None and is_withheld:
            raise InputError(
                f"{source} has tags without their tokens, and those of post {number} are not one for each token of "
                f"{excerpt(other.text)}. The gold must be in tokens, with the same posts in the same order."
            )
        if spans is None:
            spans = _by_tokens(one, other)
            respelt.append(number)
        if spans is None:
            raise InputError(
                f"{source}: post {number} is {excerpt(one.text)}, but the gold's is {excerpt(other.text)}. "
                "Give the same posts in the same order, with a blank line after each in a column file."
            )
        annotations.append(spans)
    if len(tagged) != len(gold):
        raise InputError(f"{source} has {len(tagged)} post(s), and the gold has {len(gold)}. Tag every post once.")
    if respelt:
        message = "%s: %d post(s) spell a token otherwise than the gold, such as post %d. Their tags go by position."
        log.warning(message, source, len(respelt), respelt[0])
    return annotations


def _by_characters(tagged: Post, gold: Post) -> Annotation | None:
    """The two texts may differ in white space, as they do where a tagger has split a post into tokens of its own."""
    if tagged.text == gold.text:
        return tagged.spans
    tagged_letters = _visible_letters(tagged.text)
    gold_letters = _visible_letters(gold.text)
    if list(tagged_letters.values()) != list(gold_letters.values()):
        return None
    gold_offset = dict(zip(tagged_letters, gold_letters, strict=True))
    spans = []
    for start, end, label in tagged.spans:
        offsets = [gold_offset[offset] for offset in range(start, end) if offset in gold_offset]
        if offsets:
            spans.append(LabelledSpan(offsets[0], offsets[-1] + 1, label))
    return tuple(spans)


def _visible_letters(text: str) -> dict[int, str]:
    return {offset: letter for offset, letter in enumerate(text) if not is_blank(letter)}


def _by_tokens(tagged: Post, gold: Post) -> Annotation | None:
    """A tagger may write its tokens in lower case, or a few as `<unk>`. If most differ, it is another post."""
    pairs = list(zip(tagged.tokens or (), gold.tokens or (), strict=False))
    unlike = sum(tagged.text[slice(*one)].casefold() != gold.text[slice(*other)].casefold() for one, other in pairs)
    return None if unlike > max(2, len(pairs) / 2) else _by_position(tagged, gold)


def _by_position(tagged: Post, gold: Post) -> Annotation | None:
    if not tagged.tokens or not gold.tokens or len(tagged.tokens) != len(gold.tokens):
        return None
    pairs = list(zip(tagged.tokens, gold.tokens, strict=True))
    starts = {one[0]: other[0] for one, other in pairs}
    ends = {one[1]: other[1] for one, other in pairs}
    return tuple(LabelledSpan(starts[start], ends[end], label) for start, end, label in tagged.spans)
