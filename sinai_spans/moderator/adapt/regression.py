"""A site's judged posts as features, and logistic regression on them in NumPy alone.

The features of a passage are the model's log odds, the mean of the encoder's states, and the n-grams of its terms.
"""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.io.terminal import progress
from sinai_spans.models.base import BATCH_POSTS
from sinai_spans.moderator.adapt.adapter import (
    BUCKETS,
    Earlier,
    Head,
    SiteAdaptation,
    Terms,
    clipped_log_odds,
    text_key,
    word_buckets,
)
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.passages import Passage, PassageSplitter
from sinai_spans.moderator.scoring import PassageScore
from sinai_spans.spans import JudgedPost
from sinai_spans.text.tags import annotation_to_word_ranges

Array = NDArray[Any]

# The priors of the weight on the model's own log odds, and of the intercept.
USUAL_SLOPE = 0.55
SLOPE_SPREAD = 0.2
INTERCEPT_SPREAD = 2.0
MIN_USES = 2  # an n-gram that occurs only once gets no weight, so that a rare name or number leaves no trace

MAX_STEPS = 100
REMEMBERED_STEPS = 6
TOLERANCE = 2e-5  # a step that gains less than this share of the loss is the last


@dataclass(frozen=True)
class Groups:
    """Runs of neighbouring items, none of them empty. Group `i` is `starts[i]:starts[i + 1]`."""

    starts: Array

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def of(self, group: int) -> range:
        return range(self.starts[group], self.starts[group + 1])

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1])

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts[:-1])

    def spread(self, values: Array) -> Array:
        """Each group's value, for each of its items."""
        return np.repeat(values, self.sizes)


class Incidence(NamedTuple):
    """A sparse matrix of ones. `columns` lists where they are, row by row, and `keys` says what each column is for."""

    rows: Groups
    columns: Array
    keys: Array

    @classmethod
    def of(cls, rows: Iterable[Iterable[int]]) -> Self:
        """The matrix whose rows hold these keys."""
        keys = array("I")
        starts = [0]
        for row in rows:
            keys.extend(row)
            starts.append(len(keys))
        distinct = np.unique(keys)
        return cls(Groups(np.array(starts)), np.searchsorted(distinct, keys), distinct)

    def times(self, values: Array) -> Array:
        return self.rows.sum(values[self.columns])

    def max(self, values: Array) -> Array:
        """For each row, the highest of the values of its columns."""
        return self.rows.max(values[self.columns])

    def transposed_times(self, values: Array) -> Array:
        return np.bincount(self.columns, self.rows.spread(values), len(self.keys))


class StoredPassage(NamedTuple):
    """What is kept of a passage. All the words and sub-words of a large file would take too much memory."""

    keys: Array  # of its terms
    length: float  # as `Terms` measures it
    is_extra: bool
    spans: list[list[str]]  # the words of each span that a moderator marked
    earlier: Earlier
    label_odds: list[float]


