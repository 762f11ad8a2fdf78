"""`--label-map`: a run's labels under the names that the gold gives them."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from sinai_spans.errors import InputError, excerpt
from sinai_spans.evaluation.runs import Run, renamed
from sinai_spans.evaluation.span_metric import has_labels
from sinai_spans.spans import Annotation, Post
from sinai_spans.tables.columns import listing

log = logging.getLogger(__name__)
LabelMap = Mapping[str, str]  # from a run's label to the gold's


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
