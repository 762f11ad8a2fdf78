"""The posts that the bundled model never learnt from, and a stream made of them."""

import random
import string
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from sinai_spans.corpus.spans import read_rater_folder
from sinai_spans.corpus.task import listed
from sinai_spans.families.loading import read_config
from sinai_spans.models.choice import BUNDLED
from sinai_spans.moderator.settings import ModeratorSettings, SourceSettings
from sinai_spans.moderator.train.sources import Source, read_sources, read_table
from sinai_spans.spans import JudgedPost, Post

TOXIC_SHARE = 0.1
CHAT_WORDS = 10
RIVAL_POSTS = 500  # of each English set, since the rival is slow


def dev_posts(data: Path) -> list[Post]:
    """With each rater's labelled spans."""
    posts = read_rater_folder(data / "raters")
    return [posts[id_] for id_ in listed("dev_ids.txt")]


@cache
def sources(data: Path) -> dict[str, Source]:
    settings = read_config(BUNDLED).settings
    assert isinstance(settings, ModeratorSettings)
    found = read_sources(data, settings, dev_posts(data))
    # A written sentence that is held out without its twins is too easy.
    written = found["sentences"]
    written.held_out = [post for post in written.held_out if post.group in written.settings.hold_out_groups]
    written.calibration = []
    return found


def unseen_sets(data: Path) -> dict[str, list[JudgedPost]]:
    """The sets that are kept for measuring, from which nothing is learnt or calibrated. Each is shuffled."""
    sets = {path.stem: read_table(path, SourceSettings(path="."), ()) for path in sorted(data.glob("unseen/*.csv"))}
    return {name: random.Random(0).sample(posts, len(posts)) for name, posts in sets.items()}


def stream(data: Path) -> list[JudgedPost]:
    """Every held-out non-toxic post of Civil Comments, and enough toxic ones to make a tenth."""
    posts, chance = sources(data)["civil"].held_out, random.Random(0)
    clean = [post for post in posts if not post.toxic]
    mixed = clean + chance.sample([post for post in posts if post.toxic], round(len(clean) / (1 / TOXIC_SHARE - 1)))
    return chance.sample(mixed, len(mixed))


def chat(data: Path) -> list[JudgedPost]:
    """A stand-in for game chat: short messages that the network never learnt from, with a fifth toxic."""
    parts = [sources(data)[name] for name in ("chatbot", "everyday", "reddit", "sentences")]
    learnt = {post.text for part in parts for post in part.train}
    posts = [post for part in parts for post in part.held_out + part.pool if post.text not in learnt]
    short = [post for post in posts if post.language == "en" and len(post.text.split()) <= CHAT_WORDS]
    chance = random.Random(0)
    mixed = chance.sample([post for post in short if not post.toxic and post.source != "sentences"], 800)
    mixed += chance.sample([post for post in short if post.toxic], 200)
    return chance.sample(mixed, len(mixed))


def long_stream(data: Path, size: int, longest: int | None = None) -> Iterator[str]:
    """The stream again and again. One post in five gains a made-up word, as a real stream keeps bringing new ones."""
    chance = random.Random(0)
    posts = [post for post in stream(data) if not longest or len(post.text.split()) <= longest]
    for post in islice(cycle(posts), size):
        yield post.text + (" " + "".join(chance.choices(string.ascii_lowercase, k=7))) * (chance.random() < 0.2)


def machine() -> str:
    import torch

    from sinai_spans.networks.base import describe_device

    return describe_device(torch.device("cpu"))
