"""Step 1, analyse: from a text to the passages that the network scores. Training uses the same function."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.decoration import without_decoration, without_emoji
from sinai_spans.text.subwords import Subwords, Window
from sinai_spans.text.words import Word, split_sentences, without_sentence_ends

Unit = Literal["sentence", "post"]

# Neighbouring sentences with no more words than this between them are also read together, as in "I. Hate. You."
JOINED_WORDS = 6
# A short sentence that begins or ends with one of these is also read without them, since "gg wp" would excuse "kys".
FILLER = frozenset(
    "gg ggs wp gl hf glhf gj ez ty thx np pls plz brb afk gtg imo tbh ngl btw lol lmao rofl haha xd kek jk".split()  # noqa: SIM905
)
FILLED_WORDS = 12


class Passage(NamedTuple):
    """A stretch of a post that is scored for itself. It is usually one sentence, and fits one window."""

    start: int  # the offset of `text` in the post
    text: str
    words: list[str]
    windows: list[Window]
    is_extra: bool = False  # whether it repeats other passages: joined, with its emoji, or without its filler


class PassageSplitter(NamedTuple):
    analyzer: Analyzer
    subwords: Subwords
    unit: Unit
    skip_decoration: bool
    skip_filler: bool = False  # not in training, where the network has to learn to see past it

    def split(self, text: str) -> list[Passage]:
        """Every passage that has a word. Neither another sentence, decoration nor an emoji takes one away."""
        if not self.skip_decoration:
            return self._split(text)
        bare = without_emoji(text)
        passages = self._split(without_decoration(bare))
        if bare != text:  # An emoji may be the abuse, so the sentences that have one are read with it too.
            known = {tuple(passage.words) for passage in passages}
            sentences = self._sentences(without_decoration(text), is_extra=bool(passages))
            passages += [sentence for sentence in sentences if tuple(sentence.words) not in known]
        return passages

    def located_words(self, passage: Passage) -> list[Word]:
        """The passage's words with their offsets in the post. These take time to find, and few passages need them."""
        words = self.analyzer.words(Post(passage.text))
        return [Word(word.text, passage.start + word.start, passage.start + word.end) for word in words]

    def _split(self, text: str) -> list[Passage]:
        sentences = self._sentences(text)
        joined = [
            self._passage(start, without_sentence_ends(text[start:end]), is_extra=True)
            for start, end in _short_runs(sentences)
        ]
        filled = filter(_has_filler, sentences) if self.skip_filler else ()
        bare = [self._without_filler(text, sentence) for sentence in filled]
        return sentences + [passage for passage in joined + bare if passage.words]

    def _without_filler(self, text: str, sentence: Passage) -> Passage:
        words = self.located_words(sentence)
        kept = [word for word in words if word.text.lower() not in FILLER and word.text[0].isalnum()]
        start, end = (kept[0].start, kept[-1].end) if kept else (0, 0)
        return self._passage(start, text[start:end], is_extra=True)

    def _sentences(self, text: str, *, is_extra: bool = False) -> list[Passage]:
        ranges = split_sentences(text) if self.unit == "sentence" else [(0, len(text))]
        passages = [self._passage(start, text[start:end], is_extra=is_extra) for start, end in ranges]
        return [passage for passage in passages if passage.words]

    def _passage(self, start: int, text: str, *, is_extra: bool) -> Passage:
        words = self.analyzer.word_texts(Post(text))
        return Passage(start, text, words, self.subwords.windows(words), is_extra)


def _has_filler(sentence: Passage) -> bool:
    words = sentence.words
    return len(words) <= FILLED_WORDS and (words[0].lower() in FILLER or words[-1].lower() in FILLER)


def _short_runs(sentences: Sequence[Passage]) -> Iterator[tuple[int, int]]:
    """The `[start, end)` of each run of two or more sentences that has at most `JOINED_WORDS` words."""
    for index, first in enumerate(sentences):
        words = len(first.words)
        for last in sentences[index + 1 : index + JOINED_WORDS]:
            words += len(last.words)
            if words > JOINED_WORDS:
                break
            yield first.start, last.start + len(last.text)
