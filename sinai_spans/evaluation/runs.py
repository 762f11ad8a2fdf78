"""A run's answers on a corpus, from a saved model or a predictions file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sinai_spans.decoding.tagging import Tagging, tagging_to_detection
from sinai_spans.detector import Mode, check_threshold, choose_gate, tag_many
from sinai_spans.formats.predictions import read_predictions
from sinai_spans.io.progress import progress
from sinai_spans.models.config import Epoch, read_config
from sinai_spans.models.loading import load_model
from sinai_spans.runtime.bundled import BUNDLED
from sinai_spans.spans import Offsets, Post, offsets_of


@dataclass(frozen=True)
class Run:
    """Only a model has the word probabilities in `taggings`, and a training history."""

    name: str
    predictions: list[Offsets]
    taggings: list[Tagging] = field(default_factory=list)
    history: list[Epoch] = field(default_factory=list)


def model_run(
    folder: Path,
    posts: Sequence[Post],
    *,
    mode: Mode = "benchmark",
    threshold: float | None = None,
    cache: Path | None = None,
    panel_size: int | None = None,
) -> Run:
    check_threshold(threshold)
    model, threshold = choose_gate(load_model(folder, cache=cache, panel_size=panel_size), mode, threshold)
    # In order of length, each batch pads little.
    order = sorted(range(len(posts)), key=lambda index: len(posts[index].text))
    found = {}
    with progress("Tagging characters", sum(len(post.text) for post in posts)) as advance:
        for index, tagging in zip(order, tag_many(model, (posts[index].text for index in order)), strict=True):
            found[index] = tagging
            advance(len(tagging.text))
    taggings = [found[index] for index in range(len(posts))]
    name = "the bundled model" if folder == BUNDLED else str(folder)
    return Run(name, decode_all(taggings, threshold), taggings, read_config(folder).outcome.history)


def file_run(path: Path, posts: Sequence[Post]) -> Run:
    return Run(str(path), read_predictions(path, posts))


def open_run(path: Path, posts: Sequence[Post]) -> Run:
    """A folder is a model; a file holds predictions."""
    return model_run(path, posts) if path.is_dir() else file_run(path, posts)


def decode_all(taggings: Sequence[Tagging], threshold: float | None) -> list[Offsets]:
    return [offsets_of(tagging_to_detection(tagging, threshold).spans) for tagging in taggings]
