"""Our columns added to a table in memory, of whichever library."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.spans import Detection
from sinai_spans.tables.columns import find_text, free_names, post_text
from sinai_spans.tables.detections import columns as our_columns
from sinai_spans.tables.detections import nested
from sinai_spans.tables.rows import keyed


class _Added(NamedTuple):
    name: str  # in the frame, where ours may be taken
    values: list[Any]


Columns = dict[str, _Added]  # under our own names


class _Kind(NamedTuple):
    """A library's table. The libraries are told by their attributes, so that none has to be imported."""

    matches: Callable[[Any], bool]
    headings: Callable[[Any], Iterable[Any]]
    values: Callable[[Any, int], Iterable[Any]]  # of the column at an index
    extended: Callable[[Any, Columns], Any]


def add_columns(
    frame: Any, column: str | None, detect: Callable[[list[str]], Iterable[Detection]], *, overruled: bool = False
) -> Any:
    kind = next((kind for kind in _KINDS if kind.matches(frame)), None)
    if kind is None:
        raise TypeError(
            f"Expected a pandas or Polars frame, an Arrow table or a dict of arrays, not a {type(frame).__name__}. "
            "For a Hugging Face dataset, use dataset.map(detector.detect_frame, batched=True)."
        )
    headings = list(map(str, kind.headings(frame)))
    columns = keyed(headings)
    (key,) = find_text(columns, {}, None if column is None else str(column), "The frame", "column=NAME").path
    texts = [_text(value, at) for at, value in enumerate(kind.values(frame, list(columns).index(key)))]
    found = [nested(detection, overruled=overruled) for detection in detect(texts)]
    wanted = our_columns(is_nested=True, overruled=overruled)
    names = zip(wanted, free_names(wanted, headings), strict=True)
    return kind.extended(frame, {ours: _Added(name, [cells[ours] for cells in found]) for ours, name in names})


def _text(value: Any, position: int) -> str:
    try:
        return post_text(value)
    except ValueError as error:
        raise InputError(f"The frame's row at position {position}: {error}.") from None


def _as_numpy(added: Columns) -> dict[str, Any]:
    types = {"toxic": bool, "score": float}
    return {name: np.fromiter(values, types.get(ours, object)) for ours, (name, values) in added.items()}


def _as_arrow(added: Columns, *, has_maps: bool) -> dict[str, Any]:
    """The types are stated, since those of a batch with no span could not be inferred.

    For a library that has no type for a map, `label_scores` is a struct.
    """
    import pyarrow as pa

    from sinai_spans.tables.parquet import OUR_TYPES

    types = dict(OUR_TYPES)
    if not has_maps:
        labels = dict.fromkeys(label for scores in added["label_scores"].values for label in scores)
        types["label_scores"] = pa.struct([(label, pa.float64()) for label in labels])
        if not labels:  # Parquet cannot hold a struct with no field
            name, values = added["label_scores"]
            types["label_scores"], added = pa.null(), added | {"label_scores": _Added(name, [None] * len(values))}
    return {name: pa.array(values, types[ours]) for ours, (name, values) in added.items()}


def _pandas_values(frame: Any, index: int) -> Any:
    series = frame.iloc[:, index]
    return series.astype(object).where(series.notna(), None)


def _mapping_values(frame: Any, index: int) -> Any:
    values = frame[list(frame)[index]]
    if values is None or isinstance(values, str):
        raise TypeError("Expected a batch of rows, not one row. Give Dataset.map the argument batched=True.")
    return values


def _extended_arrow(table: Any, added: Columns) -> Any:
    for name, array in _as_arrow(added, has_maps=True).items():
        table = table.append_column(name, array)
    return table


def _extended_polars(frame: Any, added: Columns) -> Any:
    return frame.hstack(type(frame)(_as_arrow(added, has_maps=False)))


class _TypedList(list[Any]):
    """`Dataset.map` takes lists and no Arrow arrays. This one gives Arrow its type through Arrow's own protocol."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.to_pylist())
        self._type = array.type

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(list(self), type or self._type)


def _extended_batch(batch: Any, added: Columns) -> Any:
    """Hugging Face's batch decodes a column only when it is read, and a copy leaves its images and sound unread."""
    copy = batch.copy()
    copy.update({name: _TypedList(array) for name, array in _as_arrow(added, has_maps=False).items()})
    return copy


_KINDS = (
    _Kind(
        lambda frame: hasattr(frame, "iloc") and hasattr(frame, "columns"),
        lambda frame: frame.columns,
        _pandas_values,
        lambda frame, added: frame.assign(**_as_numpy(added)),
    ),
    _Kind(
        lambda table: hasattr(table, "append_column"),
        lambda table: table.column_names,
        lambda table, index: table.column(index).to_pylist(),
        _extended_arrow,
    ),
    _Kind(
        lambda frame: hasattr(frame, "hstack"),
        lambda frame: frame.columns,
        lambda frame, index: frame.to_series(index).to_list(),
        _extended_polars,
    ),
    _Kind(lambda batch: hasattr(batch, "pa_table"), list, _mapping_values, _extended_batch),
    _Kind(
        lambda frame: isinstance(frame, Mapping),
        list,
        _mapping_values,
        lambda frame, added: {**frame, **_as_numpy(added)},
    ),
)
