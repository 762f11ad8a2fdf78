"""The two sides of an evaluation: the gold, and a run's answers on it from a model or from predictions.

The gold is spans, or verdicts on whole posts. `--label-map` gives a run's labels the gold's names.
"""

import filecmp
import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from sinai_spans.corpus.conll import SeveralTagColumns
from sinai_spans.corpus.corpus import Corpus, CorpusSource, LabelMap, Level, checked_label_map, open_corpus, renamed
from sinai_spans.corpus.labelled import (
    ReadOptions,
    parse_annotation,
    plain_cell,
    table_of_records,
    trimmed,
)
from sinai_spans.corpus.objects import PREDICTED, is_sentence, posts_of_sentences, records_of
from sinai_spans.corpus.predictions import (
    WITHHELD,
    aligned_spans,
    predicted_table,
    read_annotations,
    without_detections,
)
from sinai_spans.corpus.reading import corpus_files, format_at, span_corpus
from sinai_spans.corpus.tokens import TaggedSentence, tagged_posts, tokens_of
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.detector import Detector, model_of
from sinai_spans.errors import InputError
from sinai_spans.families.loading import load_model, read_own_config
from sinai_spans.io.files import as_paths, read_json, write_text
from sinai_spans.io.terminal import progress
from sinai_spans.metrics import has_labels
from sinai_spans.models.base import Model, tag_in_batches
from sinai_spans.models.choice import ModelChoice, is_flair_tagger, names_a_model
from sinai_spans.models.config import CONFIG_FILE, SEED_FOLDERS, SEEDS_FILE, Epoch
from sinai_spans.policy import BENCHMARK, Policy
from sinai_spans.spans import (
    Annotation,
    Detection,
    Offsets,
    Post,
    Span,
    annotation_of,
    offsets_of,
    offsets_to_annotation,
)
from sinai_spans.tables.columns import listing
from sinai_spans.text.tags import are_parts_of_speech, looks_prefixed

log = logging.getLogger(__name__)
IN_MEMORY = "predictions"  # the name of a run that has no path
SAME_SENTENCES = (
    "The sentences have exactly the gold's spans, and no label of the type 'predicted'. If they are the gold's own "
    "sentences, the perfect score says nothing of a tagger. Predict with label_name='predicted'."
)


def read_gold(source: CorpusSource, options: ReadOptions, level: Level | None, runs: Sequence[object]) -> Corpus[Post]:
    """Read the gold for some `runs`, as `open_corpus` does, and in two further forms that hold only for predictions.

    A column file that is among the runs too is read as conlleval reads it, and lists of tags as seqeval does.
    """
    if isinstance(source, list | tuple) and _are_tag_lists(source):
        if any(map(is_model, runs)):
            raise InputError("This gold is only tags, and a model needs words. Give pairs of tokens and tags.")
        source = [([WITHHELD] * len(tags), tags) for tags in source]
    try:
        corpus = open_corpus(source, options, level)
        if corpus.origin:
            without_detections(corpus.origin, options.label_column)  # which refuses a model's own spans
        return corpus
    except SeveralTagColumns as error:
        path = Path(cast(str, source)).expanduser()
        files = filter(Path.is_file, files_of(runs))
        if not path.is_file() or not any(filecmp.cmp(path, file, shallow=False) for file in files):
            raise
        gold_column = error.columns[-2]
    log.info("%s: as in conlleval, the gold is the last column of tags but one, %d.", path, gold_column)
    return open_corpus(path, replace(options, tag_column=gold_column), level)


def _are_tag_lists(records: Sequence[Any]) -> bool:
    """A pair of a text and its label is two strings too, but its text is no tag."""
    if not all(isinstance(record, list | tuple) and all(isinstance(tag, str) for tag in record) for record in records):
        return False
    names = {tag for record in records for tag in record}
    are_prefixed = bool(names) and all(name == "O" or looks_prefixed(name) for name in names)
    are_bare = any(len(record) != 2 for record in records) and ("O" in names or are_parts_of_speech(names))
    return are_prefixed or are_bare


def files_of(sources: Iterable[object]) -> list[Path]:
    """The paths among some corpora or runs, any of which may be in memory instead."""
    paths = [source.path if isinstance(source, Corpus) else source for source in sources]
    return as_paths(path for path in paths if isinstance(path, str | os.PathLike))


