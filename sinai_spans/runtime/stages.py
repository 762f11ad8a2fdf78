"""What one stage of a network gives, in torch or in ONNX. A stage is the part between two early exits."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]


class StageOutput(NamedTuple):
    """Each array has a row for each window."""

    logits: Array  # (windows, 1 + labels): that the window is toxic, and that it is of each kind
    values: Array  # the next stage's input or, from the last stage, scores of (windows, sub-words, columns)
    states: Array  # (windows, sub-words, width): the encoder's
