"""Plain text, where each line is a post."""

from collections.abc import Iterator

from sinai_spans.io.streams import Damaged, TextStream
from sinai_spans.tables.rows import BadRow, Changes, Original, Request, Row, Shape, Table
from sinai_spans.text.edits import apply_edits


def read(stream: TextStream, request: Request) -> Table:
    newline = "\r\n" if stream.head.partition("\n")[0].endswith("\r") else "\n"
    shape = Shape({"text": "text"}, for_excel=stream.is_from_windows, newline=newline)
    return Table(stream.source, "lines", shape, _rows(stream), original=Original(stream.encode, _rewrite))


def _rows(stream: TextStream) -> Iterator[Row | BadRow]:
    for number, line in enumerate(stream.lines(), 1):
        if isinstance(line, Damaged):
            yield BadRow(number, number, line.cause, line)
        else:
            yield Row(number, number, {"text": line.rstrip("\r\n")}, len(line), raw=line)


def _rewrite(row: Row, changes: Changes) -> str:
    return apply_edits(row.raw, changes.get(("text",), ()))
