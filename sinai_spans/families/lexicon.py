"""The baseline: a list of words, each with the share of its uses in training that were toxic."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, TypeAdapter

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, check_weights
from sinai_spans.models.settings import BaseSettings, Threshold
from sinai_spans.policy import Policy
from sinai_spans.spans import DEFAULT_LABEL, Post
from sinai_spans.text.tags import is_toxic

WORDS_FILE = "lexicon.json"


class LexiconSettings(BaseSettings):
    packages = ()

    family: Literal["lexicon"]
    min_count: PositiveInt = 2
    threshold: Threshold = 0.5


class Lexicon:
    labels = (DEFAULT_LABEL,)
    threshold = None

    def __init__(self, settings: LexiconSettings, shares: dict[str, float]) -> None:
        self.settings = settings
        self.analyzer = settings.analyzer()
        self.shares = shares

    @classmethod
    def mine(cls, settings: LexiconSettings, posts: Sequence[Post]) -> Self:
        """List each word that is toxic in `posts` at least `min_count` times."""
        analyzer = settings.analyzer()
        seen: Counter[str] = Counter()
        toxic: Counter[str] = Counter()
        for post in posts:
            for word in analyzer.words(post):
                seen[word.text.casefold()] += 1
                toxic[word.text.casefold()] += is_toxic(word, post.offsets)
        kept = sorted(word for word, count in toxic.items() if count >= settings.min_count)
        return cls(settings, {word: toxic[word] / seen[word] for word in kept})

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        check_weights(choice.path, config.weights)
        shares = TypeAdapter(dict[str, float]).validate_python(read_json(choice.path / WORDS_FILE))
        return cls(config.settings, shares)

    def save(self, folder: Path) -> None:
        write_json(folder / WORDS_FILE, self.shares)

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        threshold = policy.threshold_or(self.settings.threshold)
        taggings = []
        for post in posts:
            words = self.analyzer.words(post)
            shares = [self.shares.get(word.text.casefold(), 0.0) for word in words]
            taggings.append(Tagging(post.text, words, shares).at_threshold(threshold))
        return taggings