class Examples:
    """Posts, with a row for each passage. Scores are those of the model before this adaptation.

    Args:
        site: The site's posts. Each has one passage or more.
        anchors: Posts from elsewhere, which come after them.
        model: The moderator to adapt.
        earlier: The model's own adaptation, which may have no adapter.
    """

    def __init__(
        self, site: Sequence[JudgedPost], anchors: Sequence[JudgedPost], model: Moderator, earlier: SiteAdaptation
    ) -> None:
        posts = [*site, *anchors]
        self.posts = posts
        self.own = np.arange(len(posts)) < len(site)  # whether each post is the site's
        self.toxic = np.array([post.toxic for post in posts])
        self.stages = model.settings.stages
        self.keys: list[int] = []  # of each post
        self.rows: list[StoredPassage] = []
        self.words: dict[int, str] = {}  # by their keys
        states = array("f")  # A list would hold them in twice the memory.
        starts = [0]
        for post, (passages, scores) in zip(posts, _scored(model, posts), strict=True):
            for passage, score in zip(passages, map(earlier.adapt_passage, passages, scores), strict=True):
                terms = Terms(passage.words)
                row = StoredPassage(
                    keys=np.array(terms.keys, np.uint32),
                    length=terms.length,
                    is_extra=passage.is_extra,
                    spans=_marked_words(post, passage, model.splitter),
                    earlier=earlier.earlier(score.score, score.label_scores, model.threshold),
                    label_odds=list(map(clipped_log_odds, score.label_scores)),
                )
                self.rows.append(row)
                self.words |= terms.words
                states.frombytes(np.asarray(score.worst_window.state, np.float32).tobytes())
            self.keys.append(text_key(passages))
            starts.append(len(self.rows))

        self.by_post = Groups(np.array(starts))
        self.earlier_scores = self.by_post.max(np.array([row.earlier.score for row in self.rows]))
        self.was_flagged = self.earlier_scores >= model.threshold

        self.states = np.asarray(states).reshape(len(self.rows), -1)
        self.odds = np.array([clipped_log_odds(row.earlier.score) for row in self.rows])
        self.is_extra = np.array([row.is_extra for row in self.rows])
        self.lengths = np.array([row.length for row in self.rows])
        # A passage's n-grams are those of its terms. Two small matrices hold them, since their product would be large.
        # Most pairs occur only once. They could get no weight, and would take most of the time, so they are left out.
        distinct, counts = np.unique(np.concatenate([row.keys for row in self.rows]), return_counts=True)
        kept = {*distinct[counts > 1].tolist(), *self.words}
        self.terms = Incidence.of(filter(kept.__contains__, row.keys.tolist()) for row in self.rows)
        self.ngrams = Incidence.of(map(self._buckets, self.terms.keys.tolist()))
        self.is_word = np.isin(self.terms.keys, list(self.words))  # of each term, which otherwise is a pair

    def _buckets(self, term: int) -> list[int]:
        """A pair of words is one n-gram."""
        return word_buckets(self.words[term]) if term in self.words else [term % BUCKETS]

    def ngram_sums(self, weights: Array) -> Array:
        """For each passage, what its n-grams add to its log odds."""
        sums: Array = self.terms.times(self.ngrams.times(weights)) / self.lengths
        return sums

    def ngram_totals(self, values: Array) -> Array:
        """For each n-gram, the sum of `values` over the passages that hold it."""
        return self.ngrams.transposed_times(self.terms.transposed_times(values))


def _scored(model: Moderator, posts: Sequence[JudgedPost]) -> Iterator[tuple[list[Passage], list[PassageScore]]]:
    """Each post's passages, and the network's scores of them. They take the exits that they will take in use."""
    with progress("Reading the posts", len(posts)) as advance:
        for start in range(0, len(posts), BATCH_POSTS):
            batch = [model.splitter.split(post.text) for post in posts[start : start + BATCH_POSTS]]
            yield from zip(batch, model.passage_scorer.score(batch), strict=True)
            advance(len(batch))


def _marked_words(post: JudgedPost, passage: Passage, splitter: PassageSplitter) -> list[list[str]]:
    words = splitter.located_words(passage) if any(post.raters) else []
    ranges = (found for annotation in post.raters for found in annotation_to_word_ranges(annotation, words))
    return [passage.words[first:stop] for first, stop in ranges]


class Regression(NamedTuple):
    slope: float
    intercept: float
    states: Array
    ngrams: Array

    def log_odds(self, examples: Examples, inputs: Array) -> Array:
        """Those of each passage, where `inputs` are the log odds that the regression builds on."""
        from_states = examples.states @ self.states
        odds: Array = self.slope * inputs + self.intercept + from_states + examples.ngram_sums(self.ngrams)
        return odds

    def head(self, examples: Examples) -> Head:
        """The regression in the form that scores any passage, and that is stored."""
        line = np.array([self.slope, self.intercept, *self.states], np.float32)
        ngrams = np.zeros(BUCKETS, np.float32)
        ngrams[examples.ngrams.keys] = self.ngrams
        return Head(np.tile(line, (examples.stages, 1)), ngrams)


class Prior(NamedTuple):
    """How far the states and the n-grams may move a typical passage's log odds, as variances."""

    states: float
    ngrams: float


