"""A source's table: `text`, a `label` of 0 or 1, and a column for each kind that it rated."""

import html
import re
from collections.abc import Sequence
from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.models.settings import SourceSettings
from sinai_spans.spans import JudgedPost
from sinai_spans.tables.reading import read_columns

GROUP_COLUMNS = ("group", "source", "template")


def read_table(path: Path, source: SourceSettings, kinds: Sequence[str]) -> list[JudgedPost]:
    """A post's group is the first of `GROUP_COLUMNS` that it has. A kind with an empty cell was not rated."""
    placeholders = re.compile("|".join(rf"(?<!\w){re.escape(text)}(?!\w)" for text in source.placeholders))
    posts = []
    for where, (text, label, language, *cells) in read_columns(
        path, ["text", "label"], ["language", *kinds, *GROUP_COLUMNS]
    ):
        digit = label.strip().removesuffix(".0") or ("0" if source.unrated_is_clean else "")
        if digit not in ("0", "1"):
            raise InputError(f"{where}: the label is 1 for toxic and 0 for not, not {excerpt(label)}.")
        if source.placeholders:
            text = placeholders.sub("", html.unescape(text))
        shares = {kind: _share(cell, where) for kind, cell in zip(kinds, cells, strict=False) if cell.strip()}
        group = next(filter(None, cells[len(kinds) :]), "").strip()
        posts.append(JudgedPost(text, toxic=digit == "1", group=group, language=language, kinds=shares))
    return posts


def _share(cell: str, where: str) -> float:
    if not re.fullmatch(r"0?\.\d+|0|1(\.0*)?", cell.strip()):
        raise InputError(f"{where}: a kind's cell is empty, or a share from 0 to 1, not {excerpt(cell)}.")
    return float(cell)
