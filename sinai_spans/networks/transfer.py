"""Starting a network from a saved one's weights, which may have been trained on other labels."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

RowNames = Mapping[str, Sequence[str]]  # for each layer that has a row for each label or tag, the rows' names


def copy_weights(module: torch.nn.Module, saved: Mapping[str, Tensor], old: RowNames, new: RowNames) -> None:
    """Copy each tensor of the same name and shape. Rows with names are matched by them, so a new one stays as it is."""
    for name, weight in module.state_dict().items():
        if name not in saved:
            continue
        layer = name.rpartition(".")[0]
        if layer in new:
            sources, targets = shared_rows(old[layer], new[layer])
            weight[targets] = saved[name][sources].to(weight)
        elif saved[name].shape == weight.shape:
            weight.copy_(saved[name])


def shared_rows(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where the names that both have stand in the old, and in the new."""
    shared = [name for name in new if name in old]
    return [old.index(name) for name in shared], [new.index(name) for name in shared]