def fit_regression(
    examples: Examples, inputs: Array, targets: Array, weights: Array, prior: Prior, *, by_post: bool = False
) -> Regression:
    """Each feature is scaled by its prior's spread, so that the penalty is the plain sum of squares.

    Args:
        examples: The passages. The next three have a value for each.
        inputs: The log odds to build on.
        targets: The probabilities to learn.
        weights: A passage of weight 0 has no say.
        prior: The strength of the features.
        by_post: Whether the targets and weights are those of whole posts, each of which scores as a soft maximum of
            its passages. Every passage of a clean post then learns to be clean, and a toxic post's worst to be toxic.
    """
    seen = weights > 0
    own = seen & examples.by_post.spread(examples.own)  # These set the scale of the features.
    shares = (own / own.sum()).astype(np.float32)
    mean_input = float(shares @ inputs)
    mean_state = shares @ examples.states
    variance = shares @ np.einsum("ij,ij->i", examples.states, examples.states) - mean_state @ mean_state
    state_scale = float(np.sqrt(prior.states / max(variance, 1e-3)))
    ngram_scales = _ngram_scales(examples, seen, own) * np.sqrt(prior.ngrams)
    used = np.flatnonzero(ngram_scales)
    first_ngram = 2 + len(mean_state)

    def unpack(point: Array) -> Regression:
        slope = USUAL_SLOPE + SLOPE_SPREAD * point[0]
        states = (state_scale * point[2:first_ngram]).astype(np.float32)
        intercept = INTERCEPT_SPREAD * point[1] - slope * mean_input - mean_state @ states
        ngrams = np.zeros(len(ngram_scales), np.float32)
        ngrams[used] = ngram_scales[used] * point[first_ngram:]
        return Regression(float(slope), float(intercept), states, ngrams)

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        odds = unpack(point).log_odds(examples, inputs)
        row_weights = weights
        if by_post:
            odds, blame = _soft_maximum(odds, examples.by_post)
            row_weights = weights * blame
        errors = row_weights * (sigmoid(odds) - targets)
        gradient = [
            [SLOPE_SPREAD * errors @ (inputs - mean_input), INTERCEPT_SPREAD * errors.sum()],
            state_scale * (errors.astype(np.float32) @ examples.states - errors.sum() * mean_state),
            ngram_scales[used] * examples.ngram_totals(errors / examples.lengths)[used],
        ]
        losses = np.logaddexp(0, odds) - targets * odds
        return row_weights @ losses + point @ point / 2, np.concatenate(gradient) + point

    return unpack(minimize(loss_and_gradient, np.zeros(first_ngram + len(used))))


def _soft_maximum(odds: Array, posts: Groups) -> tuple[Array, Array]:
    """For each passage, the log odds of its post, and its own share of them."""
    highest = posts.spread(posts.max(odds))
    powers = np.exp(odds - highest)
    totals = posts.spread(posts.sum(powers))
    return highest + np.log(totals), powers / totals


def _ngram_scales(examples: Examples, seen: Array, own: Array) -> Array:
    """Inverse document frequencies, at which the site's passages have a mean squared length of 1."""
    uses = examples.ngram_totals((seen & ~examples.is_extra).astype(float))
    own_uses = examples.ngram_totals((own & ~examples.is_extra).astype(float))
    rarity = 1 + np.log((1 + own.sum()) / (1 + own_uses))
    rarity *= (uses >= MIN_USES) & (own_uses > 0)
    length = (examples.ngram_sums(rarity**2) / examples.lengths)[own].mean()
    scales: Array = rarity / np.sqrt(max(length, 1.0))
    return scales


def minimize(loss_and_gradient: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """The minimum that L-BFGS reaches from `point`. Each step is halved until the loss falls."""
    history: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
    loss, gradient = loss_and_gradient(point)
    for _ in range(MAX_STEPS):
        step = -_inverse_hessian_times(gradient, history)
        new_loss, new_gradient = loss_and_gradient(point + step)
        while new_loss > loss + 1e-4 * gradient @ step:
            step /= 2
            if np.abs(step).max() < 1e-8:
                return point
            new_loss, new_gradient = loss_and_gradient(point + step)
        point = point + step
        if loss - new_loss <= TOLERANCE * new_loss:
            break
        change = new_gradient - gradient
        if step @ change > 0:
            history.append((step, change))
        loss = new_loss
        gradient = new_gradient
    return point


def _inverse_hessian_times(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, over the remembered steps and the changes of gradient that they made."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    result = gradient.copy()
    shares = []
    for step, change in reversed(history):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = history[-1]
    result *= step @ change / (change @ change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - change @ result / (step @ change)) * step
    return result
