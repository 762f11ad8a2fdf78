"""From a post to its words. Training and prediction both go through here, so they always see the same words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from sinai_spans.spans import Post
from sinai_spans.text.disguises import Disguises
from sinai_spans.text.edits import blank
from sinai_spans.text.links import find_links
from sinai_spans.text.splitters import SPLITTERS, Word, split_to_texts

if TYPE_CHECKING:
    from sinai_spans.text.matching.any_script import AnyScriptDisguises

# A model folder names its rules, so that it keeps the results that it gave.
DisguiseRules = Literal["latin", "any-script"]


class Analyzer:
    """A word's offsets are those of the original text, even where its spelling is changed for the model."""

    def __init__(
        self,
        splitter: str,
        *,
        lowercase: bool = False,
        skip_links: bool = False,
        disguisable: Sequence[str] | None = None,
        disguises: DisguiseRules = "latin",
    ) -> None:
        """With `disguisable`, disguises are read as plain words: `1d10t` as `idiot`, if that word is in the list."""
        self._splitter, self._lowercase, self._skip_links = splitter, lowercase, skip_links
        self._disguises = None if disguisable is None else _rules(disguises, disguisable)

    def words(self, post: Post) -> list[Word]:
        """A corpus's own tokens are kept as they are given."""
        if post.tokens is None:
            prose = self._prose(post.text)
            words = self._split(prose, self._disguised_words(prose))
        else:
            words = [Word(post.text[start:end], start, end) for start, end in post.tokens]
        return [Word(_lower(text), start, end) for text, start, end in words] if self._lowercase else words

    def word_texts(self, post: Post) -> list[str]:
        """The same words without their offsets, which cost more than the words and which a clean post never needs."""
        if post.tokens is not None:
            return [word.text for word in self.words(post)]
        prose = self._prose(post.text)
        if disguised := self._disguised_words(prose):
            texts = [word.text for word in self._split(prose, disguised)]
        else:
            texts = split_to_texts(self._splitter, prose)
        return list(map(_lower if "İ" in "".join(texts) else str.lower, texts)) if self._lowercase else texts

    def _split(self, prose: str, disguised: list[Word]) -> list[Word]:
        split = SPLITTERS[self._splitter]
        if not disguised or isinstance(self._disguises, Disguises):
            return Disguises.undo(split(prose), disguised)
        # A disguise may be only a part of what the splitter takes for a word, so the rest is split without it.
        rest = blank(prose, ((word.start, word.end) for word in disguised))
        return sorted(split(rest) + disguised, key=lambda word: word.start)

    def _prose(self, text: str) -> str:
        links = find_links(text, getattr(self._disguises, "spells", None)) if self._skip_links else []
        return blank(text, links) if links else text

    def _disguised_words(self, text: str) -> list[Word]:
        return self._disguises.find(text) if self._disguises else []


def _rules(name: DisguiseRules, listed: Sequence[str]) -> "Disguises | AnyScriptDisguises":
    if name == "latin":
        return Disguises(listed)
    from sinai_spans.text.matching.any_script import AnyScriptDisguises

    return AnyScriptDisguises(listed)


def _lower(word: str) -> str:
    """Python would leave a loose dot after the Turkish capital."""
    return word.replace("İ", "i").lower()
