"""The range of values that reach each linear layer, from which fixed int8 scales are set."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from sinai_spans.export.bert_graph import Ranges, array
from sinai_spans.export.graph import Range


@contextmanager
def recording_ranges(network: nn.Module) -> Iterator[Ranges]:
    """The table that this gives is filled as the network runs inside the block."""
    ranges: Ranges = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = array(inputs[0].flatten(0, -2))
        seen = ranges.get(layer, Range(rows[0], rows[0]))
        ranges[layer] = Range(np.minimum(seen.lowest, rows.min(0)), np.maximum(seen.highest, rows.max(0)))

    hooks = [layer.register_forward_pre_hook(record) for layer in network.modules() if isinstance(layer, nn.Linear)]
    try:
        with torch.no_grad():
            yield ranges
    finally:
        for hook in hooks:
            hook.remove()
