"""The one training loop, with its batches, running average of the weights, checkpoints and TensorBoard curves.

An epoch's batches depend on the seed and the epoch alone, so a resumed run meets the same ones. The average is
what the dev set scores and what is saved; the steps never use it. A checkpoint is one file, replaced in one step,
that holds the weights, the optimiser and the place in the run.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.io.files import replacing
from sinai_spans.io.terminal import clock, progress
from sinai_spans.models.config import SCALARS_FOLDER, Epoch, Outcome
from sinai_spans.models.settings import LoopSettings, dev_figure
from sinai_spans.networks.base import Trainable, choose_device, describe_device, repeatable, uses_bf16
from sinai_spans.spans import Post
from sinai_spans.training.resume import STATE_FILE, State, best_file, checksum, next_epoch_rate, step_rate

log = logging.getLogger(__name__)

Group = list[int]  # posts of like length, which are padded together
Pass = list[Group]  # one forward and backward pass
Batch = list[Pass]  # one step of the optimiser
JITTER = 0.03  # of a length, so that groups differ between epochs

WriteScalar = Callable[[str, float, int], None]  # a curve's name, its value, and the number of steps taken
OnBest = Callable[[Outcome], None]


class Loop:
    """Trains `network` on `posts`, and keeps its checkpoints in `folder`."""

    def __init__(self, network: Trainable[Any], settings: LoopSettings, posts: Sequence[Post], folder: Path) -> None:
        self.network = network
        self.settings = settings
        self.device = choose_device(settings.device)
        self.bf16 = uses_bf16(settings.precision, self.device)
        with repeatable(self.device):
            self.examples = network.start_training(posts, bf16=self.bf16)
        if not self.examples:
            raise InputError("No training post has a word in it.")
        phases = sorted({example.phase for example in self.examples})
        self.phases = [[example for example in self.examples if example.phase == phase] for phase in phases]
        self.examples = [example for examples in self.phases for example in examples]
        steps = sum(math.ceil(len(examples) / settings.batch_size) for examples in self.phases)
        self.epoch_steps = max(steps, settings.min_epoch_steps)
        self.repeats = math.ceil(self.epoch_steps / steps)  # of a small corpus in each epoch
        kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW
        groups = [
            {"params": [weight for _, weight in named], "factor": settings.head_rate_factor if is_head else 1.0}
            for is_head, named in groupby(network.module.named_parameters(), lambda item: item[0].startswith("head."))
        ]
        self.optimizer = kind(groups, lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        averaged_examples = settings.average_epochs * len(self.examples) * (self.epoch_steps / steps)
        self.average = Average(network.module, averaged_examples / settings.batch_size)
        self.checkpoints = Checkpoints(folder, network.module, self.optimizer, self.average)

    def run(self, state: State, score_dev: Callable[[], float | None], on_best: OnBest | None = None) -> Outcome:
        """Train on from `state`, and leave the model with its best epoch's weights: the last, with no dev set.

        `on_best` is called while the model has the weights of a new best epoch, unless training ends with that one.
        """
        require_training_extra("Training", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        if state.history or state.batches_done:
            self.checkpoints.restore()
            log.info("Resuming at epoch %d, batch %d", len(state.history) + 1, state.batches_done + 1)
        replayed = state.config.replayed_rates
        epochs = len(replayed) if replayed else self.settings.epochs
        # TensorBoard hides what a stopped run wrote after its last checkpoint, since those steps are taken again.
        folder = self.checkpoints.folder.with_name(SCALARS_FOLDER)
        curves = SummaryWriter(str(folder), purge_step=self._steps_done(state) + 1, flush_secs=10)
        with repeatable(self.device), curves:
            while True:
                rate = next_epoch_rate(self.settings, state.history, replayed)
                if rate is None:
                    break
                self._train_epoch(state, rate, epochs, curves.add_scalar)
                self._close_epoch(state, rate, score_dev, on_best)
                self._report_epoch(state, epochs, curves.add_scalar)
        self.checkpoints.restore_best(state.best_epoch)
        self.network.module.eval()
        return self._outcome(state)

    def _outcome(self, state: State) -> Outcome:
        return Outcome(
            history=state.history,
            best_epoch=state.best_epoch,
            dev_f1=state.history[state.best_epoch - 1].dev_f1,
            seconds=sum(epoch.seconds for epoch in state.history),
            hardware=describe_device(self.device),
            precision="bf16" if self.bf16 else "fp32",
        )

    def checkpoint_saved_weights(self, state: State, weights: dict[str, torch.Tensor]) -> None:
        """Make a checkpoint of a finished run's best weights, for a folder that no longer has its last one."""
        self.network.module.load_state_dict(weights)
        self.average.restart()
        self.checkpoints.save_best(state.best_epoch)
        self.checkpoints.save(state)

    def batches(self, epoch: int) -> list[Batch]:
        batches: list[Batch] = []
        first = 0
        for examples in self.phases:
            for number in range((epoch - 1) * self.repeats + 1, epoch * self.repeats + 1):
                batches += epoch_batches([example.length for example in examples], self.settings, number, first)
            first += len(examples)
        return batches[: self.epoch_steps]

    def step(self, batch: Batch, rate: float) -> float:
        self.network.module.train()
        posts = sum(len(group) for groups in batch for group in groups)
        total = 0.0
        for groups in batch:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss = self.network.loss([[self.examples[index] for index in group] for group in groups], posts)
            torch.autograd.backward(loss)
            total += loss.item()
        for weight in self.network.module.parameters():
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()
        norm = torch.nn.utils.clip_grad_norm_(self.network.module.parameters(), self.settings.clip, foreach=True)
        if not math.isfinite(total + float(norm)):
            raise InputError("Training diverged: the loss is not finite. Try a lower --set learning_rate.")
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total

    def _steps_done(self, state: State) -> int:
        return len(state.history) * self.epoch_steps + state.batches_done

    def _step_rate(self, rate: float, epochs_done: int, index: int) -> float:
        return step_rate(self.settings, rate, epochs_done + index / self.epoch_steps)

    def _train_epoch(self, state: State, rate: float, epochs: int, write_scalar: WriteScalar) -> None:
        done = len(state.history)
        batches = self.batches(done + 1)
        saved = time.monotonic()
        with progress(f"Epoch {done + 1} of {epochs}", len(batches), state.batches_done) as advance:
            for index in range(state.batches_done, len(batches)):
                began = time.monotonic()
                # A seed for each step makes dropout the same after a resume, with no generator state to store.
                torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, done, index]).generate_state(1)[0]))
                current_rate = self._step_rate(rate, done, index)
                loss = self.step(batches[index], current_rate)
                self.average.update(self._steps_done(state))
                state.loss_sum += loss
                state.batches_done = index + 1
                write_scalar("train/loss", loss, self._steps_done(state))
                write_scalar("train/learning_rate", current_rate, self._steps_done(state))
                state.seconds += time.monotonic() - began
                if time.monotonic() - saved >= self.settings.checkpoint_seconds:
                    self.checkpoints.save(state)
                    saved = time.monotonic()
                advance(1)

    def _close_epoch(
        self, state: State, rate: float, score_dev: Callable[[], float | None], on_best: OnBest | None
    ) -> None:
        began = time.monotonic()
        self.network.module.eval()
        epoch = len(state.history) + 1
        with self.average.applied():
            f1 = score_dev()
            is_best = f1 is None or all(f1 > (past.dev_f1 or 0.0) for past in state.history)
            seconds = round(state.seconds + time.monotonic() - began, 2)
            loss = state.loss_sum / state.batches_done
            last_rate = self._step_rate(rate, epoch - 1, self.epoch_steps - 1)
            state.history.append(
                Epoch(epoch=epoch, learning_rate=rate, last_step_rate=last_rate, loss=loss, dev_f1=f1, seconds=seconds)
            )
            if is_best or self.settings.keep == "last":
                self.checkpoints.save_best(epoch)
                state.best_epoch = epoch
                if on_best and next_epoch_rate(self.settings, state.history, state.config.replayed_rates):
                    on_best(self._outcome(state))
        state.batches_done = 0
        state.loss_sum = 0.0
        state.seconds = 0.0
        self.checkpoints.save(state)

    def _report_epoch(self, state: State, epochs: int, write_scalar: WriteScalar) -> None:
        last = state.history[-1]
        metric = self.settings.metric
        dev = ""
        write_scalar("train/epoch_loss", last.loss, self._steps_done(state))
        if last.dev_f1 is not None:
            write_scalar(f"dev/{metric}", last.dev_f1, self._steps_done(state))
            dev = f", {dev_figure(self.settings, last.dev_f1)} (kept: epoch {state.best_epoch})"
        figures = f"rate {last.last_step_rate:.3g}, loss {last.loss:.3f}{dev}"
        left = clock(last.seconds * (epochs - last.epoch))
        log.info("Epoch %d of %d: %s, took %s, up to %s left", last.epoch, epochs, figures, clock(last.seconds), left)


