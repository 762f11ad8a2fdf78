"""What a job is to do with each row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import sinai_spans
from sinai_spans.detector import Detector, Mode
from sinai_spans.formats.reading import InputFormat
from sinai_spans.formats.rows import BadRow, Row
from sinai_spans.io.files import sha256
from sinai_spans.models.config import CONFIG_FILE
from sinai_spans.runtime.bundled import model_folder
from sinai_spans.spans import Detection
from sinai_spans.text.masking import Mask

BATCH_SIZE = 2**22  # characters of the rows that are held at once
Reject = Callable[[BadRow], None]
Item = TypeVar("Item", bound=tuple[Row, str] | BadRow)


@dataclass(frozen=True)
class Job:
    """An empty `form` keeps the input's format. With a `mask`, the text is replaced and no column is added."""

    form: str
    model: Path | None = None
    panel_size: int | None = None
    mode: Mode = "moderation"
    threshold: float | None = None
    column: str | None = None
    input_format: InputFormat | None = None
    mask: Mask | None = None

    def load(self, threads: int | None = None) -> Detector:
        detector = Detector(self.model, self.panel_size, threads)
        if self.mask:
            self.mask.check_labels(detector.labels)
        return detector

    def detect(self, detector: Detector, texts: Iterable[str]) -> Iterator[Detection]:
        return detector.detect_many(texts, mode=self.mode, threshold=self.threshold)

    def identity(self) -> list[object]:
        """All that a text's detection depends on."""
        model = sha256(model_folder(self.model) / CONFIG_FILE)
        return [sinai_spans.__version__, model, self.panel_size, self.mode, self.threshold]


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
