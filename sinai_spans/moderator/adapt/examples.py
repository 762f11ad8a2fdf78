"""What an adapter is fitted on: a site's judged posts, the slang in them, and model-written posts from elsewhere."""

import random
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sinai_spans.io.terminal import progress
from sinai_spans.models.base import BATCH_POSTS
from sinai_spans.moderator.adapt.adapter import (
    BUCKETS,
    Earlier,
    SiteAdaptation,
    Terms,
    clipped_log_odds,
    is_word,
    passage_key,
    word_buckets,
)
from sinai_spans.moderator.adapt.regression import Array, Features, Groups, Incidence, StateProjection
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.passages import Passage, PassageSplitter
from sinai_spans.moderator.scoring import PassageScore
from sinai_spans.moderator.sentences import DATA_FOLDER, sentence_posts
from sinai_spans.spans import JudgedPost
from sinai_spans.text.tags import annotation_to_word_ranges

PROJECTED_WINDOWS = 2500  # that are run through every stage, to fit the projection of the states

COMMENTS_FILE = DATA_FOLDER / "ordinary.txt"
ENGLISH_SENTENCES = 500
OTHER_SENTENCES = 250
SENTENCE_WEIGHT = 0.5
COMMENT_WEIGHT = 2.0

USES_FOR_EACH_AGAINST = 10  # that slang must have
HARMLESS_WEIGHT = 3  # of a use in a clean anchor
MIN_MARKS = 2
MIN_EVIDENCE = 7.0  # the log of the likelihood ratio against chance, since thousands of terms are tried
NO_TERMS = np.zeros(0, int)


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


class Anchors(NamedTuple):
    posts: list[JudgedPost]
    weights: list[float]
    harmless_uses: Counter[int]  # by a term's key, the number of clean sentences in any language that hold it

    @classmethod
    def load(cls, splitter: PassageSplitter, languages: Collection[str]) -> Self:
        """The sentences of game chat are left out, since a game's own posts are just like them."""
        chance = random.Random(0)
        sentences = sentence_posts(without="en-game.txt")
        english = [post for post in sentences if post.language == "en"]
        others = [post for post in sentences if post.language != "en" and post.language in languages]
        sample = chance.sample(english, ENGLISH_SENTENCES) + chance.sample(others, min(OTHER_SENTENCES, len(others)))
        sample = [post for post in sample if splitter.split(post.text)]

        lines = COMMENTS_FILE.read_text("utf-8").splitlines()
        comments = [JudgedPost(line, toxic=False) for line in lines if not line.startswith("#")]
        weights = [SENTENCE_WEIGHT] * len(sample) + [COMMENT_WEIGHT] * len(comments)

        clean = (post for post in sentences + comments if not post.toxic)
        uses = Counter(key for post in clean for key in Terms(splitter.analyzer.word_texts(post)).keys)
        return cls(sample + comments, weights, uses)


class _Uses(NamedTuple):
    """The terms that one post speaks for and against, as columns of the examples' matrix of terms."""

    marked: Array = NO_TERMS  # that are the whole of a span
    supporting: Array = NO_TERMS  # in a toxic post that the model missed, and inside its spans if it has any
    against: Array = NO_TERMS  # in a clean post, or outside the spans of a toxic one


