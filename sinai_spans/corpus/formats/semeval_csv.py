"""The task's CSV: a `spans` column of character offsets and a `text` column."""

import io
import re
from collections.abc import Iterable

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Offsets, Post
from sinai_spans.tables import delimited

_OFFSET = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")


def parse_offsets(value: str, where: str) -> Offsets:
    value = value.strip()
    inner = value[1:-1].strip()
    items = [item.strip() for item in inner.removesuffix(",").split(",")] if inner else []
    if not (value.startswith("[") and value.endswith("]") and all(map(_OFFSET.fullmatch, items))):
        raise InputError(
            f"{where}: {excerpt(value)} is not a list of offsets. Write it like [4, 5, 6], or [] for none."
        )
    return frozenset(map(int, items))


def render(posts: Iterable[Post]) -> str:
    output = io.StringIO()
    delimited.write(output.write, ["spans", "text"], ([sorted(post.offsets), post.text] for post in posts))
    return output.getvalue()
