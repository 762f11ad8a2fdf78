"""The measures of a run's answers against the gold.

The task's metric is F1 over character offsets for each post, averaged over posts, with a bootstrap over posts.
Exact-span F1, as conlleval counts it, and F1 over tokens pool their counts over all posts. The measures of whole
posts say how well scores tell toxic posts from clean ones, and what each threshold would do.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, SupportsInt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sinai_spans.corpus.tokens import tokens_of
from sinai_spans.errors import InputError
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Offsets, Post
from sinai_spans.text.tags import annotation_to_word_spans, word_spans_to_annotation
from sinai_spans.text.words import Word

RESAMPLES = 10_000

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
THRESHOLD_DIGITS = 4  # as printed, so that a recommended threshold does what its row says


def post_scores(gold: Offsets, predicted: Offsets) -> tuple[float, float, float]:
    """One post's F1, precision and recall. Each is 1 where both sets are empty, and 0 where just one is."""
    if not gold or not predicted:
        agreed = float(gold == predicted)
        return agreed, agreed, agreed
    shared = len(gold & predicted)
    return 2 * shared / (len(gold) + len(predicted)), shared / len(predicted), shared / len(gold)


def f1_by_post(posts: Sequence[Post], predictions: Sequence[Offsets]) -> NDArray[np.float64]:
    """The F1 of each post. Their mean is the task's score."""
    return np.array([post_scores(post.offsets, found)[0] for post, found in zip(posts, predictions, strict=True)])


def character_scores(posts: Sequence[Post], predictions: Sequence[Offsets]) -> dict[str, float]:
    """The `f1`, `precision` and `recall` of characters, each averaged over the posts."""
    scores = [post_scores(post.offsets, found) for post, found in zip(posts, predictions, strict=True)]
    return dict(zip(("f1", "precision", "recall"), np.mean(scores, axis=0).tolist(), strict=True))


def resamples(post_count: int) -> Iterator[NDArray[np.int64]]:
    """Draw the posts of each bootstrap resample. The seed is fixed, so all runs on a corpus get the same ones."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield random.integers(post_count, size=post_count)


def bootstrap_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of the posts' `values` in each resample."""
    return np.array([values[chosen].mean() for chosen in resamples(len(values))])


def interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """The range that holds the middle 95% of a figure's resampled values."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


class Counts(NamedTuple):
    """How many spans or tokens are correct, were predicted, and are in the gold."""

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.predicted + self.gold, 1)

    def scores(self, unit: str) -> dict[str, float]:
        return {f"{unit}_f1": self.f1, f"{unit}_precision": self.precision, f"{unit}_recall": self.recall}


class Pair(NamedTuple):
    """What one post's gold and prediction hold: spans, or the tokens in them."""

    gold: frozenset[LabelledSpan]
    predicted: frozenset[LabelledSpan]


def span_f1(posts: Sequence[Post], predictions: Sequence[Annotation]) -> float:
    """A span is right if its start, its end and its label are all the gold's."""
    return count(span_pairs(posts, predictions)).f1


def token_f1(posts: Sequence[Post], predictions: Sequence[Annotation]) -> float:
    """A token is right if it lies in a span of the gold's label. Where in the span it lies does not matter."""
    return count(token_pairs(posts, span_pairs(posts, predictions))).f1


def has_labels(annotations: Iterable[Annotation]) -> bool:
    """Whether any span says more than that it is toxic."""
    return any(span.label.casefold() != DEFAULT_LABEL for annotation in annotations for span in annotation)


def span_pairs(posts: Sequence[Post], predictions: Sequence[Annotation]) -> list[Pair]:
    """Where gold only says `toxic`, any label counts as that. Where it has tokens, spans are made of whole ones."""
    gold = [post.spans for post in posts]
    found = [_on_tokens(post, spans) for post, spans in zip(posts, predictions, strict=True)]
    keep_labels = has_labels(gold)
    return [
        Pair(_as_set(one, keep_labels), _as_set(other, keep_labels)) for one, other in zip(gold, found, strict=True)
    ]


def _as_set(annotation: Annotation, keep_labels: bool) -> frozenset[LabelledSpan]:
    """Tools spell the default label as `toxic`, `Toxic` and `TOXIC`. Any other label must match as it is spelt."""
    return frozenset(
        span if keep_labels and span.label.casefold() != DEFAULT_LABEL else span._replace(label=DEFAULT_LABEL)
        for span in annotation
    )


def _on_tokens(post: Post, spans: Annotation) -> Annotation:
    """Each span moves to its tokens by itself, so that one which overlaps another, or claims no token, still counts."""
    if post.tokens is None or not spans:
        return spans
    tokens = tokens_of(post)
    moved: list[LabelledSpan] = []
    for span in spans:
        moved += word_spans_to_annotation(annotation_to_word_spans((span,), tokens), tokens) or (span,)
    return tuple(moved)


def token_pairs(posts: Sequence[Post], pairs: Sequence[Pair]) -> list[Pair]:
    """Turn each post's spans into their tokens. A token in nested spans counts once for each label that it has."""
    by_post = []
    for post, (gold, predicted) in zip(posts, pairs, strict=True):
        tokens = tokens_of(post, tuple(gold)) if gold or predicted else []
        by_post.append(Pair(frozenset(_labelled(tokens, gold)), frozenset(_labelled(tokens, predicted))))
    return by_post


