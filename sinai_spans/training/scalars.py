"""A run's curves, for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sinai_spans.errors import require_training_extra

WriteScalar = Callable[[str, float, int], None]  # a curve's name, its value, and the number of steps taken


@contextmanager
def open_scalars(folder: Path, steps_done: int) -> Iterator[WriteScalar]:
    """TensorBoard hides what a stopped run wrote after its last checkpoint, since those steps are taken again."""
    require_training_extra("Training", "tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder), purge_step=steps_done + 1, flush_secs=10) as writer:
        yield writer.add_scalar
