"""From a post to its words. Training and prediction both go through here, so they always see the same words."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from sinai_spans.spans import Post
from sinai_spans.text.chat import MAY_READ_OTHERWISE, read_as_chat
from sinai_spans.text.disguises import Disguises
from sinai_spans.text.edits import blank
from sinai_spans.text.words import (
    SPLITS_BY_SENTENCE,
    SPLITTERS,
    VOWEL_MARK,
    Memo,
    Word,
    given_words,
    without_vowel_marks,
)

_CLOSING_STARS = re.compile(r"(?<=[^*]{3})\*{1,3}\Z")


class Analyzer:
    """Splits posts into words. A word's offsets are those of the original text, even where its spelling is changed.

    Args:
        splitter: A name in `SPLITTERS`.
        lowercase: Whether words are given in lower case.
        skip_links: Whether a post is read as chat is: without links, colour codes and optional vowel marks, and with
            the words of each handle apart.
        disguisable: The words whose disguises are undone, commonest first. `1d10t` is `idiot` if that is among them.
    """

    def __init__(
        self,
        splitter: str,
        *,
        lowercase: bool = False,
        skip_links: bool = False,
        disguisable: Sequence[str] | None = None,
    ) -> None:
        self._splitter = splitter
        self._lowercase = lowercase
        self._skip_links = skip_links
        self._texts_by_chunk = Memo(self._chunk_texts)
        self._disguises = None if disguisable is None else Disguises(disguisable)

    def words(self, post: Post) -> list[Word]:
        """The post's words in order. A corpus's own tokens are kept as they are given."""
        if post.tokens is not None:
            words = given_words(post, self.words if self._disguises else None)
        elif self._needs_reading(post.text):
            readable = read_as_chat(post.text, self._is_listed)
            words = self._split(readable.text, self._disguised_words(readable.text))
            words = [Word(word.text, *readable.in_source(word.start, word.end)) for word in words]
        else:
            words = self._split(post.text, self._disguised_words(post.text))
        if not (self._lowercase or self._skip_links):
            return words
        texts = self._normalised([word.text for word in words])
        return [Word(text, word.start, word.end) for text, word in zip(texts, words, strict=True)]

    def word_texts(self, post: Post) -> list[str]:
        """The same words without their offsets, which cost more than the words and which a clean post never needs."""
        if post.tokens is not None or self._splitter in SPLITS_BY_SENTENCE:
            return [word.text for word in self.words(post)]
        text = post.text
        if self._needs_reading(text):
            text = read_as_chat(text, self._is_listed).text
        disguised = self._disguised_words(text)
        if disguised:
            return self._normalised([word.text for word in self._split(text, disguised)])
        texts: list[str] = []
        for chunk in text.split():
            texts += self._texts_by_chunk[chunk]
        return texts

    def _needs_reading(self, text: str) -> bool:
        return self._skip_links and MAY_READ_OTHERWISE.search(text) is not None

    def _is_listed(self, word: str) -> bool:
        return self._disguises is not None and self._disguises.spells(word)

    def _disguised_words(self, text: str) -> list[Word]:
        return self._disguises.find(text) if self._disguises else []

    def _split(self, text: str, disguised: list[Word]) -> list[Word]:
        """A disguise may be only a part of what the splitter takes for a word, so the rest is split without it."""
        rest = blank(text, ((word.start, word.end) for word in disguised)) if disguised else text
        words = SPLITTERS[self._splitter](rest)
        if self._skip_links and "*" in rest:
            words = [part for word in words for part in _apart_from_emphasis(word)]
        return sorted(words + disguised, key=lambda word: word.start) if disguised else words

    def _chunk_texts(self, chunk: str) -> tuple[str, ...]:
        """The words of a run between white space."""
        return tuple(self._normalised([word.text for word in self._split(chunk, [])]))

    def _normalised(self, texts: list[str]) -> list[str]:
        characters = "".join(texts)
        if self._skip_links and VOWEL_MARK.search(characters):
            texts = [without_vowel_marks(text) for text in texts]
        if self._lowercase:
            if "İ" in characters:  # Python would leave a loose dot after the Turkish capital.
                texts = [text.replace("İ", "i") for text in texts]
            texts = [text.lower() for text in texts]
        return texts


def _apart_from_emphasis(word: Word) -> list[Word]:
    """The stars that close `**idiot**` are no part of the word, unlike those of `sh**`."""
    stars = _CLOSING_STARS.search(word.text)
    if stars is None:
        return [word]
    middle = word.start + stars.start()
    return [Word(word.text[: stars.start()], word.start, middle), Word(stars[0], middle, word.end)]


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
