"""The packaged posts, which a model wrote and labelled."""

import random
import re
from pathlib import Path

from sinai_spans.io.streams import read_text
from sinai_spans.spans import Post

POSTS_FILE = Path(__file__).with_name("sample_posts.txt")


def marked_to_post(marked: str) -> Post:
    """Read a text whose toxic spans stand in `[[double brackets]]`."""
    text = ""
    offsets: set[int] = set()
    for index, part in enumerate(re.split(r"\[\[|\]\]", marked)):
        if index % 2:
            offsets.update(range(len(text), len(text) + len(part)))
        text += part
    return Post(text, frozenset(offsets))


def sample_posts() -> list[Post]:
    posts = [marked_to_post(line) for line in read_text(POSTS_FILE).splitlines() if not line.startswith("#")]
    random.Random(1).shuffle(posts)
    return posts
