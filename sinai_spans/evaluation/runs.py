"""The two sides of an evaluation: the gold, and a run's answers on it from a saved model or a predictions file.

The gold is spans, or verdicts on whole posts. `--label-map` gives a run's labels the gold's names.
"""

import filecmp
import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from sinai_spans.corpus.conll import SeveralTagColumns
from sinai_spans.corpus.labelled import Corpus, LabelledTable, ReadOptions, table_of_records
from sinai_spans.corpus.predictions import read_annotations, without_detections
from sinai_spans.corpus.reading import as_judged, format_at, is_mainly_judged, judged_corpus, open_labelled, span_corpus
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError, excerpt
from sinai_spans.families.loading import load_model, read_own_config
from sinai_spans.io.terminal import progress
from sinai_spans.metrics import has_labels
from sinai_spans.models.base import Model, tag_in_batches
from sinai_spans.models.choice import ModelChoice, names_a_model
from sinai_spans.models.config import Epoch
from sinai_spans.policy import BENCHMARK, Policy
from sinai_spans.spans import Annotation, Detection, JudgedPost, LabelledSpan, Offsets, Post, Span, offsets_of
from sinai_spans.tables.columns import listing

log = logging.getLogger(__name__)
Level = Literal["spans", "posts"]
GoldSource = str | os.PathLike[str] | Iterable[Any]

LabelMap = Mapping[str, str]  # from a run's label to the gold's


def read_gold(
    source: GoldSource, options: ReadOptions, level: Level | None = None, runs: Sequence[Path] = ()
) -> tuple[Corpus[Post], Level]:
    """Read gold spans, or verdicts on whole posts.

    Args:
        source: A corpus's path, a data frame, or a list of posts, dicts or pairs.
        options: How to read it.
        level: Which of the two to read. By default, the gold's own columns decide.
        runs: What will be scored. A column file that is among them too is read as conlleval reads it.

    Returns:
        The corpus and its level. At the level of posts, each is a `JudgedPost`.
    """
    if level not in (None, *get_args(Level)):
        raise InputError(f"Unknown level {level!r}. Use 'spans' or 'posts'.")
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source).expanduser(), options, level, runs)
    records = _records(source)
    if not records or not all(isinstance(record, Post) for record in records):
        return _from_table(table_of_records(records), options, level)
    level = level or ("posts" if all(isinstance(post, JudgedPost) for post in records) else "spans")
    return Corpus(list(map(as_judged, records)) if level == "posts" else records, []), level


def read_span_gold(source: GoldSource, options: ReadOptions, runs: Sequence[Path] = ()) -> Corpus[Post]:
    """Read gold that must have spans, as `read_gold` does."""
    corpus, _ = read_gold(source, options, "spans", runs)
    return corpus


def read_training(paths: Iterable[Path], options: ReadOptions) -> list[Post]:
    """Read the posts of all the corpora that a model learnt from."""
    return [post for path in paths for post in read_span_gold(path, options).posts]


def _from_file(
    path: Path, options: ReadOptions, level: Level | None, runs: Sequence[Path]
) -> tuple[Corpus[Post], Level]:
    try:
        with open_labelled(path, options) as table:
            return _from_table(table, options, level)
    except SeveralTagColumns as error:
        if not any(path.is_file() and run.is_file() and filecmp.cmp(path, run, shallow=False) for run in runs):
            raise
        gold_column = error.columns[-2]
    log.info("%s: as in conlleval, the gold is the last column of tags but one, %d.", path, gold_column)
    return _from_file(path, replace(options, tag_column=gold_column), level, ())


def _records(source: Any) -> list[Any]:
    """The rows of a pandas or Polars frame, an Arrow table or a dict of columns. Anything else yields its own."""
    if isinstance(source, dict):
        if len({len(column) for column in source.values()}) > 1:
            raise InputError("The columns differ in length. For one post, give a list that holds its dict.")
        return [dict(zip(source, cells, strict=True)) for cells in zip(*source.values(), strict=True)]
    if hasattr(source, "iloc"):
        return list(source.astype(object).where(source.notna(), None).to_dict("records"))
    if hasattr(source, "to_dicts"):
        return list(source.to_dicts())
    if hasattr(source, "to_pylist"):
        return list(source.to_pylist())
    names = _numbered_tags(source)
    if names:
        return [row | {key: [names[key][tag] for tag in row[key]] for key in names} for row in source]
    return list(source)


def _numbered_tags(dataset: Any) -> dict[str, list[str]]:
    """A Hugging Face dataset numbers its tags, and keeps their names among its features."""
    items = {key: getattr(feature, "feature", None) for key, feature in getattr(dataset, "features", {}).items()}
    return {key: item.names for key, item in items.items() if item is not None and hasattr(item, "names")}


def _from_table(table: LabelledTable, options: ReadOptions, level: Level | None) -> tuple[Corpus[Post], Level]:
    table = without_detections(table)
    level = level or ("posts" if is_mainly_judged(table, options) else "spans")
    return (judged_corpus(table, options) if level == "posts" else span_corpus(table, options)), level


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


def parse_label_map(pairs: Iterable[str]) -> LabelMap:
    """Read pairs such as `PER=person`.

    Raises:
        InputError: A pair lacks a side, or one label is mapped to two.
    """
    label_map: dict[str, str] = {}
    for pair in pairs:
        theirs, _, gold = (part.strip() for part in pair.partition("="))
        if not theirs or not gold or ("," in gold and "=" in gold):
            raise InputError(
                f"--label-map takes one THEIRS=GOLD, such as PER=person, and not {excerpt(pair)}. Repeat it for more."
            )
        if label_map.setdefault(theirs, gold) != gold:
            raise InputError(f"--label-map maps {excerpt(theirs)} to two labels. Keep one.")
    return label_map


def in_gold_labels(runs: Sequence[Run], posts: Sequence[Post], label_map: LabelMap | None) -> list[Run]:
    """Rename the labels of each run's spans, and warn where they still cannot match the gold spans of `posts`.

    Raises:
        InputError: `label_map` does not map strings to strings.
    """
    label_map = label_map or {}
    if not isinstance(label_map, Mapping) or not all(isinstance(label, str) for label in label_map.values()):
        raise InputError(f'label_map is a dict such as {{"PER": "person"}}, and not {label_map!r}.')
    known = {label for run in runs for label in _labels_of_run(run)}
    unused = [label for label in label_map if label not in known]
    if unused:
        log.warning("--label-map names %s, but the labels to map are %s.", listing(map(str, unused)), _listed(known))
    gold = [post.spans for post in posts]
    gold_labels = _labels_of(gold)
    for run in runs:
        labels = {label_map.get(label, label) for label in _labels_of_run(run)}
        if has_labels(gold) and labels and labels.isdisjoint(gold_labels):
            log.warning(
                "%s and the gold share no label, so no span can match. It has %s, and the gold has %s. "
                "Pair them with --label-map THEIRS=GOLD.",
                run.name,
                _listed(labels),
                _listed(gold_labels),
            )
    return [
        replace(run, annotations=[renamed(spans, label_map) for spans in run.annotations], label_map=label_map)
        for run in runs
    ]


def _labels_of_run(run: Run) -> set[str]:
    """A model's labels include those that it gave no span here, and those that it only scores."""
    labels = _labels_of(run.annotations)
    if run.model:
        labels.update(run.model.labels, run.taggings[0].label_scores)
    return labels


def _labels_of(annotations: Iterable[Annotation]) -> set[str]:
    return {span.label for annotation in annotations for span in annotation}


def _listed(labels: Collection[str]) -> str:
    return listing(sorted(labels)) or "none"
