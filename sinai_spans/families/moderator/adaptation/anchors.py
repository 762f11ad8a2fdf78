"""Model-written posts that stand for the world outside a site, where an adapted model must judge as it did before."""

import random
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Self

from sinai_spans.families.moderator.adaptation.terms import Terms
from sinai_spans.families.moderator.data.sentences import sentence_posts
from sinai_spans.families.moderator.passages import PassageSplitter
from sinai_spans.spans import JudgedPost

COMMENTS_FILE = Path(__file__).with_name("ordinary.txt")
ENGLISH_SENTENCES = 500
OTHER_SENTENCES = 250
SENTENCE_WEIGHT = 0.5
COMMENT_WEIGHT = 2.0


class Anchors(NamedTuple):
    posts: list[JudgedPost]
    weights: list[float]
    harmless_uses: Counter[int]  # by a term's key, the number of clean sentences in any language that hold it

    @classmethod
    def load(cls, splitter: PassageSplitter, languages: Collection[str]) -> Self:
        """The sentences of game chat are left out, since a game's own posts are just like them."""
        chance = random.Random(0)
        sentences = sentence_posts(without="en-game.txt")
        english = [post for post in sentences if post.language == "en"]
        others = [post for post in sentences if post.language != "en" and post.language in languages]
        sample = chance.sample(english, ENGLISH_SENTENCES) + chance.sample(others, min(OTHER_SENTENCES, len(others)))
        sample = [post for post in sample if splitter.split(post.text)]

        lines = COMMENTS_FILE.read_text("utf-8").splitlines()
        comments = [JudgedPost(line, toxic=False) for line in lines if not line.startswith("#")]
        weights = [SENTENCE_WEIGHT] * len(sample) + [COMMENT_WEIGHT] * len(comments)

        clean = (post for post in sentences + comments if not post.toxic)
        uses = Counter(key for post in clean for key in Terms(splitter.analyzer.word_texts(post)).keys)
        return cls(sample + comments, weights, uses)
