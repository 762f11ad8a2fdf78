"""Parquet, and the Arrow types of our columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from sinai_spans.errors import InputError
from sinai_spans.io.files import MAX_ROW
from sinai_spans.io.text import Overlong, encodable
from sinai_spans.tables.rows import Request, Row, Shape, Table, cell_text, keyed
from sinai_spans.tables.writing import Output

READ_ROWS = 64
READ_BYTES = 2**27
GROUP_ROWS = 4096
GROUP_CHARACTERS = 2**23
_SPAN = [("start", pa.int64()), ("end", pa.int64()), ("text", pa.string()), ("score", pa.float64())]
OUR_TYPES = {
    "path": pa.string(),
    "toxic": pa.bool_(),
    "score": pa.float64(),
    "spans": pa.list_(pa.struct([*_SPAN, ("label", pa.string())])),
    "label_scores": pa.map_(pa.string(), pa.float64()),
    "decided_by": pa.list_(pa.string()),
    "reasons": pa.list_(pa.string()),
    "flagged": pa.bool_(),
    "decision": pa.string(),
    "masked": pa.string(),
}
_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)


def read(file: IO[bytes], request: Request) -> Table:
    source = request.source
    try:
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        columns = keyed(parquet.schema_arrow.names)
    except _ERRORS as error:
        raise InputError(f"Cannot read {source} as Parquet: {error}") from error
    if request.limit and sum(group.total_byte_size for group in groups) > request.limit:
        raise InputError(f"{source} unpacks to over {request.limit // 2**20} MB. Split it.")
    number = 0

    def rows() -> Iterator[Row]:
        nonlocal number
        for index, group in enumerate(groups):
            if group.total_byte_size > 4 * MAX_ROW * max(group.num_rows, 1):
                raise InputError(f"{source}, row {number + 1} or one after it: {Overlong.cause}.")
            # A dictionary can make each row as large as its whole group.
            size = min(max(READ_BYTES // (group.total_byte_size + 1), 2), READ_ROWS)
            try:
                for batch in parquet.iter_batches(size, row_groups=[index], use_threads=False):
                    for cells in zip(*(_to_python(column) for column in batch.columns), strict=True):
                        number += 1
                        yield Row(number, 0, dict(zip(columns, cells, strict=True)), batch.nbytes // len(batch))
            except _ERRORS as error:
                raise InputError(f"Cannot read {source} after row {number}: {error}") from error

    total = max(parquet.metadata.num_rows, 1)
    return Table(source, "parquet", Shape(columns, parquet.schema_arrow), rows(), lambda: number / total)


def _has_nanoseconds(kind: Any) -> bool:
    """Python's datetime would lose them, so such a column travels as text."""
    return bool(pa.types.is_timestamp(kind) and kind.unit == "ns")


def _to_python(column: Any) -> list[Any]:
    return list((column.cast(pa.string()) if _has_nanoseconds(column.type) else column).to_pylist())


def _to_arrow(values: Sequence[Any], kind: Any) -> Any:
    if _has_nanoseconds(kind):
        return pa.array(values, pa.string()).cast(kind)
    if pa.types.is_string(kind):
        values = [None if value is None else encodable(cell_text(value)) for value in values]
    if kind == OUR_TYPES["spans"]:
        values = [spans and [span | {"text": encodable(span["text"] or "")} for span in spans] for spans in values]
    return pa.array(values, kind)


def _schema_of(headings: Sequence[str], cell_types: Sequence[set[type]]) -> Any:
    """Make the schema for cells of these Python types. A column of mixed or nested values is text."""
    plain = {frozenset({bool}): pa.bool_(), frozenset({int}): pa.int64(), frozenset({float}): pa.float64()}
    plain[frozenset({int, float})] = pa.float64()
    types = (plain.get(frozenset(found - {type(None)}), pa.string()) for found in cell_types)
    return pa.schema(zip(map(encodable, headings), types, strict=True))


def write(file: IO[bytes], output: Output) -> None:
    with output.as_grid(survey=output.shape.schema is None) as grid:
        schema = output.shape.schema or _schema_of(grid.keys, [grid.types.get(key, set()) for key in grid.keys])
        for name, our in zip(grid.headings[len(grid.keys) :], output.ours, strict=True):
            schema = schema.append(pa.field(name, OUR_TYPES[our]))
        with pq.ParquetWriter(file, schema) as writer:
            for group in _groups(grid.rows):
                columns = zip(*group, strict=True)
                arrays = [_to_arrow(values, kind) for values, kind in zip(columns, schema.types, strict=True)]
                writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _groups(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    group = []
    size = 0
    for row in rows:
        group.append(row)
        size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
        if len(group) == GROUP_ROWS or size > GROUP_CHARACTERS:
            yield group
            group = []
            size = 0
    if group:
        yield group
