"""Delimited text with a header, as programs and spreadsheets write it."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from sinai_spans.errors import InputError, excerpt

log = logging.getLogger(__name__)
DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 10


def read_columns(content: str, source: str, columns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield where each row is (for messages) and its cells under `columns`. Cells stay exactly as typed."""
    wanted = [_fold(column) for column in columns]
    delimiter, header_index, spaced, _ = _find_header(content, source, wanted)
    if spaced:
        log.warning(
            "%s has a space after each %r of its header, so spaces before a cell are skipped.", source, delimiter
        )
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    row_number, line = 0, 1
    try:
        header = [_fold(cell) for cell in next(islice(reader, header_index, None))]
        for column in wanted:
            if header.count(column) > 1:
                raise InputError(f"{source} has two columns named {column!r}. Rename one.")
        indices = [header.index(column) for column in wanted]
        width = max(index for index, name in enumerate(header) if name) + 1
        line = reader.line_num + 1
        for row in reader:
            if any(cell.strip() for cell in row) or (row and len(header) == 1):
                row_number += 1
                where = f"{source}, row {row_number} (line {line})"
                if len(row) <= max(indices) or any(row[max(width, len(header)) :]):
                    raise InputError(
                        f"{where}: {len(row)} cell(s) under a header of {width}. "
                        f"Put quotes round any text that holds {delimiter!r} or a line break."
                    )
                yield where, [row[index] for index in indices]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: {error}. Look for a quote that is not closed or doubled.") from error


def read_header(content: str, source: str, columns: Sequence[str]) -> list[str]:
    """The names, in lower case, of the header that holds `columns`."""
    return _find_header(content, source, [_fold(column) for column in columns])[3]


def _fold(name: str) -> str:
    return name.strip().casefold()


def _find_header(content: str, source: str, wanted: list[str]) -> tuple[str, int, bool, list[str]]:
    """The delimiter, the header's row, whether a space follows each delimiter in it, and its names."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content) + 1, 2**31 - 1)))
    declared = re.match(r"sep=(.)\r?\n", content)
    tops = {
        delimiter: list(islice(csv.reader(io.StringIO(content, newline=""), delimiter=delimiter), HEADER_SEARCH_ROWS))
        for delimiter in (declared[1] if declared else DELIMITERS)
    }
    for index in range(HEADER_SEARCH_ROWS):
        for delimiter, rows in tops.items():
            if index < len(rows) and set(wanted) <= {_fold(cell) for cell in rows[index]}:
                later = rows[index][1:]
                spaced = bool(later) and all(cell.startswith(" ") for cell in later)
                return delimiter, index, spaced, [_fold(cell) for cell in rows[index]]
    if not content.strip():
        raise InputError(f"{source} is empty. It needs a header with {' and '.join(map(repr, wanted))}.")
    found = max((next(filter(None, rows), []) for rows in tops.values()), key=len)
    raise InputError(
        f"{source} has no header with {' and '.join(map(repr, wanted))}. "
        f"Its first row holds {', '.join(map(excerpt, found[:20]))}."
    )