def epoch_batches(lengths: Sequence[int], settings: LoopSettings, epoch: int, first: int = 0) -> list[Batch]:
    """The batches of posts that have these lengths, and are numbered from `first`."""
    random = np.random.default_rng([settings.seed, epoch])
    by_length = (first + np.argsort(np.array(lengths) * random.uniform(1 - JITTER, 1 + JITTER, len(lengths)))).tolist()

    # Lay out the size of every group first, then deal each a run of the sorted posts in a random order.
    batches: list[Batch] = []
    slots: list[tuple[Group, int]] = []
    for batch_size in _cut(len(lengths), settings.batch_size):
        batch: Batch = []
        for part in np.array_split(np.arange(batch_size), min(settings.accumulation, batch_size)):
            groups: list[tuple[Group, int]] = [([], size) for size in _cut(len(part), settings.group_size)]
            batch.append([group for group, _ in groups])
            slots += groups
        batches.append(batch)
    start = 0
    for slot in random.permutation(len(slots)):
        group, size = slots[slot]
        group += by_length[start : start + size]
        start += size
    return [batches[index] for index in random.permutation(len(batches))]


def _cut(total: int, size: int) -> list[int]:
    return [min(size, total - start) for start in range(0, total, size)]


class Average:
    def __init__(self, network: torch.nn.Module, steps: float) -> None:
        """Average over about the last `steps` steps. With one or fewer, hold nothing and do nothing."""
        self._steps = steps
        self._live = dict(network.named_parameters()) if steps > 1 else {}
        self.restart()

    def restart(self) -> None:
        """Forget all but the network's weights as they are now."""
        self.weights = {name: value.detach().clone() for name, value in self._live.items()}

    def update(self, step: int) -> None:
        """Take in the weights after `step`, counted from 0. Early on the window is short, to forget the start."""
        for name, value in self._live.items():
            self.weights[name].lerp_(value.detach(), max(1 / self._steps, 9 / (step + 9)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, value in self._live.items():
            held = value.detach().clone()
            value.detach().copy_(self.weights[name])
            self.weights[name] = held


@dataclass
class Checkpoints:
    folder: Path
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer
    average: Average

    def save(self, state: State) -> None:
        tensors = {f"network.{name}": value for name, value in self._weights().items()}
        tensors |= {f"average.{name}": value.cpu() for name, value in self.average.weights.items()}
        for index, slots in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value.cpu() for name, value in slots.items() if value is not None}
        _save_with_hash(tensors, self.folder / STATE_FILE, state.model_dump_json())
        # The older best weights go only now, when no checkpoint names them; so do the scraps of a killed write.
        for path in filter(Path.is_file, self.folder.iterdir()):
            if path not in (self.folder / STATE_FILE, best_file(self.folder, state.best_epoch)):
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
        _save_with_hash(self._weights(), best_file(self.folder, epoch))

    def restore_best(self, epoch: int) -> None:
        self._set_weights(load_file(best_file(self.folder, epoch)))

    def _tensors(self) -> dict[str, Tensor]:
        """Unlike `state_dict`, this names a tied weight once, as safetensors requires."""
        return {**dict(self.network.named_parameters()), **dict(self.network.named_buffers())}

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach().cpu().contiguous() for name, value in self._tensors().items()}

    def _set_weights(self, weights: dict[str, Tensor]) -> None:
        stored = self.network.state_dict()
        self.network.load_state_dict({name: weights[name] for name in self._tensors() if name in stored}, strict=False)


def _save_with_hash(tensors: dict[str, Tensor], path: Path, state: str = "") -> None:
    arrays = {name: value.numpy() for name, value in tensors.items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"checksum": checksum(arrays, state), "state": state})
