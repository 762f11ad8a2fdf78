"""Words that a corpus or a caller gives as tokens, so that no splitter finds them."""

from collections.abc import Callable, Sequence

from sinai_spans.spans import Post
from sinai_spans.text.splitters import Word


def spaced_words(tokens: Sequence[str]) -> list[Word]:
    """The tokens at the offsets that they have when single spaces join them."""
    words: list[Word] = []
    for token in tokens:
        start = words[-1].end + 1 if words else 0
        words.append(Word(token, start, start + len(token)))
    return words


def given_words(post: Post, read: Callable[[Post], list[Word]] | None = None) -> list[Word]:
    """A word for each of a post's own tokens.

    Args:
        post: A post that has tokens.
        read: How a model reads a plain text. A token that it reads as one word takes that word's spelling, so that a
            disguise such as `1d10t` hides no more in a token than it does in a text.
    """
    words = []
    for start, end in post.tokens or ():
        token = post.text[start:end]
        pieces = read(Post(token)) if read else []
        words.append(Word(pieces[0].text if len(pieces) == 1 else token, start, end))
    return words
