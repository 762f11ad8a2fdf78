"""Posts from a file in any format that holds them."""

import logging
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.files import read_text
from sinai_spans.formats import conll, raters, semeval_csv
from sinai_spans.formats.table import read_columns, read_header
from sinai_spans.spans import Post

log = logging.getLogger(__name__)


def read_posts(path: Path, *, warn: bool = True) -> list[Post]:
    """Read labelled posts from the task's CSV, a CSV of several raters or a CoNLL file."""
    content, source = read_text(path), str(path)
    if _is_conll(content, source):
        posts = conll.parse(content, source)
    elif "rater" in read_header(content, source, ["spans", "text"]):
        posts = raters.parse_rated_csv(content, source)
    else:
        posts = semeval_csv.parse(content, source)
    if not posts:
        raise InputError(f"{path} holds no posts.")
    if warn and (stray := sum(bool(stray_offsets(post)) for post in posts)):
        log.warning(
            "%s: %d post(s) have offsets outside their text. `sinai-spans corpus check` lists them.", path, stray
        )
    return posts


def parse_texts(content: str, source: str, column: str) -> list[str]:
    """Read texts, with or without labels."""
    if _is_conll(content, source):
        return [post.text for post in conll.parse(content, source)]
    return [text for _, (text,) in read_columns(content, source, [column])]


def stray_offsets(post: Post) -> list[int]:
    return sorted(offset for offset in post.offsets if not 0 <= offset < len(post.text))


def _is_conll(content: str, source: str) -> bool:
    name = source.lower()
    return name.endswith(".conll") or (not name.endswith(".csv") and conll.begins_with_row(content))