def _labelled(tokens: Sequence[Word], spans: frozenset[LabelledSpan]) -> Iterator[LabelledSpan]:
    for span in spans:
        for first, stop, label in annotation_to_word_spans((span,), tokens):
            yield from (LabelledSpan(token.start, token.end, label) for token in tokens[first:stop])


def count(pairs: Iterable[Pair], label: str | None = None) -> Counts:
    """Pool the posts' counts, over all labels or for one."""

    def size(spans: frozenset[LabelledSpan]) -> int:
        return sum(label in (None, span.label) for span in spans)

    correct = predicted = gold = 0
    for pair in pairs:
        correct += size(pair.gold & pair.predicted)
        predicted += size(pair.predicted)
        gold += size(pair.gold)
    return Counts(correct, predicted, gold)


def scores_by_label(spans: Sequence[Pair], tokens: Sequence[Pair]) -> dict[str, dict[str, float]]:
    """The span and token figures of each label that the gold or the predictions have."""
    by_label = {}
    for label in sorted({span.label for gold, predicted in spans for span in gold | predicted}):
        counts = count(spans, label)
        sizes = {"gold_spans": counts.gold, "predicted_spans": counts.predicted}
        by_label[label] = counts.scores("span") | count(tokens, label).scores("token") | sizes
    return by_label


def bootstrap_f1(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The F1 of each resample of the posts."""
    correct = np.array([len(gold & predicted) for gold, predicted in pairs])
    sizes = np.array([len(gold) + len(predicted) for gold, predicted in pairs])
    return np.array([2 * correct[chosen].sum() / max(sizes[chosen].sum(), 1) for chosen in resamples(len(pairs))])


class Rates(NamedTuple):
    """A rate is None where there is no post to take it over."""

    precision: float | None  # the share of flagged posts that are toxic
    recall: float | None  # the share of toxic posts that are flagged
    false_alarms: float | None  # the share of clean posts that are flagged


def rates(toxic: Flags, flagged: Flags) -> Rates:
    """Compare the posts that are `flagged` with those that are `toxic`."""
    caught = np.count_nonzero(toxic & flagged)
    alarms = np.count_nonzero(flagged) - caught
    toxic_posts = np.count_nonzero(toxic)
    return Rates(_share(caught, caught + alarms), _share(caught, toxic_posts), _share(alarms, len(toxic) - toxic_posts))


def _share(part: SupportsInt, whole: SupportsInt) -> float | None:
    return int(part) / int(whole) if whole else None


def auc(toxic_scores: ArrayLike, clean_scores: ArrayLike) -> float:
    """The chance that a toxic post outscores a clean one. There must be at least one of each."""
    return float(_placements(np.asarray(toxic_scores), np.asarray(clean_scores)).mean())


def auc_with_interval(toxic: Flags, scores: Floats) -> tuple[float, float, float] | tuple[None, None, None]:
    """The AUC, and a 95% interval from DeLong's variance."""
    if toxic.all() or not toxic.any():
        return None, None, None
    area = auc(scores[toxic], scores[~toxic])
    toxic_placements = _placements(scores[toxic], scores[~toxic])
    clean_placements = _placements(scores[~toxic], scores[toxic])
    fewest_posts = min(len(toxic_placements), len(clean_placements))
    if fewest_posts < 2:
        return area, 0.0, 1.0
    variance = sum(float(each.var(ddof=1)) / len(each) for each in (toxic_placements, clean_placements))
    # The interval is Wilson's, which stays inside 0 to 1, for as many independent trials as would give this variance.
    # Where the two kinds do not overlap at all there is no variance, and the smaller kind's posts count as the trials.
    trials = area * (1 - area) / variance if variance > 1e-12 else fewest_posts
    shrinkage = 1.96**2 / trials
    centre = (area + shrinkage / 2) / (1 + shrinkage)
    margin = (shrinkage * area * (1 - area) + shrinkage**2 / 4) ** 0.5 / (1 + shrinkage)
    return area, min(max(centre - margin, 0.0), area), max(min(centre + margin, 1.0), area)


def _placements(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` that it beats. A tie counts as half."""
    ranked = np.sort(others)
    return (np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")) / (2 * len(others))


@dataclass(frozen=True)
class ThresholdLimits:
    """What a site asks of a threshold. It is false if the site asks nothing.

    Raises:
        InputError: A limit is not a share from 0 to 1.
    """

    min_precision: float | None = None
    max_false_alarms: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not 0 <= value <= 1:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} is a share, from 0 to 1, not {value:g}. For 5%, write 0.05.")

    def __bool__(self) -> bool:
        return self != ThresholdLimits()

    def allow(self, outcome: Rates) -> bool:
        """Whether a threshold with this outcome catches any toxic post, and stays within the limits."""
        is_precise = (outcome.precision or 0.0) >= (self.min_precision or 0.0)
        has_few_alarms = self.max_false_alarms is None or (outcome.false_alarms or 0.0) <= self.max_false_alarms
        return bool(outcome.recall) and is_precise and has_few_alarms

    def best_threshold(self, toxic: Flags, scores: Floats) -> float | None:
        """The threshold that catches the most toxic posts within the limits.

        There is none without limits, or where the posts are all of one kind, and so cannot show what it would cost.
        """
        if not self or toxic.all():
            return None
        scale = 10**THRESHOLD_DIGITS
        rounded = np.round(scores[toxic] * scale)
        candidates = np.unique(rounded - (rounded / scale > scores[toxic])) / scale  # rounded down, so each is reached
        allowed = (float(threshold) for threshold in candidates if self.allow(rates(toxic, scores >= threshold)))
        return next(allowed, None)
