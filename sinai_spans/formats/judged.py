"""Posts that are judged as a whole: a table with `text` and a `label` of 0 or 1."""

from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats.reading import read_columns
from sinai_spans.spans import JudgedPost

GROUP_COLUMNS = ("group", "source", "template")


def read_judged(path: Path) -> list[JudgedPost]:
    """A post's group is the first of `GROUP_COLUMNS` that it has."""
    posts = []
    for where, (text, label, *groups) in read_columns(path, ["text", "label"], GROUP_COLUMNS):
        if (digit := label.strip().removesuffix(".0")) not in ("0", "1"):
            raise InputError(f"{where}: the label is 1 for toxic and 0 for not, not {excerpt(label)}.")
        posts.append(JudgedPost(text, toxic=digit == "1", group=next(filter(None, groups), "").strip()))
    return posts
