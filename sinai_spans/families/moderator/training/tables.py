"""A source's table: `text`, a `label` of 0 or 1, a column for each kind that it rated, and perhaps `spans`."""

import html
import json
import re
from collections.abc import Sequence
from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.families.moderator.settings import SourceSettings
from sinai_spans.families.moderator.training.copies import with_replacement
from sinai_spans.spans import JudgedPost, LabelledSpan, offsets_to_ranges
from sinai_spans.tables.reading import read_columns

GROUP_COLUMNS = ("group", "source", "template", "counter_speech")


def read_table(path: Path, source: SourceSettings, kinds: Sequence[str]) -> list[JudgedPost]:
    """A post's group is the first of `GROUP_COLUMNS` that it has. A kind with an empty cell was not rated."""
    placeholders = re.compile("|".join(rf"(?<!\w){re.escape(text)}(?!\w)" for text in source.placeholders) or "(?!)")
    optional = ["label", "spans", "language", *kinds, *GROUP_COLUMNS]
    posts = []
    for where, (text, label, offsets, language, *cells) in read_columns(path, ["text"], optional):
        spans = _spans(offsets, source.span_label, where)
        toxic = bool(spans) if offsets.strip() and not label.strip() else _is_toxic(label, source, where)
        post = JudgedPost(
            html.unescape(text) if source.placeholders and not spans else text,
            raters=(spans,) if spans and toxic else (),
            toxic=toxic,
            group=next(filter(None, cells[len(kinds) :]), "").strip(),
            language=language,
            kinds={kind: _share(cell, where) for kind, cell in zip(kinds, cells, strict=False) if cell.strip()},
        )
        posts.append(without_marks(post, placeholders))
    return posts


def without_marks(post: JudgedPost, marks: re.Pattern[str]) -> JudgedPost:
    for mark in reversed(list(marks.finditer(post.text))):
        post = with_replacement(post, mark.start(), mark.end(), "")
    return post


def _is_toxic(label: str, source: SourceSettings, where: str) -> bool:
    digit = label.strip().removesuffix(".0")
    if not digit and (source.unrated_is_clean or source.toxic_only):
        return False
    if digit not in ("0", "1"):
        raise InputError(f"{where}: the label is 1 for toxic and 0 for not, not {excerpt(label)}.")
    return digit == "1"


def _spans(cell: str, label: str, where: str) -> tuple[LabelledSpan, ...]:
    if not re.fullmatch(r"(\[\s*(\d+(\s*,\s*\d+)*)?\s*\])?", cell.strip()):
        raise InputError(f"{where}: spans is a list of character offsets, not {excerpt(cell)}.")
    offsets = json.loads(cell.strip() or "[]")
    return tuple(LabelledSpan(start, end, label) for start, end in offsets_to_ranges(offsets))


def _share(cell: str, where: str) -> float:
    if not re.fullmatch(r"0?\.\d+|0|1(\.0*)?", cell.strip()):
        raise InputError(f"{where}: a kind's cell is empty, or a share from 0 to 1, not {excerpt(cell)}.")
    return float(cell)
