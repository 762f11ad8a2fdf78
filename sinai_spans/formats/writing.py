"""A table written back, in any format, with our columns after its own."""

import codecs
import gzip
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from sinai_spans.errors import InputError
from sinai_spans.formats import delimited, json_records
from sinai_spans.formats.columns import free_names
from sinai_spans.formats.highlight import printable
from sinai_spans.formats.rows import Cells, Shape, Write, to_json
from sinai_spans.io.files import replacing
from sinai_spans.io.streams import encodable

TABLE_FORMATS = ("csv", "tsv", "xlsx", "json", "jsonl", "parquet")
BINARY_FORMATS = ("xlsx", "parquet")
Record = tuple[Cells, Cells]  # a row's own cells, and ours


@contextmanager
def open_output(path: Path | None, form: str, *, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, packed if its name ends in .gz; or stdout."""
    if path is None:
        if form in BINARY_FORMATS and sys.stdout.isatty():
            raise InputError(f"{form} is not for a terminal. Name a file with --output.")
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    packed = path.suffix.lower() == ".gz"
    if packed and form in BINARY_FORMATS:
        raise InputError(f"{form} is packed already. Leave .gz out of the name.")
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(stack.enter_context(replacing(path, scratch)).open("wb"))
        yield cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, 0))) if packed else file


def text_writer(file: IO[bytes]) -> Write:
    if file.isatty():
        return lambda text: file.write(re.sub("[^\r\n\t]+", lambda run: printable(run[0]), text).encode())
    return lambda text: file.write(encodable(text).encode())


def write_table(file: IO[bytes], form: str, shape: Shape, records: Iterable[Record], ours: Sequence[str] = ()) -> None:
    if form in ("json", "jsonl"):
        json_records.write(text_writer(file), _merged(records), as_list=form == "json")
        return
    with ExitStack() as stack:
        columns, kinds = shape.columns, dict[str, set[type]]()
        if columns is None or (form == "parquet" and shape.schema is None):
            records = _surveyed(records, stack.enter_context(tempfile.TemporaryFile("w+", encoding="ascii")), kinds)
            columns = columns or {key: key for key in kinds or ["text"]}
        names = free_names(ours, columns.values())
        rows = ([*map(cells.get, columns), *map(added.get, ours)] for cells, added in records)
        if form == "parquet":
            from sinai_spans.formats import parquet

            schema = shape.schema or parquet.schema_of(list(columns), [kinds.get(key, set()) for key in columns])
            parquet.write(file, parquet.with_ours(schema, names, ours), rows)
        elif form == "xlsx":
            from sinai_spans.formats import xlsx

            xlsx.write(file, [*columns.values(), *names], rows)
        else:
            file.write(codecs.BOM_UTF8 * shape.for_excel)  # without it, Excel does not read UTF-8
            delimited.write(text_writer(file), [*columns.values(), *names], rows, "\t" if form == "tsv" else ",")


def _merged(records: Iterable[Record]) -> Iterator[Cells]:
    """Our names change only if a later record has a key that they would overwrite."""
    known: set[str] = set()
    names: list[str] = []
    for cells, added in records:
        if len(names) != len(added) or not known.issuperset(cells):
            known = (known if len(known) < 1000 else set()) | set(cells)
            names = free_names(list(added), known)
        yield cells | dict(zip(names, added.values(), strict=True))


def _surveyed(records: Iterable[Record], spool: IO[str], kinds: dict[str, set[type]]) -> Iterator[Record]:
    """Fill `kinds` with every column and the types in it, which a header needs before the first row."""
    for cells, added in records:
        for key, value in cells.items():
            kinds.setdefault(key, set()).add(_kind(value))
        spool.write(to_json([cells, added]) + "\n")
    for kind in kinds.values():
        if _Long in kind:
            kind.remove(_Long)
            kind.add(str if float in kind else int)
    spool.seek(0)
    return (tuple(json.loads(line)) for line in spool)


class _Long:
    """A whole number that a float would round."""


def _kind(value: Any) -> type:
    if type(value) is int and abs(value) >= 2**53:
        return _Long if abs(value) < 2**63 else str
    return type(value)
