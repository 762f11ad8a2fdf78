"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sinai_spans.errors import InputError
from sinai_spans.io.progress import clock, progress
from sinai_spans.models.config import SCALARS_FOLDER, Epoch, Outcome
from sinai_spans.models.settings import LoopSettings, dev_figure
from sinai_spans.networks.base import Trainable
from sinai_spans.networks.device import choose_device, describe_device, repeatable, uses_bf16
from sinai_spans.spans import Post
from sinai_spans.training.averaging import Average
from sinai_spans.training.batches import Batch, epoch_batches
from sinai_spans.training.checkpoint import Checkpoints
from sinai_spans.training.scalars import WriteScalar, open_scalars
from sinai_spans.training.schedule import next_epoch_rate, step_rate
from sinai_spans.training.state import State

log = logging.getLogger(__name__)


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
        self.epoch_steps = math.ceil(len(self.examples) / settings.batch_size)
        kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW
        groups = [
            {"params": [weight for _, weight in named], "factor": settings.head_rate_factor if is_head else 1.0}
            for is_head, named in groupby(network.module.named_parameters(), lambda item: item[0].startswith("head."))
        ]
        self.optimizer = kind(groups, lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        self.average = Average(network.module, settings.average_epochs * len(self.examples) / settings.batch_size)
        self.checkpoints = Checkpoints(folder, network.module, self.optimizer, self.average)

    def run(self, state: State, score_dev: Callable[[], float | None]) -> Outcome:
        """Train on from `state`, and leave the model with its best epoch's weights: the last, with no dev set."""
        if state.history or state.batches_done:
            self.checkpoints.restore()
            log.info("Resuming at epoch %d, batch %d", len(state.history) + 1, state.batches_done + 1)
        replayed = state.config.replayed_rates
        epochs = len(replayed) if replayed else self.settings.epochs
        scalars = open_scalars(self.checkpoints.folder.with_name(SCALARS_FOLDER), self._steps_done(state))
        with repeatable(self.device), scalars as write_scalar:
            while True:
                rate = next_epoch_rate(self.settings, state.history, replayed)
                if rate is None:
                    break
                self._train_epoch(state, rate, epochs, write_scalar)
                self._close_epoch(state, rate, score_dev)
                self._report_epoch(state, epochs, write_scalar)
        self.checkpoints.restore_best(state.best_epoch)
        self.network.module.eval()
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
        return epoch_batches([example.length for example in self.examples], self.settings, epoch)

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

    def _close_epoch(self, state: State, rate: float, score_dev: Callable[[], float | None]) -> None:
        began = time.monotonic()
        self.network.module.eval()
        epoch = len(state.history) + 1
        with self.average.applied():
            f1 = score_dev()
            if f1 is None or self.settings.keep == "last" or all(f1 > (past.dev_f1 or 0.0) for past in state.history):
                self.checkpoints.save_best(epoch)
                state.best_epoch = epoch
        seconds = round(state.seconds + time.monotonic() - began, 2)
        loss = state.loss_sum / state.batches_done
        last_rate = self._step_rate(rate, epoch - 1, self.epoch_steps - 1)
        state.history.append(
            Epoch(epoch=epoch, learning_rate=rate, last_step_rate=last_rate, loss=loss, dev_f1=f1, seconds=seconds)
        )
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