class SlangFinder:
    """A term is slang if hardly any use speaks against it, and it is either marked or too common in misses for chance.

    A word that the encoder's vocabulary holds whole is an everyday word of some language, and must be marked.

    Args:
        examples: The posts.
        splitter: The model's own.
        harmless_uses: By a term's key, the number of clean anchors that hold it.
        earlier: The slang of the model so far.
    """

    def __init__(
        self,
        examples: Examples,
        splitter: PassageSplitter,
        harmless_uses: Mapping[int, int],
        earlier: Mapping[int, float],
    ) -> None:
        self._examples = examples
        self._splitter = splitter
        self._earlier = earlier
        self._harmless = HARMLESS_WEIGHT * np.array([harmless_uses.get(key, 0) for key in examples.term_keys.tolist()])
        self._is_pair = ~np.isin(examples.term_keys, list(examples.words))
        self.has_span = np.zeros(len(examples.odds), bool)  # of each passage
        is_missed = examples.toxic & ~examples.flagged
        self._uses = [self._read(post, is_missed[post]) for post in range(examples.own.sum())]

    def find(self, posts: Array) -> dict[int, float]:
        """By key, the score of each term that the chosen posts show to be slang, and of earlier slang that stands."""
        uses = [self._uses[post] for post in np.flatnonzero(posts)]
        marks = self._count([use.marked for use in uses])
        support = self._count([use.supporting for use in uses])
        against = self._count([use.against for use in uses])
        is_refuted = against > support + marks + 1
        # Chance goes by words and not by posts, or every common word would stand out where toxic posts are longer.
        chance = (support.sum() + 1) / (support.sum() + against.sum() + 2)
        against += self._harmless

        # A pair is slang only for posts that no single word explains.
        explains = (_scores(support, marks, against, chance) > 0) & ~self._is_pair
        unexplained = self._count([use.supporting for use in uses if not explains[use.supporting].any()])
        scores = _scores(np.where(self._is_pair, unexplained, support), marks, against, chance)

        keys = self._examples.term_keys
        refuted = set(keys[is_refuted].tolist())
        slang = {key: score for key, score in self._earlier.items() if key not in refuted}
        for term in np.flatnonzero(scores):
            word = self._examples.words.get(int(keys[term]))
            if word is None or (is_word(word) and (marks[term] >= MIN_MARKS or not self._is_everyday(word))):
                slang[int(keys[term])] = float(scores[term])
        return slang

    def scores(self, slang: Mapping[int, float]) -> Array:
        """For each passage, the highest score of its slang."""
        terms = self._examples.features.terms
        by_term = np.array([slang.get(key, 0.0) for key in self._examples.term_keys.tolist()])
        return terms.rows.max(by_term[terms.columns])

    def _is_everyday(self, word: str) -> bool:
        subwords = self._splitter.subwords
        (ids,) = subwords.pieces([word])
        return len(word) == 1 or (len(ids) == 1 and ids[0] != subwords.layout.unknown)

    def _count(self, terms_by_post: Sequence[Array]) -> Array:
        return np.bincount(np.concatenate([NO_TERMS, *terms_by_post]), minlength=len(self._is_pair))

    def _read(self, index: int, is_missed: bool) -> _Uses:
        examples = self._examples
        rows = examples.rows.of(index)
        terms = examples.features.terms
        columns = np.unique(terms.columns[terms.rows.starts[rows.start] : terms.rows.starts[rows.stop]])
        post = examples.posts[index]
        if not post.toxic:
            return _Uses(against=columns)
        if not any(post.raters):
            # A post of one word is as good as a span.
            return _Uses(columns if len(columns) == 1 else NO_TERMS, columns) if is_missed else _Uses()

        marked: list[int] = []
        inside: list[int] = []
        for row, passage in zip(rows, self._splitter.split(post.text), strict=True):
            words = self._splitter.located_words(passage)
            for annotation in post.raters:
                for first, stop in annotation_to_word_ranges(annotation, words):
                    self.has_span[row] = True
                    keys = Terms(passage.words[first:stop]).keys
                    inside += keys
                    if stop - first <= 2:
                        marked.append(keys[-1])
        is_marked = np.isin(examples.term_keys[columns], marked)
        is_inside = np.isin(examples.term_keys[columns], inside)
        return _Uses(columns[is_marked], columns[is_inside & is_missed], columns[~is_inside])


def _scores(support: Array, marks: Array, against: Array, chance: float) -> Array:
    """Each term's score, or 0 if it is not slang. `chance` is the share of all uses that are supporting."""
    votes = np.maximum(support, marks)
    share = (support + 1e-3) / (support + against + 2e-3)
    evidence = support * np.log(share / chance) + against * np.log((1 - share) / (1 - chance))
    is_shown = (marks >= MIN_MARKS) | ((share > chance) & (evidence >= MIN_EVIDENCE))
    is_slang = is_shown & (votes >= USES_FOR_EACH_AGAINST * against)
    return np.where(is_slang, (votes + 1) / (votes + against + 2), 0.0)
