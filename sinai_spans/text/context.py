"""The words around a sentence in its document, which a tagger reads but does not tag, as in Flair's FLERT."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer


class Context(NamedTuple):
    """The words just before a post and just after it."""

    before: Sequence[str] = ()
    after: Sequence[str] = ()

    @classmethod
    def of(cls, post: Post, analyzer: Analyzer, most_words: int) -> Self:
        """Up to `most_words` on each side, from the post's neighbours."""
        if not most_words:
            return cls()
        before = [word for text in post.neighbours.before for word in analyzer.word_texts(Post(text))]
        after = [word for text in post.neighbours.after for word in analyzer.word_texts(Post(text))]
        return cls(before[-most_words:], after[:most_words])


NO_CONTEXT = Context()
