"""The learning rate and the end of training, worked out from the history so that they need no state."""

from collections.abc import Sequence

from sinai_spans.models.config import Config, Epoch
from sinai_spans.models.settings import BaseSettings, LoopSettings


def next_epoch_rate(settings: LoopSettings, history: Sequence[Epoch], replayed: Sequence[float] | None) -> float | None:
    """The next epoch's rate, or None when training is over."""
    if replayed is not None:
        return replayed[len(history)] if len(history) < len(replayed) else None
    if len(history) >= settings.epochs:
        return None
    rate = settings.learning_rate
    if settings.schedule == "plateau":
        best = -1.0
        epochs_without_gain = 0
        for epoch in history:
            f1 = epoch.dev_f1 or 0.0
            epochs_without_gain = 0 if f1 > best else epochs_without_gain + 1
            best = max(best, f1)
            if epochs_without_gain > settings.patience:
                rate *= settings.anneal_factor
                epochs_without_gain = 0
                if rate < settings.min_learning_rate:
                    return None
    return rate


def epochs_are_a_cap(settings: BaseSettings) -> bool:
    """The plateau schedule ends a run by itself. The linear one spreads its decay over `epochs`."""
    return isinstance(settings, LoopSettings) and settings.schedule == "plateau"


def stopped_at_cap(config: Config) -> bool:
    """Whether a finished run would have gone on, given more epochs."""
    settings = config.settings
    history = config.outcome.history
    if not epochs_are_a_cap(settings) or config.replayed_rates is not None:
        return False
    return next_epoch_rate(settings.model_copy(update={"epochs": len(history) + 1}), history, None) is not None


def step_rate(settings: LoopSettings, epoch_rate: float, epochs_done: float) -> float:
    done = epochs_done / max(settings.epochs, settings.schedule_epochs)
    rising = min(1.0, done / settings.warmup) if settings.warmup else 1.0
    return epoch_rate * rising * (1 - done if settings.schedule == "linear" else 1)
