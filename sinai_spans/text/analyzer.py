"""From a post to its words. Training and prediction both go through here, so they always see the same words."""

from collections.abc import Sequence

from sinai_spans.spans import Post
from sinai_spans.text.edits import blank
from sinai_spans.text.readable import Readable, nothing_is_listed
from sinai_spans.text.splitters import SPLITTERS, Word, split_to_texts
from sinai_spans.text.vowel_marks import without_vowel_marks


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
        self._disguises = None
        if disguisable is not None:
            from sinai_spans.text.matching.disguises import Disguises

            self._disguises = Disguises(disguisable)

    def words(self, post: Post) -> list[Word]:
        """The post's words in order. A corpus's own tokens are kept as they are given."""
        if post.tokens is not None:
            words = [Word(post.text[start:end], start, end) for start, end in post.tokens]
        elif self._skip_links:
            readable = self._readable(post.text)
            words = self._split(readable.text, self._disguised_words(readable.text))
            words = [Word(word.text, *readable.in_source(word.start, word.end)) for word in words]
        else:
            words = self._split(post.text, self._disguised_words(post.text))
        return [Word(self._normalised(word.text), word.start, word.end) for word in words]

    def word_texts(self, post: Post) -> list[str]:
        """The same words without their offsets, which cost more than the words and which a clean post never needs."""
        if post.tokens is not None:
            return [word.text for word in self.words(post)]
        text = self._readable(post.text).text if self._skip_links else post.text
        disguised = self._disguised_words(text)
        if disguised:
            texts = [word.text for word in self._split(text, disguised)]
        else:
            texts = split_to_texts(self._splitter, text)
        return [self._normalised(word) for word in texts]

    def _readable(self, text: str) -> Readable:
        return Readable(text, self._disguises.spells if self._disguises else nothing_is_listed)

    def _disguised_words(self, text: str) -> list[Word]:
        return self._disguises.find(text) if self._disguises else []

    def _split(self, text: str, disguised: list[Word]) -> list[Word]:
        """A disguise may be only a part of what the splitter takes for a word, so the rest is split without it."""
        rest = blank(text, ((word.start, word.end) for word in disguised))
        words = SPLITTERS[self._splitter](rest) + disguised
        return sorted(words, key=lambda word: word.start)

    def _normalised(self, word: str) -> str:
        if self._skip_links:
            word = without_vowel_marks(word)
        if self._lowercase:
            word = word.replace("İ", "i").lower()  # Python would leave a loose dot after the Turkish capital.
        return word