def input_files(sources: Iterable[object]) -> list[Path]:
    """Every file that some corpora or runs are read from, which no output may replace."""
    return [file for path in files_of(sources) for file in corpus_files(path)]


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

    def predictions_at(self, threshold: float) -> list[Offsets]:
        """The characters that the model would mark at this threshold."""
        return [offsets_of(tagging.at_threshold(threshold).detection().spans) for tagging in self.taggings]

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
    def labels(self) -> set[str]:
        """A model's labels include those that it gave no span here, and those that it only scores."""
        of_model = [*self.model.labels, *self.taggings[0].label_scores] if self.model else []
        return {span.label for spans in self.annotations for span in spans}.union(of_model)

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


def seed_choices(choice: ModelChoice) -> dict[str, ModelChoice]:
    """Choose each seed's model in a folder of `train --seeds`. Any other choice has none.

    Raises:
        InputError: A seed's model is missing, or there is only one. A mean over the others could flatter.
    """
    folder = choice.path
    if (folder / CONFIG_FILE).exists():
        return {}
    seeds = {path.name.removeprefix("seed-") for path in folder.glob(SEED_FOLDERS) if path.is_dir()}
    if (folder / SEEDS_FILE).is_file():
        record = read_json(folder / SEEDS_FILE)
        seeds.update(record.get("dev_f1", ()) if isinstance(record, dict) else ())
    folders = {seed: folder / f"seed-{seed}" for seed in sorted(filter(str.isdecimal, seeds), key=int)}
    for seed, path in folders.items():
        if not path.is_dir():
            raise InputError(f"{folder} was trained with the seed {seed}, but {path.name} is missing. Restore it.")
        if len(folders) == 1:
            raise InputError(f"{folder} holds only one seed. Finish the training with --resume, or name {path}.")
    return {
        seed: replace(choice, location=path, name=str(Path(choice.name, path.name))) for seed, path in folders.items()
    }


def write_spans(path: Path, taggings: Iterable[Tagging]) -> None:
    """Write a line of JSON for each post, with its text and its predicted spans."""
    lines = []
    for tagging in taggings:
        spans = [span._asdict() for span in annotation_of(tagging.detection().spans)]
        lines.append(json.dumps({"text": tagging.text, "spans": spans}) + "\n")
    write_text(path, "".join(lines))


def refuse_options_of_a_model(choice: ModelChoice, policy: Policy, model: Model | None) -> None:
    """Raise InputError if a model, or an option that only a model could follow, is given beside predictions."""
    if choice.location or choice.is_flair or model:
        raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
    if policy.overrules_model or policy.markup != "plain":
        raise InputError("--policy and --markup need a model: a predictions file holds finished answers.")
    if policy.threshold is not None or choice.panel_size is not None:
        option = "--panel-size" if policy.threshold is None else "--threshold"
        raise InputError(f"{option} needs --model: a predictions file holds no probabilities.")


def predictions_run(predictions: object, gold: Corpus[Post]) -> Run:
    """Read predictions about the posts of `gold`, from a file or from memory.

    Raises:
        InputError: They are in no known form, or are about other posts.
    """
    if isinstance(predictions, str | os.PathLike):
        path = Path(predictions).expanduser()
        return Run(str(path), read_annotations(path, gold, gold.options))
    if is_model(predictions):
        raise InputError("A model is no predictions. Give it as `model`.")
    answers = records_of(predictions)
    if all(isinstance(answer, list | tuple | set | frozenset | np.ndarray) for answer in answers):
        if len(answers) != len(gold):
            raise InputError(f"There are {len(answers)} prediction(s), and the gold has {len(gold)} post(s).")
        return Run(IN_MEMORY, _listed_spans([plain_cell(answer) for answer in answers], gold))
    tagged: Sequence[Post]
    if all(isinstance(answer, Detection) for answer in answers):
        tagged = [Post(answer.text, raters=(annotation_of(answer.spans),)) for answer in answers]
    elif all(isinstance(answer, Mapping) for answer in answers):
        tagged = span_corpus(predicted_table(table_of_records(answers), gold.options.column), ReadOptions()).posts
    elif all(map(is_sentence, answers)):
        is_named = any(answer.get_labels(PREDICTED) for answer in answers)
        tagged = posts_of_sentences(answers, PREDICTED if is_named else None)
        if not is_named and [post.spans for post in tagged] == [post.spans for post in gold]:
            log.warning(SAME_SENTENCES)
    elif all(isinstance(answer, Post) for answer in answers):
        tagged = answers
    else:
        raise InputError(
            f"The predictions hold a {type(answers[0]).__name__}, or things of several kinds. For each post, give a "
            "list of tags, a list of spans, a Detection or a Flair sentence."
        )
    return Run(IN_MEMORY, aligned_spans(tagged, gold, "The list of predictions"))


