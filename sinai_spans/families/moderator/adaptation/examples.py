"""Judged posts as the arrays that an adapter is fitted on, with a row for each passage."""

import random
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sinai_spans.families.moderator.adaptation.adapter import Earlier, clipped_log_odds
from sinai_spans.families.moderator.adaptation.regression import Array, Features, Groups, Incidence
from sinai_spans.families.moderator.adaptation.site import SiteAdaptation
from sinai_spans.families.moderator.adaptation.states import StateProjection
from sinai_spans.families.moderator.adaptation.terms import BUCKETS, Terms, passage_key, word_buckets
from sinai_spans.families.moderator.model import Moderator
from sinai_spans.families.moderator.passages import Passage
from sinai_spans.families.moderator.scoring import PassageScore
from sinai_spans.io.terminal import progress
from sinai_spans.models.base import BATCH_POSTS
from sinai_spans.spans import JudgedPost

PROJECTED_WINDOWS = 2500  # that are run through every stage, to fit the projection of the states


@dataclass(frozen=True)
class Examples:
    """The site's posts and then the anchors. Scores are those of the model before this adaptation."""

    posts: Sequence[JudgedPost]
    rows: Groups  # of each post
    projection: StateProjection
    features: Features
    term_keys: Array  # of each column of `features.terms`
    words: dict[int, str]  # by their keys

    # For each post:
    own: Array  # whether it is the site's
    toxic: Array

    # For each passage:
    passage_keys: Array
    word_counts: Array
    earlier: list[Earlier]
    odds: Array
    label_odds: dict[str, Array]

    @property
    def flagged(self) -> Array:
        """Whether each post is flagged."""
        return self.rows.max(np.array([earlier.is_flagged for earlier in self.earlier]))

    @classmethod
    def read(
        cls, model: Moderator, adaptation: SiteAdaptation, site: Sequence[JudgedPost], anchors: Sequence[JudgedPost]
    ) -> Self:
        """Each post has one passage or more. `adaptation` is the model's own, which may have no adapter."""
        posts = [*site, *anchors]
        projection = _fit_projection(model, posts)
        labels = adaptation.criteria.scored_labels

        # A large file has millions of these values, which lists would hold in several times the memory.
        states = array("f")
        label_odds = array("f")
        keys = array("I")
        key_starts = [0]
        row_starts = [0]
        words: dict[int, str] = {}
        earlier = []
        records = []
        for passages, scores in _scored(model, posts):
            for passage, score in zip(passages, adaptation.adapt(passages, scores), strict=True):
                window = score.worst_window
                assert window.state is not None
                states.frombytes(projection.features(window.stage, window.state).tobytes())
                label_odds.extend(map(clipped_log_odds, score.label_scores))
                terms = Terms(passage.words)
                keys.extend(terms.keys)
                key_starts.append(len(keys))
                words |= terms.words
                earlier.append(adaptation.earlier(score.score, score.label_scores, model.threshold))
                records.append((passage_key(passage.words), len(passage.words), terms.length, passage.is_extra))
            row_starts.append(len(records))

        table = np.array(records, [("key", np.uint64), ("words", int), ("length", float), ("is_extra", bool)])
        term_keys, terms_by_row = _incidence(*_without_lone_pairs(key_starts, np.asarray(keys), words))
        buckets, ngrams_by_term = _ngrams(term_keys, words)
        state_rows = np.asarray(states).reshape(len(table), -1)
        return cls(
            posts,
            Groups(np.array(row_starts)),
            projection,
            Features(state_rows, terms_by_row, ngrams_by_term, buckets, table["length"], table["is_extra"]),
            term_keys,
            words,
            own=np.arange(len(posts)) < len(site),
            toxic=np.array([post.toxic for post in posts]),
            passage_keys=table["key"],
            word_counts=table["words"],
            earlier=earlier,
            odds=np.array([clipped_log_odds(one.score) for one in earlier]),
            label_odds=dict(zip(labels, np.asarray(label_odds).reshape(len(table), -1).T, strict=True)),
        )


def _fit_projection(model: Moderator, posts: Sequence[JudgedPost]) -> StateProjection:
    chance = random.Random(0)
    sample = chance.sample(posts, min(len(posts), PROJECTED_WINDOWS))
    windows = sorted({passage.windows[0].ids for post in sample for passage in model.splitter.split(post.text)})
    return StateProjection.fit(model.passage_scorer, chance.sample(windows, min(len(windows), PROJECTED_WINDOWS)))


def _scored(model: Moderator, posts: Sequence[JudgedPost]) -> Iterator[tuple[list[Passage], list[PassageScore]]]:
    """Each post's passages, and the network's scores of them. They take the exits that they will take in use."""
    with progress("Reading the posts", len(posts)) as advance:
        for start in range(0, len(posts), BATCH_POSTS):
            batch = [model.splitter.split(post.text) for post in posts[start : start + BATCH_POSTS]]
            yield from zip(batch, model.passage_scorer.score(batch), strict=True)
            advance(len(batch))


def _without_lone_pairs(starts: Sequence[int], keys: Array, words: dict[int, str]) -> tuple[Array, Array]:
    """Most pairs occur only once. They could get no weight, and would take most of the time and memory."""
    distinct, counts = np.unique(keys, return_counts=True)
    is_wanted = (counts > 1) | np.isin(distinct, list(words))
    is_kept = is_wanted[np.searchsorted(distinct, keys)]
    kept_before = np.concatenate([[0], np.cumsum(is_kept)])
    return kept_before[starts], keys[is_kept]


def _ngrams(keys: Array, words: dict[int, str]) -> tuple[Array, Incidence]:
    """The buckets in use, and which of them each term has. A pair of words is one n-gram."""
    buckets = array("I")
    starts = array("q", [0])
    for key in map(int, keys):
        buckets.extend(word_buckets(words[key]) if key in words else [key % BUCKETS])
        starts.append(len(buckets))
    return _incidence(np.asarray(starts), np.asarray(buckets))


def _incidence(starts: Array, values: Array) -> tuple[Array, Incidence]:
    """The distinct values, and the matrix that has a column for each."""
    distinct = np.unique(values)
    return distinct, Incidence(Groups(starts), np.searchsorted(distinct, values), len(distinct))
