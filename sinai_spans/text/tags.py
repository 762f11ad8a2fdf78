"""BIO tags for words, and the character ranges that tags stand for."""

from collections.abc import Sequence

from sinai_spans.spans import Offsets, Post
from sinai_spans.text.splitters import Word, is_blank

OUTSIDE, BEGIN, INSIDE = range(3)
TAG_NAMES = ("O", "B-Toxic", "I-Toxic")


def is_toxic(word: Word, offsets: Offsets) -> bool:
    """A span that cuts a word claims it if it covers half of it or more."""
    return 2 * sum(offset in offsets for offset in range(word.start, word.end)) >= word.end - word.start


def post_to_tags(post: Post, words: Sequence[Word]) -> list[int]:
    """Tag the words. Two toxic words are one span unless unmarked visible text lies between them."""
    tags: list[int] = []
    for index, word in enumerate(words):
        if not is_toxic(word, post.offsets):
            tags.append(OUTSIDE)
        elif index and tags[-1] != OUTSIDE and _gap_is_inside(post, words[index - 1].end, word.start):
            tags.append(INSIDE)
        else:
            tags.append(BEGIN)
    return tags


def _gap_is_inside(post: Post, start: int, end: int) -> bool:
    return all(offset in post.offsets or is_blank(post.text[offset]) for offset in range(start, end))


def tags_to_word_ranges(tags: Sequence[int]) -> list[tuple[int, int]]:
    """The `[first, last + 1)` word indices of each span. An I with nothing to continue begins a span."""
    ranges: list[tuple[int, int]] = []
    for index, tag in enumerate(tags):
        if tag == INSIDE and ranges and ranges[-1][1] == index:
            ranges[-1] = (ranges[-1][0], index + 1)
        elif tag != OUTSIDE:
            ranges.append((index, index + 1))
    return ranges


def tags_to_offsets(words: Sequence[Word], tags: Sequence[int]) -> Offsets:
    """Every character from a span's first word to its last, the gaps between them included."""
    return frozenset(
        offset for first, stop in tags_to_word_ranges(tags) for offset in range(words[first].start, words[stop - 1].end)
    )
