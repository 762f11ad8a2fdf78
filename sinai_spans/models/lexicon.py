"""The baseline: a list of words, each with the share of its uses in training that were toxic."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from sinai_spans.decoding.tagging import Tagging, tag_by_threshold
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.base import Origin
from sinai_spans.models.settings import LexiconSettings
from sinai_spans.spans import Post
from sinai_spans.text.splitters import SPLITTERS
from sinai_spans.text.tags import is_toxic

WORDS_FILE = "lexicon.json"


class Lexicon:
    def __init__(self, settings: LexiconSettings, shares: dict[str, float]) -> None:
        self.settings, self.shares = settings, shares
        self.origins: dict[str, Origin] = {}

    @classmethod
    def mine(cls, settings: LexiconSettings, posts: Sequence[Post]) -> Self:
        seen: Counter[str] = Counter()
        toxic: Counter[str] = Counter()
        for post in posts:
            for word in SPLITTERS[settings.splitter](post.text):
                seen[word.text.casefold()] += 1
                toxic[word.text.casefold()] += is_toxic(word, post.offsets)
        kept = sorted(word for word, count in toxic.items() if count >= settings.min_count)
        return cls(settings, {word: toxic[word] / seen[word] for word in kept})

    @classmethod
    def load(cls, folder: Path, settings: LexiconSettings) -> Self:
        return cls(settings, TypeAdapter(dict[str, float]).validate_python(read_json(folder / WORDS_FILE)))

    def save(self, folder: Path) -> None:
        write_json(folder / WORDS_FILE, self.shares)

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        taggings = []
        for text in texts:
            words = SPLITTERS[self.settings.splitter](text)
            shares = [self.shares.get(word.text.casefold(), 0.0) for word in words]
            taggings.append(tag_by_threshold(text, words, shares, self.settings.threshold))
        return taggings
