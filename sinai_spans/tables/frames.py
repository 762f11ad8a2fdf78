"""Our columns added to a table in memory, of whichever library."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.spans import Detection
from sinai_spans.tables.columns import find_text, free_names, post_text
from sinai_spans.tables.rows import keyed
from sinai_spans.tables.writing import nested_cells, our_columns

# Each library's table is known by an attribute, so that none of them has to be imported.
_LIBRARY_BY_ATTRIBUTE = {"itertuples": "pandas", "append_column": "arrow", "hstack": "polars", "pa_table": "datasets"}
_NUMPY_TYPES = {"toxic": bool, "score": float}


def add_columns(
    frame: Any, column: str | None, detect: Callable[[list[str]], Iterable[Detection]], *, overruled: bool = False
) -> Any:
    """Give a copy of a frame with a detection in each row, as `Detector.detect_frame` describes."""
    library = _library_of(frame)
    headings = list(map(str, _headings(frame, library)))
    columns = keyed(headings)
    (key,) = find_text(columns, {}, None if column is None else str(column), "The frame", "column=NAME").path
    values = _column_values(frame, library, list(columns).index(key))
    texts = [_text(value, position) for position, value in enumerate(values)]
    rows = [nested_cells(detection, overruled=overruled) for detection in detect(texts)]
    ours = our_columns(is_nested=True, overruled=overruled)
    arrays = [_array([cells[name] for cells in rows], name, library) for name in ours]
    return _extended(frame, library, dict(zip(free_names(ours, headings), arrays, strict=True)))


def _library_of(frame: Any) -> str:
    for attribute, library in _LIBRARY_BY_ATTRIBUTE.items():
        if hasattr(frame, attribute):
            return library
    if isinstance(frame, Mapping):
        return "numpy"
    raise TypeError(
        f"Expected a pandas or Polars frame, an Arrow table or a dict of arrays, not a {type(frame).__name__}. "
        "For a Hugging Face dataset, use dataset.map(detector.detect_frame, batched=True)."
    )


def _headings(frame: Any, library: str) -> Any:
    if library == "arrow":
        return frame.column_names
    return frame.columns if library == "polars" else list(frame)


def _column_values(frame: Any, library: str, index: int) -> Any:
    if library == "pandas":
        series = frame.iloc[:, index]
        return series.astype(object).where(series.notna(), None)
    if library == "arrow":
        return frame.column(index).to_pylist()
    if library == "polars":
        return frame.to_series(index).to_list()
    values = frame[list(frame)[index]]
    if values is None or isinstance(values, str):
        raise TypeError("Expected a batch of rows, not one row. Give Dataset.map the argument batched=True.")
    return values


def _text(value: Any, position: int) -> str:
    try:
        return post_text(value)
    except ValueError as error:
        raise InputError(f"The frame's row at position {position}: {error}.") from None


def _array(values: list[Any], name: str, library: str) -> Any:
    """Make one of our columns. Arrow's types are stated, since those of a batch with no span could not be inferred."""
    if library in ("pandas", "numpy"):
        return np.fromiter(values, _NUMPY_TYPES.get(name, object))
    import pyarrow as pa

    from sinai_spans.tables.parquet import OUR_TYPES

    if name != "label_scores" or library == "arrow":
        return pa.array(values, OUR_TYPES[name])
    # The other libraries have no type for a map, and Parquet cannot hold a struct with no field.
    fields = {label: pa.float64() for scores in values for label in scores}
    return pa.array(values, pa.struct(fields)) if fields else pa.nulls(len(values))


def _extended(frame: Any, library: str, arrays: dict[str, Any]) -> Any:
    if library == "pandas":
        return frame.assign(**arrays)
    if library == "polars":
        return frame.hstack(type(frame)(arrays))
    if library == "arrow":
        for name, array in arrays.items():
            frame = frame.append_column(name, array)
        return frame
    if library == "datasets":
        copy = frame.copy()  # A batch decodes a column only when it is read, so this leaves its images unread.
        copy.update({name: _TypedList(array) for name, array in arrays.items()})
        return copy
    return {**frame, **arrays}


class _TypedList(list[Any]):
    """`Dataset.map` takes lists and no Arrow arrays. This one gives Arrow its type through Arrow's own protocol."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.to_pylist())
        self._type = array.type

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(list(self), type or self._type)
