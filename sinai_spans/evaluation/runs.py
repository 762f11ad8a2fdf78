"""A run's answers on a corpus, from a saved model or a predictions file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.formats.predictions import read_predictions
from sinai_spans.io.progress import progress
from sinai_spans.models.base import tag_in_batches
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Epoch, read_config
from sinai_spans.models.loading import load_model
from sinai_spans.policy import BENCHMARK, Policy
from sinai_spans.spans import Offsets, Post, offsets_of


@dataclass(frozen=True)
class Run:
    """Only a model has the word probabilities in `taggings`, and a training history."""

    name: str
    predictions: list[Offsets]
    taggings: list[Tagging] = field(default_factory=list)
    history: list[Epoch] = field(default_factory=list)


def model_run(choice: ModelChoice, posts: Sequence[Post], policy: Policy = BENCHMARK) -> Run:
    model = load_model(choice)
    # In order of length, each batch pads little.
    order = sorted(range(len(posts)), key=lambda index: len(posts[index].text))
    found = {}
    with progress("Tagging characters", sum(len(post.text) for post in posts)) as advance:
        for index, tagging in zip(order, tag_in_batches(model, (posts[index] for index in order), policy), strict=True):
            found[index] = tagging
            advance(len(tagging.text))
    taggings = [found[index] for index in range(len(posts))]
    return Run(choice.name, decode_all(taggings), taggings, read_config(choice.path).outcome.history)


def file_run(path: Path, posts: Sequence[Post]) -> Run:
    return Run(str(path), read_predictions(path, posts))


def open_run(path: Path, posts: Sequence[Post]) -> Run:
    """A folder is a model; a file holds predictions."""
    return model_run(ModelChoice.of(path), posts) if path.is_dir() else file_run(path, posts)


def decode_all(taggings: Sequence[Tagging], threshold: float | None = None) -> list[Offsets]:
    return [offsets_of(tagging.at_threshold(threshold).detection().spans) for tagging in taggings]