def _listed_spans(answers: Sequence[list[Any]], gold: Corpus[Post]) -> list[Annotation]:
    """The spans of each post, from a list of its tokens' tags, of its spans or of its marked offsets."""
    items = [item for answer in answers for item in answer]
    pairs = list(zip(answers, gold, strict=True))
    if items and all(isinstance(item, str) for item in items):
        sentences = [_tagged_sentence(tags, post, number) for number, (tags, post) in enumerate(pairs, 1)]
        return [post.spans for post in tagged_posts(sentences)]
    if items and all(isinstance(item, int) for item in items):
        if all(post.tokens is not None and len(answer) == len(post.tokens) for answer, post in pairs):
            raise InputError("The predicted tags are numbers. Give their names, such as B-PER.")
        return list(map(offsets_to_annotation, answers))
    annotations = []
    for number, (spans, post) in enumerate(pairs, 1):
        annotation = parse_annotation(list(map(_span_fields, spans)), post.text, f"Prediction {number}")
        annotations.append(trimmed(annotation, post.text))
    return annotations


def _tagged_sentence(tags: list[str], post: Post, number: int) -> TaggedSentence:
    where = f"Prediction {number}"
    if post.tokens is None:
        raise InputError("Tags need a gold that is in tokens. For plain texts, give spans such as (4, 9, 'PER').")
    if len(tags) != len(post.tokens):
        raise InputError(f"{where} has {len(tags)} tag(s) for the {len(post.tokens)} token(s) of its post.")
    return TaggedSentence(post.text, tokens_of(post), tags, [where] * len(tags))


def _span_fields(span: Any) -> Any:
    """A span as a file would hold it. The pipeline of transformers calls its label `entity_group`."""
    if isinstance(span, Span):
        return [span.start, span.end, span.label]
    if isinstance(span, dict) and "entity_group" in span:
        return span | {"label": span["entity_group"]}
    return span


def is_model(run: object) -> bool:
    """Whether a run is a model, in memory or by its path, and not predictions."""
    if isinstance(run, Detector | ModelChoice) or is_flair_tagger(run):
        return True
    return isinstance(run, str | os.PathLike) and names_a_model(*as_paths(run)) and not format_at(*as_paths(run))


def open_run(run: object, gold: Corpus[Post], *, trust_pickle: bool = False) -> Run:
    """Get the answers of a model or of predictions, whichever `run` is, on the posts of `gold`."""
    if not is_model(run):
        return predictions_run(run, gold)
    choice, model = model_of(run, trust_pickle=trust_pickle)
    policy = run.policy.overridden("benchmark", None) if isinstance(run, Detector) else BENCHMARK
    return model_run(choice, gold.posts, policy, model)


def in_gold_labels(runs: Sequence[Run], posts: Sequence[Post], label_map: LabelMap | None) -> list[Run]:
    """Rename the labels of each run's spans, and warn where they still cannot match the gold spans of `posts`.

    Raises:
        InputError: `label_map` does not map strings to strings.
    """
    label_map = checked_label_map(label_map, {label for run in runs for label in run.labels})
    gold = [post.spans for post in posts]
    gold_labels = {span.label for spans in gold for span in spans}
    for run in runs:
        labels = {label_map.get(label, label) for label in run.labels}
        if has_labels(gold) and labels and labels.isdisjoint(gold_labels):
            log.warning(
                "%s and the gold share no label, so no span can match. It has %s, and the gold has %s. "
                "Pair them with --label-map THEIRS=GOLD.",
                run.name,
                listing(sorted(labels)),
                listing(sorted(gold_labels)),
            )
    return [
        replace(run, annotations=[renamed(spans, label_map) for spans in run.annotations], label_map=label_map)
        for run in runs
    ]
