"""Our columns added to a table in memory, of whichever library."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.spans import Detection
from sinai_spans.tables.columns import find_text, free_names, post_text
from sinai_spans.tables.rows import keyed
from sinai_spans.tables.writing import nested_cells, our_columns

_NUMPY_TYPES = {"toxic": bool, "score": float}
AsArray = Callable[[list[Any], str], Any]  # makes one of our columns, given its values and its name


def add_columns(
    frame: Any, column: str | None, detect: Callable[[list[str]], Iterable[Detection]], *, overruled: bool = False
) -> Any:
    """Give a copy of a frame with a detection in each row, as `Detector.detect_frame` describes."""

    def our_arrays(headings: Iterable[Any], values_at: Callable[[int], Any], as_array: AsArray) -> dict[str, Any]:
        columns = keyed(list(map(str, headings)))
        (key,) = find_text(columns, {}, None if column is None else str(column), "The frame", "column=NAME").path
        texts = _texts(values_at(list(columns).index(key)))
        rows = [nested_cells(detection, overruled=overruled) for detection in detect(texts)]
        ours = our_columns(is_nested=True, overruled=overruled)
        arrays = [as_array([cells[name] for cells in rows], name) for name in ours]
        return dict(zip(free_names(ours, columns.values()), arrays, strict=True))

    # Each library's table is known by an attribute, so that none of them has to be imported.
    if hasattr(frame, "itertuples"):  # pandas
        return frame.assign(**our_arrays(frame, lambda at: frame.iloc[:, at].to_numpy(object, na_value=None), _numpy))
    if hasattr(frame, "append_column"):  # Arrow
        arrays = our_arrays(frame.column_names, lambda at: frame[at].to_pylist(), _arrow)
        for name, array in arrays.items():
            frame = frame.append_column(name, array)
        return frame
    if hasattr(frame, "hstack"):  # Polars
        return frame.hstack(
            type(frame)(our_arrays(frame.columns, lambda at: frame[:, at].to_list(), _arrow_without_maps))
        )
    if hasattr(frame, "pa_table"):  # a batch of a Hugging Face dataset
        arrays = our_arrays(frame, lambda at: frame[list(frame)[at]], _arrow_without_maps)
        copy = frame.copy()  # A batch decodes a column only when it is read, so this leaves its images unread.
        copy.update({name: _TypedList(array) for name, array in arrays.items()})
        return copy
    if isinstance(frame, Mapping):
        return {**frame, **our_arrays(frame, lambda at: frame[list(frame)[at]], _numpy)}
    raise TypeError(
        f"Expected a pandas or Polars frame, an Arrow table or a dict of arrays, not a {type(frame).__name__}. "
        "For a Hugging Face dataset, use dataset.map(detector.detect_frame, batched=True)."
    )


def _texts(values: Any) -> list[str]:
    if values is None or isinstance(values, str):
        raise TypeError("Expected a batch of rows, not one row. Give Dataset.map the argument batched=True.")
    texts = []
    for position, value in enumerate(values):
        try:
            texts.append(post_text(value))
        except ValueError as error:
            raise InputError(f"The frame's row at position {position}: {error}.") from None
    return texts


def _numpy(values: list[Any], name: str) -> Any:
    return np.fromiter(values, _NUMPY_TYPES.get(name, object))


def _arrow(values: list[Any], name: str, *, has_maps: bool = True) -> Any:
    """Arrow's types are stated, since those of a batch with no span could not be inferred."""
    import pyarrow as pa

    from sinai_spans.tables.parquet import OUR_TYPES

    if name != "label_scores" or has_maps:
        return pa.array(values, OUR_TYPES[name])
    # Polars and datasets have no type for a map, and Parquet cannot hold a struct with no field.
    fields = {label: pa.float64() for scores in values for label in scores}
    return pa.array(values, pa.struct(fields)) if fields else pa.nulls(len(values))


_arrow_without_maps = partial(_arrow, has_maps=False)


class _TypedList(list[Any]):
    """`Dataset.map` takes lists and no Arrow arrays. This one gives Arrow its type through Arrow's own protocol."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.to_pylist())
        self._type = array.type

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(list(self), type or self._type)
