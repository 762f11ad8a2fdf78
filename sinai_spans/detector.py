"""The Python interface to a saved model."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar, cast

from sinai_spans.decoding.tagging import Tagging, tagging_to_detection
from sinai_spans.errors import InputError
from sinai_spans.models.base import Model
from sinai_spans.models.loading import load_model
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.moderation.moderator import Gated, Moderating
from sinai_spans.runtime.bundled import model_folder
from sinai_spans.spans import DEFAULT_LABEL, Detection
from sinai_spans.text.masking import Mask, Style

if TYPE_CHECKING:
    from flair.models import SequenceTagger

Mode = Literal["moderation", "benchmark"]
Frame = TypeVar("Frame")
BATCH_POSTS = 256


class Detector:
    """Marks the toxic characters of texts. Get one from `load`.

    In `moderation` mode, a model with a post-level score flags a post whose score reaches `threshold`, and gives it at
    least one span. In `benchmark` mode it takes every post to be toxic. There, and for any other model in both modes,
    `threshold` is the probability that flags a word. Without one, the model decides.

    Threads may share a detector. One that is sent to another process opens its folder again there.
    """

    def __init__(self, folder: Path | None = None, panel_size: int | None = None, threads: int | None = None) -> None:
        self._model = load_model(model_folder(folder), panel_size=panel_size, threads=threads)
        self._arguments = folder and folder.resolve(), panel_size, threads

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that a span can have."""
        return (self._model.panel_settings.labels if isinstance(self._model, PanelModel) else ()) or (DEFAULT_LABEL,)

    @property
    def threshold(self) -> float | None:
        """The score that flags a post by default, if the model has a post-level score."""
        return self._model.gate.threshold if isinstance(self._model, Gated) else None

    def __reduce__(self) -> tuple[type["Detector"], tuple[object, ...]]:
        return type(self), self._arguments

    def detect(self, text: str, *, mode: Mode = "moderation", threshold: float | None = None) -> Detection:
        return next(self.detect_many([text], mode=mode, threshold=threshold))

    def detect_many(
        self, texts: Iterable[str], *, mode: Mode = "moderation", threshold: float | None = None
    ) -> Iterator[Detection]:
        """Detections in the order of `texts`, which is read one batch at a time."""
        if isinstance(texts, str):
            raise TypeError("detect_many takes several texts. For one, use detect.")
        if mode not in ("moderation", "benchmark"):
            raise InputError(f"Unknown mode {mode!r}. Use 'moderation' or 'benchmark'.")
        check_threshold(threshold)
        gate, word_threshold = choose_gate(self._model, mode, threshold)
        return (tagging_to_detection(tagging, word_threshold) for tagging in tag_many(gate, texts))

    def detect_frame(
        self, frame: Frame, column: str | None = None, *, mode: Mode = "moderation", threshold: float | None = None
    ) -> Frame:
        """A copy of a pandas frame, an Arrow table or a dict of arrays, with our columns after its own."""
        from sinai_spans.formats.frames import add_columns

        return cast(Frame, add_columns(frame, column, partial(self.detect_many, mode=mode, threshold=threshold)))

    def mask(
        self,
        text: str,
        *,
        style: Style = "character",
        replacement: str | None = None,
        labels: Collection[str] | None = None,
        mode: Mode = "moderation",
        threshold: float | None = None,
    ) -> str:
        """The text with its spans hidden: all of them, or those with one of `labels`."""
        hiding = Mask(style, replacement, labels)
        hiding.check_labels(self.labels)
        return hiding.apply(self.detect(text, mode=mode, threshold=threshold))

    def to_flair(self) -> "SequenceTagger":
        """A copy of a BiLSTM-CRF model as a Flair tagger, in evaluation mode, that predicts `toxic` labels."""
        convert = getattr(self._model, "to_flair", None)
        if convert is None:
            raise InputError("Only a BiLSTM-CRF model, such as those of the sinai recipes, is a Flair tagger.")
        tagger: SequenceTagger = convert()
        return tagger


class BatchDetector:
    """A callable class for Ray Data's `map_batches`. Each actor opens one model, and runs it on one thread."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        column: str | None = None,
        mode: Mode = "moderation",
        threshold: float | None = None,
    ) -> None:
        self._detect = partial(load(model, threads=1).detect_frame, column=column, mode=mode, threshold=threshold)

    def __call__(self, batch: Frame) -> Frame:
        return self._detect(batch)


def load(
    model: str | os.PathLike[str] | None = None, *, panel_size: int | None = None, threads: int | None = None
) -> Detector:
    """Open the bundled model, or a model folder. A missing folder is an error, never a download.

    A rater model marks what a panel of `panel_size` raters would agree on: with 1, what one moderator would mark.
    An exported model shares a batch among `threads`, by default one for each core.
    """
    return Detector(None if model is None else Path(model).expanduser(), panel_size, threads)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold}.")


def choose_gate(model: Model, mode: Mode, threshold: float | None) -> tuple[Model, float | None]:
    """What to tag with, and the threshold that is left for words."""
    if mode == "moderation" and isinstance(model, Gated):
        return Moderating(model, threshold), None
    return model, threshold


def tag_many(model: Model, texts: Iterable[str]) -> Iterator[Tagging]:
    numbered = enumerate(texts)
    while batch := list(islice(numbered, BATCH_POSTS)):
        for index, text in batch:
            if not isinstance(text, str):
                raise TypeError(f"The text at index {index} is a {type(text).__name__}, not a str.")
        yield from model.tag([text for _, text in batch])
