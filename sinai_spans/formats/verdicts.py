"""Posts that are judged as a whole: a CSV with `text` and a `label` of 0 or 1."""

from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.files import read_text
from sinai_spans.formats.table import read_columns, read_header
from sinai_spans.spans import JudgedPost

GROUP_COLUMNS = ("group", "source", "template")


def read_verdicts(path: Path) -> list[JudgedPost]:
    """A post's group is in the first of `GROUP_COLUMNS` that the file has."""
    content, columns = read_text(path), ["text", "label"]
    header = read_header(content, str(path), columns)
    columns += [name for name in GROUP_COLUMNS if name in header][:1]
    posts = []
    for where, (text, label, *group) in read_columns(content, str(path), columns):
        if (digit := label.strip().removesuffix(".0")) not in ("0", "1"):
            raise InputError(f"{where}: the label is 1 for toxic and 0 for not, not {excerpt(label)}.")
        posts.append(JudgedPost(text, toxic=digit == "1", group="".join(group).strip()))
    return posts
