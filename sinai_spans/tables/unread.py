"""Warnings about text that looks like a comment and is not read, so that no abuse passes in silence."""

import logging
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache

from sinai_spans.errors import excerpt
from sinai_spans.tables.columns import fold_name, is_comment_name, listing
from sinai_spans.tables.nesting import Keys, path_name, strings_in
from sinai_spans.tables.rows import BadRow, Table
from sinai_spans.tables.selection import Posts, Selection

log = logging.getLogger(__name__)
MAX_WARNINGS = 10
# Marks that we or an annotation tool made, which quote the post.
_ANNOTATIONS = re.compile(r"(?:sinai\d*_|gold_)?(?:spans|span_texts|span_labels|annotations|predictions|decided_by)")
_LINK = re.compile(r"\w+://\S+")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE = re.compile(r"(?:\b[^\W\d_]{1,30}[,.!?]? ){3}[^\W\d_]|[\u3040-\u30ff\u4e00-\u9fff]{8}")


def watched(
    table: Table, selection: Selection, *, copies: bool, unread: set[str] | None = None
) -> Iterator[Posts | BadRow]:
    """The table's posts, with a warning for each path that holds other comment-like text.

    With `copies`, that includes a second copy of a post, which matters where the post is masked and the copy is not.
    The paths are also added to `unread`.
    """
    watch = _Watch(table, selection, copies, set() if unread is None else unread)
    watch.check_outer_object()
    for item in selection.posts(table.rows):
        if isinstance(item, Posts):
            watch.check(item)
        yield item
    watch.check_outer_object()
    if watch.unmatched and table.shape.columns is None:
        log.warning("%s has no text at %s.", table.source, listing(watch.unmatched))


class _Watch:
    def __init__(self, table: Table, selection: Selection, copies: bool, warned: set[str]) -> None:
        self._table = table
        self._selection = selection
        self._copies = copies
        self._warned = warned
        self.unmatched = list(selection.endings)

    def check(self, posts: Posts) -> None:
        for location, keys, text in strings_in(posts.row.cells):
            if location in posts.texts:
                name = self._selection.name_for(path_name(keys)) if self.unmatched else None
                if name in self.unmatched:
                    self.unmatched.remove(name)
            elif self._needs_warning(keys, text) and (self._copies or text not in posts.texts.values()):
                self._warn(keys, f"row {posts.row.sheet_row}")

    def check_outer_object(self) -> None:
        outer = self._table.outer
        for _, keys, text in strings_in(dict(outer.cells) if outer else {}):
            if is_comment_name(keys[-1]) and self._needs_warning(keys, text):
                self._warn(keys, "outside its list")

    def _needs_warning(self, keys: Keys, text: str) -> bool:
        if path_name(keys) in self._warned or len(self._warned) == MAX_WARNINGS or _is_annotation(keys[0]):
            return False
        if is_comment_name(keys[-1]):
            return bool(_LETTER.search(text)) and not _LINK.fullmatch(text)
        return len(text) >= 8 and bool(_SENTENCE.search(text, 0, 200))

    def _warn(self, keys: Keys, where: str) -> None:
        name = path_name(keys)
        self._warned.add(name)
        if name in self._selection.names:  # a reply to a reply, outside any list
            name = ".".join(keys)
        options = " ".join(f"--column {shlex.quote(path[:200])}" for path in [*self._selection.names, name])
        message = "%s, %s: the text at %s is not read. If it is a comment, give %s."
        log.warning(message, self._table.source, where, excerpt(name, 200), options)


@lru_cache(1024)
def _is_annotation(key: str) -> bool:
    return bool(_ANNOTATIONS.fullmatch(fold_name(key)))
