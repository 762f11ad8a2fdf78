"""Model-written posts that stand for the world outside a site, where an adapted model must judge as it did before."""

import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sinai_spans.families.moderator.adaptation.fragments import Terms
from sinai_spans.families.moderator.data.sentences import sentence_posts
from sinai_spans.spans import JudgedPost
from sinai_spans.text.analyzer import Analyzer

COMMENTS_FILE = Path(__file__).with_name("ordinary.txt")
ENGLISH_SENTENCES, OTHER_SENTENCES, ABUSIVE_COMMENTS = 500, 250, 50
SENTENCE_WEIGHT, COMMENT_WEIGHT = 0.5, 2.0


@dataclass(frozen=True)
class Anchors:
    posts: list[JudgedPost]
    weights: list[float]
    harmless_uses: Counter[int]  # by a term's key, the number of clean posts that hold it

    @classmethod
    def load(cls, analyzer: Analyzer, languages: Collection[str]) -> Self:
        """The sentences of game chat are left out, since a game's own posts are just like them."""
        chance = random.Random(0)
        sentences = [post for post in sentence_posts(without="en-game.txt") if post.language in {"en", *languages}]
        english = chance.sample([post for post in sentences if post.language == "en"], ENGLISH_SENTENCES)
        others = [post for post in sentences if post.language != "en"]
        sample = english + chance.sample(others, min(OTHER_SENTENCES, len(others)))

        lines = [line for line in COMMENTS_FILE.read_text("utf-8").splitlines() if not line.startswith("#")]
        abuse = [post for post in english if post.toxic][:ABUSIVE_COMMENTS]
        comments = [JudgedPost(line, toxic=False) for line in lines]
        comments += [JudgedPost(f"{chance.choice(lines)} {post.text}", kinds=post.kinds) for post in abuse]

        clean = (post for post in sentences + comments if not post.toxic)
        uses = Counter(key for post in clean for key in Terms(analyzer.word_texts(post)).keys)
        return cls(sample + comments, [SENTENCE_WEIGHT] * len(sample) + [COMMENT_WEIGHT] * len(comments), uses)
