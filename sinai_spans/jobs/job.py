"""What a job is to do with each row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import sinai_spans
from sinai_spans.detector import Detector, open_detector
from sinai_spans.formats.reading import InputFormat
from sinai_spans.formats.rows import BadRow, Row
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.text.masking import Mask

BATCH_SIZE = 2**22  # characters of the rows that are held at once
Reject = Callable[[BadRow], None]
Item = TypeVar("Item", bound=tuple[Row, str] | BadRow)


@dataclass(frozen=True)
class Job:
    """An empty `form` keeps the input's format. With a `mask`, the text is replaced and no column is added."""

    form: str
    model: ModelChoice
    policy: Policy
    column: str | None = None
    input_format: InputFormat | None = None
    mask: Mask | None = None

    def load(self, threads: int | None = None) -> Detector:
        detector = open_detector(replace(self.model, threads=threads or self.model.threads), self.policy)
        if self.mask:
            self.mask.check_labels(detector.labels)
        return detector

    def identity(self) -> list[object]:
        """All that a text's detection depends on."""
        return [sinai_spans.__version__, *self.model.identity(), *self.policy.identity()]


def batches(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item.raw) if isinstance(item, BadRow) else max(item[0].size, len(item[1]))
        if len(batch) == most or size > BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def good(items: Iterable[tuple[Row, str] | BadRow], reject: Reject) -> Iterator[tuple[Row, str]]:
    for item in items:
        if isinstance(item, BadRow):
            reject(item)
        else:
            yield item
