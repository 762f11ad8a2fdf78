"""A run's answers on a corpus, from a saved model or a predictions file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sinai_spans.corpus.formats.labelled import Corpus, ReadOptions
from sinai_spans.corpus.formats.registry import format_at
from sinai_spans.corpus.formats.tagged_predictions import read_annotations
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.loading import load_model, read_own_config
from sinai_spans.io.progress import progress
from sinai_spans.models.base import Model, tag_in_batches
from sinai_spans.models.choice import ModelChoice, names_a_model
from sinai_spans.models.config import Epoch
from sinai_spans.policy import BENCHMARK, Policy
from sinai_spans.spans import Annotation, Detection, LabelledSpan, Offsets, Post, Span, offsets_of


@dataclass(frozen=True)
class Run:
    """A tagger's spans for each post of a corpus.

    Only a model's run has the word probabilities in `taggings`, a policy and a training history. `label_map` is how
    the tagger's own labels were renamed in `annotations`.
    """

    name: str
    annotations: list[Annotation]
    taggings: list[Tagging] = field(default_factory=list)
    history: list[Epoch] = field(default_factory=list)
    model: Model | None = None
    policy: Policy = BENCHMARK
    label_map: Mapping[str, str] = field(default_factory=dict)

    def annotations_reaching(self, score: float) -> list[Annotation]:
        """The model's spans that have at least this score."""
        kept = ([span for span in found.spans if span.score >= score] for found in self.detections)
        return [renamed(annotation_of(spans), self.label_map) for spans in kept]

    @cached_property
    def predictions(self) -> list[Offsets]:
        return list(map(offsets_of, self.annotations))

    @cached_property
    def detections(self) -> list[Detection]:
        return [tagging.detection() for tagging in self.taggings]

    @property
    def moderates(self) -> bool:
        """Whether the model has a post-level score, without which the two modes are the same."""
        return self.model is not None and self.model.threshold is not None

    @property
    def threshold(self) -> float | None:
        """The one that was used, or None where the model's decoder chose the spans without any."""
        is_own = self.policy.threshold is None and self.policy.mode == "moderation"
        return self.model.threshold if self.model and is_own else self.policy.threshold


def model_run(
    choice: ModelChoice, posts: Sequence[Post], policy: Policy = BENCHMARK, model: Model | None = None
) -> Run:
    """Tag `posts` with the chosen model under a `policy`. `model` is that model, where it is open already."""
    model = model or load_model(choice)
    # In order of length, each batch pads little.
    order = sorted(range(len(posts)), key=lambda index: len(posts[index].text))
    found = {}
    with progress("Tagging characters", sum(len(post.text) for post in posts)) as advance:
        for index, tagging in zip(order, tag_in_batches(model, (posts[index] for index in order), policy), strict=True):
            found[index] = tagging
            advance(len(tagging.text))
    taggings = [found[index] for index in range(len(posts))]
    config = read_own_config(choice)
    history = config.outcome.history if config else []
    annotations = [annotation_of(tagging.detection().spans) for tagging in taggings]
    return Run(choice.name, annotations, taggings, history, model, policy)


def file_run(path: Path, gold: Corpus[Post] | None, reading: ReadOptions | None = None) -> Run:
    """Read a predictions file about the posts of `gold`, which was read with the options in `reading`."""
    return Run(str(path), read_annotations(path, gold, reading))


def open_run(path: Path, gold: Corpus[Post], reading: ReadOptions | None = None, *, trust_pickle: bool = False) -> Run:
    """Get the answers of a model or a predictions file, whichever `path` names, on the posts of `gold`."""
    if names_a_model(path) and not format_at(path):
        return model_run(ModelChoice.of(path, trust_pickle=trust_pickle), gold.posts)
    return file_run(path, gold, reading)


def renamed(annotation: Annotation, label_map: Mapping[str, str]) -> Annotation:
    """The same spans, with each label that `label_map` has replaced."""
    return tuple(span._replace(label=label_map.get(span.label, span.label)) for span in annotation)


def annotation_of(spans: Iterable[Span]) -> Annotation:
    """A detection's spans, as the gold holds them."""
    return tuple(LabelledSpan(span.start, span.end, span.label) for span in spans)


def decode_all(taggings: Sequence[Tagging], threshold: float | None = None) -> list[Offsets]:
    """The marked characters of each post, at a `threshold` or as the model chose them."""
    return [offsets_of(tagging.at_threshold(threshold).detection().spans) for tagging in taggings]
