"""What the page lets a moderator choose about a file, and what it must ask before it reads one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sinai_spans.errors import InputError
from sinai_spans.server.uploads.upload import Layout
from sinai_spans.tables.columns import TEXT_NAMES, fold_name, is_comment_name, listing
from sinai_spans.tables.rows import Table

_NAME = re.compile(r"(?:[^\W\d][\w.-]*(?: \w+){0,2})?")  # up to three words, or pandas' empty heading of its index
_USUAL_LAST_WORDS = frozenset({"id", "author", "user", "username", "name", "date", "time", "label"})
_ENCODING_ADVICE = re.compile(r"give (?:its )?--encoding.*")


@dataclass
class Choices:
    """The page's lists, each with the entry that is in force. A list that is empty is not shown."""

    sheets: Sequence[str] = ()
    sheet: str = ""
    layouts: Sequence[Layout] = ()
    layout: str = ""
    columns: Sequence[str] = ()
    column: str = ""
    offers_encoding: bool = False
    encoding: str = ""

    @property
    def may_help(self) -> bool:
        """Whether another choice might read a file that has failed."""
        return bool(len(self.sheets) > 1 or self.layouts or self.columns or self.offers_encoding)


def guess_layout(table: Table) -> Layout:
    """Whether the row that the reader took for a table's header is one. Raises `InputError` to ask, if in doubt.

    To take a post for the header would lose it, so a header has to show that it is one.
    """
    headings = [heading.strip() for heading in (table.shape.columns or {}).values()]
    if not TEXT_NAMES.isdisjoint(map(fold_name, headings)):
        return "header"
    if all(map(_NAME.fullmatch, headings)) and any(map(_is_usual_name, headings)):
        return "header"
    if len(headings) == 1:
        return "no-header"
    raise InputError(f"Is the first row of {table.source} a header, or a post? It has {listing(headings)}.")


def _is_usual_name(heading: str) -> bool:
    """Such as `Post ID` or `user_comment`. A comment may end in "time" or "comment" too, so only one word will do."""
    if " " in heading:
        return heading.casefold().endswith(" id")
    return is_comment_name(heading) or fold_name(heading).rpartition("_")[2] in _USUAL_LAST_WORDS


def asks_for_encoding(error: InputError) -> bool:
    return bool(_ENCODING_ADVICE.search(str(error)))


def in_the_pages_words(error: InputError) -> str:
    """The error's message, with the page's list in place of the commands' option."""
    return _ENCODING_ADVICE.sub("choose its encoding from the list.", str(error))


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
