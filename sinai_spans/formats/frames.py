"""Our columns added to a table in memory."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.formats.columns import find_text, free_names, post_text
from sinai_spans.formats.detections import columns as our_columns
from sinai_spans.formats.detections import nested
from sinai_spans.formats.rows import keyed
from sinai_spans.spans import Detection


def add_columns(
    frame: Any, column: str | None, detect: Callable[[list[str]], Iterable[Detection]], *, overruled: bool = False
) -> Any:
    """`frame` is a pandas frame, an Arrow table or a dict of arrays, and so is the result."""
    is_arrow, is_pandas = hasattr(frame, "column_names"), hasattr(frame, "iloc") and hasattr(frame, "columns")
    if not (is_arrow or is_pandas or isinstance(frame, dict)):
        raise TypeError(f"Expected a pandas frame, an Arrow table or a dict of arrays, not a {type(frame).__name__}.")
    headings = list(map(str, frame.column_names if is_arrow else frame))
    columns = keyed(headings)
    (key,) = find_text(columns, {}, None if column is None else str(column), "The frame", "column=NAME").path
    index = list(columns).index(key)
    if is_pandas:
        values = frame.iloc[:, index].astype(object).where(frame.iloc[:, index].notna(), None)
    else:
        values = frame.column(index).to_pylist() if is_arrow else list(frame.values())[index]
    texts = [_text(value, at) for at, value in enumerate(values)]
    found = [nested(detection, overruled=overruled) for detection in detect(texts)]
    wanted = our_columns(is_nested=True, overruled=overruled)
    names = dict(zip(wanted, free_names(wanted, headings), strict=True))
    if is_arrow:
        import pyarrow as pa

        from sinai_spans.formats.parquet import OUR_TYPES

        for ours, name in names.items():
            frame = frame.append_column(name, pa.array([cells[ours] for cells in found], OUR_TYPES[ours]))
        return frame
    kinds = {"toxic": bool, "score": float}
    added = {name: np.fromiter((row[ours] for row in found), kinds.get(ours, object)) for ours, name in names.items()}
    return frame.assign(**added) if is_pandas else frame | added


def _text(value: Any, position: int) -> str:
    try:
        return post_text(value)
    except ValueError as error:
        raise InputError(f"The frame's row at position {position}: {error}.") from None
