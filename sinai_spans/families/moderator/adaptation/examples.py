"""Judged posts as the arrays that an adapter is fitted on. The encoder runs once on each, and only here."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sinai_spans.families.moderator.adaptation.adapter import Verdict, Weights, as_input
from sinai_spans.families.moderator.adaptation.fragments import BUCKETS, Terms, word_buckets
from sinai_spans.families.moderator.adaptation.model import AdaptedModerator
from sinai_spans.families.moderator.adaptation.regression import Array, Features, Incidence
from sinai_spans.io.progress import progress
from sinai_spans.models.base import BATCH_POSTS
from sinai_spans.runtime.threads import on_cores
from sinai_spans.spans import JudgedPost

MOST_AT_EXITS = 4000  # posts whose states are kept for every stage


@dataclass(frozen=True)
class AtExits:
    """Some of the posts, as the early exits see them."""

    rows: Array
    odds: Array  # (posts, exits)
    states: Array  # (posts, exits, width)


@dataclass(frozen=True)
class Examples:
    """A row for each of the site's posts and then for each anchor. Scores are those of the model so far."""

    posts: Sequence[JudgedPost]
    own: Array  # whether the row is the site's
    toxic: Array
    features: Features
    keys: Array  # of each term
    words: dict[int, str]  # by their keys
    odds: Array
    flagged: Array
    harms: Array
    label_odds: dict[str, Array]
    at_exits: AtExits

    @classmethod
    def read(cls, model: AdaptedModerator, site: Sequence[JudgedPost], anchors: Sequence[JudgedPost]) -> Self:
        """Each post has one word or more."""
        posts, labels = [*site, *anchors], model.scored_labels
        keys, starts, words = array("I"), [0], dict[int, str]()
        numbers, states = np.zeros((len(posts), 4 + len(labels))), np.zeros((0, 0), np.float32)
        exit_rows, exit_odds, exit_states = [], [], []
        for row, (terms, (*exits, (verdict, state))) in enumerate(_encode(model, posts)):
            keys.extend(terms.keys)
            starts.append(len(keys))
            words.update(zip(terms.keys, terms.words, strict=False))
            states = states if row else np.zeros((len(posts), len(state)), np.float32)
            states[row] = state
            label_odds = [as_input(verdict.label_scores[label]) for label in labels]
            numbers[row] = terms.dilution, as_input(verdict.score), verdict.flagged, verdict.harm, *label_odds
            if exits and (row >= len(site) or row % (1 + len(site) // MOST_AT_EXITS) == 0):
                exit_rows.append(row)
                exit_odds.append([as_input(early.score) for early, _ in exits])
                exit_states.append(np.array([state for _, state in exits]))

        dilutions, odds, flagged, harms, *by_label = np.ascontiguousarray(numbers.T)
        distinct_keys, post_terms = _incidence(*_without_lone_pairs(starts, np.asarray(keys), words))
        buckets, term_ngrams = _ngrams(distinct_keys, words)
        return cls(
            posts,
            own=np.arange(len(posts)) < len(site),
            toxic=np.array([post.toxic for post in posts]),
            features=Features(states, post_terms, term_ngrams, buckets, dilutions),
            keys=distinct_keys,
            words=words,
            odds=odds,
            flagged=flagged > 0,
            harms=harms,
            label_odds=dict(zip(labels, by_label, strict=True)),
            at_exits=AtExits(np.array(exit_rows, int), np.array(exit_odds), np.array(exit_states)),
        )


def _encode(
    model: AdaptedModerator, posts: Sequence[JudgedPost]
) -> Iterator[tuple[Terms, list[tuple[Verdict, Weights]]]]:
    def encode(post: JudgedPost) -> tuple[Terms, list[tuple[Verdict, Weights]]]:
        words = model.analyzer.word_texts(post)
        terms = Terms(words)
        return terms, model.verdicts_and_states(words, terms)

    with progress("Reading the posts", len(posts)) as advance:
        for start in range(0, len(posts), BATCH_POSTS):
            batch = posts[start : start + BATCH_POSTS]
            yield from on_cores(encode, batch, model.scorer.threads, size=lambda post: len(post.text))
            advance(len(batch))


def _without_lone_pairs(starts: Sequence[int], keys: Array, words: dict[int, str]) -> tuple[Array, Array]:
    """Most pairs occur only once. They could get no weight, and would take most of the time and memory."""
    distinct, counts = np.unique(keys, return_counts=True)
    is_kept = ((counts > 1) | np.isin(distinct, list(words)))[np.searchsorted(distinct, keys)]
    return np.concatenate([[0], np.cumsum(is_kept)])[starts], keys[is_kept]


def _ngrams(keys: Array, words: dict[int, str]) -> tuple[Array, Incidence]:
    """A pair of words is one n-gram."""
    buckets, starts = array("I"), array("q", [0])
    for key in map(int, keys):
        buckets.extend(word_buckets(words[key]) if key in words else [key % BUCKETS])
        starts.append(len(buckets))
    return _incidence(np.asarray(starts), np.asarray(buckets))


def _incidence(starts: Array, values: Array) -> tuple[Array, Incidence]:
    """The distinct values, and the matrix that has a column for each."""
    distinct = np.unique(values)
    return distinct, Incidence(starts, np.searchsorted(distinct, values), len(distinct))
