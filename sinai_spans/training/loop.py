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
from sinai_spans.models.config import Epoch, Outcome
from sinai_spans.models.settings import LoopSettings
from sinai_spans.networks.base import Trainable
from sinai_spans.networks.device import choose_device, describe_device, make_repeatable, uses_bf16
from sinai_spans.spans import Post
from sinai_spans.training.averaging import Average
from sinai_spans.training.batches import Batch, epoch_batches
from sinai_spans.training.checkpoint import Checkpoints, State
from sinai_spans.training.schedule import next_epoch_rate, step_rate

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, network: Trainable[Any], settings: LoopSettings, posts: Sequence[Post], folder: Path) -> None:
        self.network, self.settings = network, settings
        self.device = choose_device(settings.device)
        self.bf16 = uses_bf16(settings.precision, self.device)
        make_repeatable(self.device)
        self.examples = network.start_training(posts, bf16=self.bf16)
        if not self.examples:
            raise InputError("No training post has a word in it.")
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
        while (rate := next_epoch_rate(self.settings, state.history, replayed)) is not None:
            self._train_epoch(state, rate, epochs)
            self._close_epoch(state, rate, score_dev)
            _log_epoch(state, epochs)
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

    def _train_epoch(self, state: State, rate: float, epochs: int) -> None:
        done = len(state.history)
        batches = self.batches(done + 1)
        saved = time.monotonic()
        with progress(f"Epoch {done + 1} of {epochs}", len(batches), state.batches_done) as advance:
            for index in range(state.batches_done, len(batches)):
                began = time.monotonic()
                # A seed for each step makes dropout the same after a resume, with no generator state to store.
                torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, done, index]).generate_state(1)[0]))
                state.loss_sum += self.step(batches[index], step_rate(self.settings, rate, done + index / len(batches)))
                self.average.update(done * len(batches) + index)
                state.batches_done = index + 1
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
        state.history.append(Epoch(epoch=epoch, learning_rate=rate, loss=loss, dev_f1=f1, seconds=seconds))
        state.batches_done, state.loss_sum, state.seconds = 0, 0.0, 0.0
        self.checkpoints.save(state)


def _log_epoch(state: State, epochs: int) -> None:
    last = state.history[-1]
    dev = "" if last.dev_f1 is None else f", dev F1 {last.dev_f1:.4f} (kept: epoch {state.best_epoch})"
    log.info(
        "Epoch %d of %d: rate %.3g, loss %.3f%s, took %s, up to %s left",
        *(last.epoch, epochs, last.learning_rate, last.loss, dev),
        *(clock(last.seconds), clock(last.seconds * (epochs - last.epoch))),
    )
