"""Short posts embedded in harmless text. From real comments alone, a model learns that length dilutes abuse."""

import random
from collections.abc import Sequence
from dataclasses import replace

from sinai_spans.spans import JudgedPost, LabelledSpan

SHORT_WORDS = 20
HOST_WORDS = 30, 160


def embed_in_context(posts: Sequence[JudgedPost], hosts: Sequence[str], count: int, seed: int) -> list[JudgedPost]:
    """Copies of `count` short posts, each with its verdict and spans, at the start, middle or end of some `hosts`."""
    chance, copies = random.Random(seed), []
    short = [post for post in posts if len(post.text.split()) <= SHORT_WORDS]
    for post in chance.sample(short, min(count, len(short))) if hosts else ():
        words = " ".join(chance.choices(hosts, k=6)).split()[: chance.randint(*HOST_WORDS)]
        at = chance.choice([0, len(words), *(index for index, word in enumerate(words, 1) if word[-1] in ".!?")])
        before = "".join(word + " " for word in words[:at])
        raters = tuple(
            tuple(LabelledSpan(start + len(before), end + len(before), label) for start, end, label in annotation)
            for annotation in post.raters
        )
        copies.append(
            replace(post, text=" ".join([before + post.text, *words[at:]]), offsets=frozenset(), raters=raters)
        )
    return copies
