"""Which labels a model learns from a corpus, and whether its words can carry the corpus's spans."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sinai_spans.evaluation.span_metric import has_labels
from sinai_spans.families.nested.gold import crossing_share
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.rater_ensemble.settings import EnsembleSettings
from sinai_spans.families.raters.settings import PanelSettings
from sinai_spans.models.settings import BaseSettings, LabelledSettings
from sinai_spans.spans import DEFAULT_LABEL, Post
from sinai_spans.tables.columns import listing
from sinai_spans.text.splitters import is_blank
from sinai_spans.text.tags import overlapped_spans

log = logging.getLogger(__name__)
CHECKED_POSTS = 2000
TOLERATED_CUTS = 0.1  # the share of spans that may cut a word. In the task's own data, 2% do.
TOLERATED_CROSSING = 0.01  # the share of spans that a nested tagger gives up, to keep its spans in a tree


def with_labels(settings: BaseSettings, posts: Sequence[Post], stated: frozenset[str]) -> BaseSettings:
    """The settings with the corpus's labels, unless they name labels of their own."""
    if not isinstance(settings, LabelledSettings):
        if has_labels(post.spans for post in posts):
            log.warning("A %s marks spans without labels. Every other family learns the corpus's.", settings.family)
        return settings
    found = {span.label for post in posts for annotation in post.annotations for span in annotation}
    update: dict[str, Any] = {}
    if settings.labels:
        unused = set(settings.labels) - found
        if unused and "labels" in stated:
            log.warning("No training span has the label %s. The corpus has %s.", _listed(unused), _listed(found))
    elif "labels" not in stated:
        labels = _labels_to_learn(settings, posts, found)
        if labels:
            log.info("Learning the labels %s.", listing(labels))
            update["labels"] = labels
    if isinstance(settings, EnsembleSettings):
        update["members"] = {name: member.model_copy(update=update) for name, member in settings.members.items()}
    if isinstance(settings, NestedSettings) and "crossing" not in stated and crossing_share(posts) > TOLERATED_CROSSING:
        log.info("The corpus has spans that cross or share their words, so the tagger's may too.")
        update["crossing"] = True
    names_kinds = any(label.casefold() != DEFAULT_LABEL for label in update.get("labels", settings.labels))
    if names_kinds and not isinstance(settings, PanelSettings) and "metric" not in stated:
        update["metric"] = "span_f1"  # character F1 is blind to labels
    return settings.model_copy(update=update)


def _labels_to_learn(settings: LabelledSettings, posts: Sequence[Post], found: set[str]) -> tuple[str, ...]:
    """None for a corpus that only says which characters are toxic, which the papers' systems learn as published."""
    if isinstance(settings, PanelSettings):
        return tuple(sorted(found)) if len(found) > 1 else ()
    gold = [post.spans for post in posts]
    learns_overlaps = isinstance(settings, NestedSettings) and any(map(overlapped_spans, gold))
    if has_labels(gold) or learns_overlaps or any(map(_has_touching_spans, posts)):
        return tuple(sorted({span.label for spans in gold for span in spans}))
    return ()


def _has_touching_spans(post: Post) -> bool:
    """A list of offsets has no spans of its own, so only a file that names each span can have two that touch."""
    pairs = pairwise(post.spans if post.raters else ())
    return any(one.end <= other.start and is_blank(post.text[one.end : other.start]) for one, other in pairs)


def _listed(labels: set[str]) -> str:
    return listing(sorted(labels))


def warn_of_cut_words(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A model marks whole words, so it can never find a span that begins or ends inside one."""
    marked = [post for post in posts if post.offsets and post.tokens is None]
    analyzer = settings.analyzer()
    spans = 0
    cutting = 0
    for post in marked[:: 1 + len(marked) // CHECKED_POSTS]:
        inside_words = {place for word in analyzer.words(post) for place in range(word.start + 1, word.end)}
        spans += len(post.spans)
        cutting += sum(span.start in inside_words or span.end in inside_words for span in post.spans)
    if cutting > TOLERATED_CUTS * spans:
        log.warning(
            "%.0f%% of the training spans begin or end inside a word of the %s splitter, so the model cannot learn "
            "them. %s",
            100 * cutting / spans,
            settings.splitter,
            "Check the offsets with `sinai-spans corpus check`."
            if settings.splitter == "unicode"
            else "Name the corpus's language with --set language=CODE, or try --set splitter=unicode.",
        )


def warn_of_overlaps(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A tagger gives each word one tag, so of two gold spans that overlap it learns the earlier or outer one."""
    if isinstance(settings, NestedSettings):
        return
    labels = settings.labels if isinstance(settings, LabelledSettings) else ()
    total = 0
    hidden: Counter[str] = Counter()
    for post in posts:
        spans = [span for span in post.spans if not labels or span.label in labels]
        total += len(spans)
        hidden.update(span.label for span in overlapped_spans(spans))
    if hidden:
        log.warning(
            "%d of the %d training spans lie inside or overlap another (%s). This tagger gives each word one tag, so "
            "it leaves them out wherever the earlier or outer span covers them.%s",
            hidden.total(),
            total,
            ", ".join(f"{label} {count}" for label, count in hidden.most_common()),
            " The recipe litbank-roberta learns nested spans." if labels else "",
        )
