"""Dropout that draws four mask values from each random number. torch's own draws one, which is slow on a CPU."""

import torch
from torch import Tensor

LEVELS = 2**16


def dropout(values: Tensor, rate: float) -> Tensor:
    if values.device.type != "cpu":
        return torch.nn.functional.dropout(values, rate)
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    if not dropped:
        return values
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape).ge_(dropped - LEVELS // 2)
    return values * kept.to(values.dtype).mul_(LEVELS / (LEVELS - dropped))


class Dropout(torch.nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def speed_up_dropout(network: torch.nn.Module) -> None:
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if type(child) is torch.nn.Dropout:
                setattr(module, name, Dropout(child.p).train(child.training))
