"""Plant errors in a corpus, and count those that the audit and cleanlab find from the same out-of-fold probabilities.

    pip install cleanlab
    python benchmarks/audit.py wnut17/dev.conll --runs runs/audit

The corpus must come in tokens, and its spans must not nest. The result goes to benchmarks/audit.json.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sinai_spans
from sinai_spans.corpus.tokens import tokens_of
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.evaluation.audit import rank_suspects
from sinai_spans.io.files import write_json
from sinai_spans.spans import Post, offsets_of
from sinai_spans.text.tags import WordSpan, annotation_to_word_spans, word_spans_to_annotation
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.series import Series

KINDS = ("unmarked", "not an entity", "label", "boundary")
SHARE = 0.04  # of the entities, for each kind
FOLDS = 3


class Place(NamedTuple):
    post: int
    start: int
    end: int


def plant_errors(posts: Sequence[Post], labels: Sequence[str]) -> tuple[list[Post], dict[Place, str]]:
    """The posts with errors, and the kind of each error by its place. No post gets two."""
    chance = random.Random(1)
    each = round(SHARE * sum(len(post.spans) for post in posts))
    order = iter(chance.sample(range(len(posts)), len(posts)))
    changed = list(posts)
    planted: dict[Place, str] = {}
    for kind in KINDS:
        while list(planted.values()).count(kind) < each:
            index = next(order)
            words = tokens_of(posts[index])
            spans = annotation_to_word_spans(posts[index].spans, words)
            free = {at for at in range(len(words)) if not any(span.first <= at < span.stop for span in spans)}
            changes: list[tuple[WordSpan | None, WordSpan | None]] = []
            if kind == "not an entity":
                plain = [at for at in sorted(free) if words[at].text.isalpha()]
                changes = [(None, WordSpan(at, at + 1, label)) for at in plain for label in labels]
            for span in spans:
                first, stop, label = span
                if kind == "unmarked":
                    changes.append((span, None))
                if kind == "label":
                    changes += [(span, span._replace(label=other)) for other in labels if other != label]
                if kind == "boundary":
                    edges = [(first + 1, stop), (first, stop - 1)] * (stop - first > 1)
                    edges += [(first - 1, stop)] * (first - 1 in free) + [(first, stop + 1)] * (stop in free)
                    changes += [(span, WordSpan(*edge, label)) for edge in edges]
            if not changes:
                continue
            right, wrong = chance.choice(changes)
            both = word_spans_to_annotation(filter(None, (right, wrong)), words)
            planted[Place(index, min(span.start for span in both), max(span.end for span in both))] = kind
            annotation = word_spans_to_annotation(
                filter(None, [*(span for span in spans if span != right), wrong]), words
            )
            changed[index] = replace(posts[index], offsets=offsets_of(annotation), raters=(annotation,))
    return changed, planted


def cleanlab_suspects(posts: Sequence[Post], taggings: Sequence[Tagging], labels: Sequence[str]) -> list[Place]:
    """As in cleanlab's tutorial, a label's B and I are one class."""
    from cleanlab.token_classification.filter import find_label_issues

    given = []
    probabilities = []
    for post, tagging in zip(posts, taggings, strict=True):
        classes = [0] * len(tagging.words)
        for first, stop, label in annotation_to_word_spans(post.spans, tagging.words):
            classes[first:stop] = [1 + labels.index(label)] * (stop - first)
        given.append(classes)
        by_label = np.array([tagging.label_probabilities[label] for label in labels]).T.clip(0, 1)
        probabilities.append(np.column_stack([(1 - by_label.sum(1)).clip(0, 1), by_label]))

    # A token beside one that was flagged earlier is read with that one, and costs no further suspect.
    seen: set[tuple[int, int]] = set()
    ranked = []
    for index, at in find_label_issues(given, probabilities, n_jobs=1):
        if seen.isdisjoint([(index, at - 1), (index, at + 1)]):
            ranked.append(Place(index, taggings[index].words[at].start, taggings[index].words[at].end))
        seen.add((index, at))
    return ranked


def found(ranked: Sequence[Place], planted: dict[Place, str]) -> dict[str, int]:
    """The planted errors that the first suspects touch: the first 50, and as many as there are errors."""

    def kinds(suspects: Sequence[Place]) -> list[str]:
        return [
            kind
            for error, kind in planted.items()
            if any(one.post == error.post and one.start < error.end and error.start < one.end for one in suspects)
        ]

    within = kinds(ranked[: len(planted)])
    return {"first_50": len(kinds(ranked[:50])), "all": len(within), **{kind: within.count(kind) for kind in KINDS}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=Path, required=True, help="Where the folds' models go.")
    arguments = parser.parse_args()
    corpus = sinai_spans.read_corpus(arguments.corpus)
    posts, planted = plant_errors(corpus, corpus.labels)
    recipe = load_recipe("ner", {"min_dev_spans": 10**9})  # as in an audit
    series = Series([], {"cache": arguments.runs, "resume": True}, folds=FOLDS)
    taggings, figures = series.out_of_fold(recipe, posts, arguments.runs)
    ours = [Place(row.post - 1, row.start, row.end) for row in rank_suspects(posts, taggings, corpus.labels)]
    rankings = {"`corpus audit`": ours, "cleanlab": cleanlab_suspects(posts, taggings, corpus.labels)}
    result = {
        "posts": len(posts),
        "planted": len(planted),
        "span_f1_by_fold": figures,
        "cleanlab": version("cleanlab"),
        "found": {name: found(ranked, planted) for name, ranked in rankings.items()},
    }
    write_json(Path(__file__).with_suffix(".json"), result)


if __name__ == "__main__":
    main()
