"""Checkpoints. One file, replaced in one step, holds the weights, the optimiser and the place in the run."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from sinai_spans.io.files import replacing
from sinai_spans.training.averaging import Average
from sinai_spans.training.state import FORMAT_VERSION, STATE_FILE, State


class Checkpoints:
    def __init__(
        self, folder: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, average: Average
    ) -> None:
        self.folder = folder
        self.network = network
        self.optimizer = optimizer
        self.average = average

    def save(self, state: State) -> None:
        tensors = {f"network.{name}": value for name, value in self._weights().items()}
        tensors |= {f"average.{name}": value.cpu() for name, value in self.average.weights.items()}
        for index, slots in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value.cpu() for name, value in slots.items() if value is not None}
        header = state.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json()
        with replacing(self.folder / STATE_FILE) as scratch:
            save_file(tensors, scratch, {"state": header})
        # The older best weights go only now, when no checkpoint names them; so do the scraps of a killed write.
        for path in self.folder.iterdir():
            if path not in (self.folder / STATE_FILE, self._best_path(state.best_epoch)):
                path.unlink()

    def restore(self) -> None:
        weights: dict[str, Tensor] = {}
        slots: dict[int, dict[str, Tensor]] = {}
        for key, value in load_file(self.folder / STATE_FILE).items():
            owner, _, name = key.partition(".")
            if owner == "network":
                weights[name] = value
            elif owner == "average":
                self.average.weights[name].copy_(value)
            else:
                index, _, name = name.partition(".")
                slots.setdefault(int(index), {})[name] = value.clone()
        self._set_weights(weights)
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": slots})

    def save_best(self, epoch: int) -> None:
        with replacing(self._best_path(epoch)) as scratch:
            save_file(self._weights(), scratch)

    def restore_best(self, epoch: int) -> None:
        self._set_weights(load_file(self._best_path(epoch)))

    def _best_path(self, epoch: int) -> Path:
        return self.folder / f"best-{epoch}.safetensors"

    def _tensors(self) -> dict[str, Tensor]:
        """Unlike `state_dict`, this names a tied weight once, as safetensors requires."""
        return {**dict(self.network.named_parameters()), **dict(self.network.named_buffers())}

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach().cpu().contiguous() for name, value in self._tensors().items()}

    def _set_weights(self, weights: dict[str, Tensor]) -> None:
        stored = self.network.state_dict()
        self.network.load_state_dict({name: weights[name] for name in self._tensors() if name in stored}, strict=False)
