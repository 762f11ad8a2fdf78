"""The learning rate and the end of training, worked out from the history so that they need no state."""

from collections.abc import Sequence

from sinai_spans.models.config import Epoch
from sinai_spans.models.settings import LoopSettings


def next_epoch_rate(settings: LoopSettings, history: Sequence[Epoch], replayed: Sequence[float] | None) -> float | None:
    """The next epoch's rate, or None when training is over."""
    if replayed is not None:
        return replayed[len(history)] if len(history) < len(replayed) else None
    if len(history) >= settings.epochs:
        return None
    rate = settings.learning_rate
    if settings.schedule == "plateau":
        best, stale = -1.0, 0
        for epoch in history:
            f1 = epoch.dev_f1 or 0.0
            best, stale = max(best, f1), 0 if f1 > best else stale + 1
            if stale > settings.patience:
                rate, stale = rate * settings.anneal_factor, 0
                if rate < settings.min_learning_rate:
                    return None
    return rate


def step_rate(settings: LoopSettings, epoch_rate: float, epochs_done: float) -> float:
    done = epochs_done / max(settings.epochs, settings.schedule_epochs)
    rising = min(1.0, done / settings.warmup) if settings.warmup else 1.0
    return epoch_rate * rising * (1 - done if settings.schedule == "linear" else 1)
