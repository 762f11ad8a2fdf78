"""The posts that the bundled model never learnt from, and a stream made of them."""

import random
import string
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from sinai_spans.corpus.formats.posts import read_posts
from sinai_spans.corpus.formats.raters import read_rater_folder
from sinai_spans.corpus.held_out import listed
from sinai_spans.models.config import read_config
from sinai_spans.models.settings import ModeratorSettings, SourceSettings
from sinai_spans.runtime.bundled import BUNDLED
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.training.moderator.sources import Source, read_sources
from sinai_spans.training.moderator.tables import read_table

TOXIC_SHARE = 0.1
HATEXPLAIN_MARKS = ("<user>", "<number>")


def dev_posts(data: Path) -> list[Post]:
    """With each rater's labelled spans."""
    posts = read_rater_folder(data / "raters")
    return [posts[id_] for id_ in listed("dev_ids.txt")]


@cache
def sources(data: Path) -> dict[str, Source]:
    settings = read_config(BUNDLED).settings
    assert isinstance(settings, ModeratorSettings)
    return read_sources(data, settings, dev_posts(data))


def unseen_sets(data: Path) -> dict[str, list[JudgedPost]]:
    """A site and a language that the recipe has no posts from. A Vietnamese post is toxic if it has a span."""
    english = read_table(data / "hatexplain/train.csv", SourceSettings(path=".", placeholders=HATEXPLAIN_MARKS), ())
    vietnamese = [
        JudgedPost(post.text, post.offsets, toxic=bool(post.offsets)) for post in read_posts(data / "vihos/dev.csv")
    ]
    return {"hatexplain": random.Random(0).sample(english, 1500), "vihos": vietnamese}


def stream(data: Path) -> list[JudgedPost]:
    """Every held-out non-toxic post of Civil Comments, and enough toxic ones to make a tenth."""
    posts, chance = sources(data)["civil"].held_out, random.Random(0)
    clean = [post for post in posts if not post.toxic]
    mixed = clean + chance.sample([post for post in posts if post.toxic], round(len(clean) / (1 / TOXIC_SHARE - 1)))
    return chance.sample(mixed, len(mixed))


def long_stream(data: Path, size: int, longest: int | None = None) -> Iterator[str]:
    """The stream again and again. One post in five gains a made-up word, as a real stream keeps bringing new ones."""
    chance = random.Random(0)
    posts = [post for post in stream(data) if not longest or len(post.text.split()) <= longest]
    for post in islice(cycle(posts), size):
        yield post.text + (" " + "".join(chance.choices(string.ascii_lowercase, k=7))) * (chance.random() < 0.2)


def machine() -> str:
    import torch

    from sinai_spans.networks.device import describe_device

    return describe_device(torch.device("cpu"))
