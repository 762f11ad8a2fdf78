"""Fitting an adapter to a site's judged posts. Its threshold and its figures come from posts that a fit did not see."""

import logging
import math
import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sinai_spans.corpus.judged import KINDS
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.metrics import THRESHOLD_DIGITS
from sinai_spans.moderator.adapt.adapter import (
    CLEAN,
    MOST_LOG_ODDS,
    Adapter,
    Guard,
    Head,
    Signals,
    SiteAdaptation,
    Terms,
)
from sinai_spans.moderator.adapt.regression import Array, Examples, Prior, Regression, fit_regression
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.passages import PassageSplitter
from sinai_spans.moderator.sentences import DATA_FOLDER, sentence_posts
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.words import is_word

log = logging.getLogger(__name__)

FOLDS = 5
PRIOR = Prior(states=2, ngrams=5)

COMMENTS_FILE = DATA_FOLDER / "ordinary.txt"
COMMENT_COPIES = 4  # They are few, and a site's posts are more often like them than like the sentences.
ENGLISH_SENTENCES = 500
OTHER_SENTENCES = 250
SIMILARITY_PRIOR = Prior(states=10, ngrams=10)
SITE_WEIGHT = 500.0  # of all of the site's posts together, against the anchors
ANCHOR_WEIGHT = 0.5
DISSIMILAR_SHARE = 0.3  # of the site's passages, that may be too unlike the rest to get a new verdict
SIMILARITY_RANGE = 1.0, 2.5
RECURRING_WORDS = 6  # a sentence with no more than this, such as "Oh my god", stands in many harmless posts
MOST_HARM = 0.3
TOLERATING_POSTS = 3  # different clean posts, in each of which a flagged passage holds the word

LEAST_THRESHOLD = 0.3
TOLERATED_FALSE_ALARMS = 0.05  # a site that had fewer may come to have this many
MARGIN = 0.02  # by which the false alarms on unseen posts may pass the limit
STANDARD_ERRORS = 1.645  # so that they stay within the margin 19 times in 20

USES_FOR_EACH_AGAINST = 10  # that slang must have
HARMLESS_WEIGHT = 3  # of a use in a clean model-written sentence
MIN_MARKS = 2
MIN_EVIDENCE = 7.0  # the log of the likelihood ratio against chance, since thousands of terms are tried
NO_TERMS = np.zeros(0, int)

MIN_POSTS = 5  # of a label
MOST_LABELS = 12
LABEL_ANCHOR_WEIGHT = 0.1
LABEL_PRIOR = Prior(states=3, ngrams=20)


def load_anchors(model: Moderator) -> list[JudgedPost]:
    """Model-written posts that show a fit what the site's are not. Game chat is left out, as a game's is like it."""
    chance = random.Random(0)
    sentences = sentence_posts(without="en-game.txt")
    english = [post for post in sentences if post.language == "en"]
    others = [post for post in sentences if post.language != "en" and post.language in model.settings.languages]
    sample = chance.sample(english, ENGLISH_SENTENCES) + chance.sample(others, min(OTHER_SENTENCES, len(others)))
    lines = COMMENTS_FILE.read_text("utf-8").splitlines()
    comments = [JudgedPost(line, toxic=False) for line in lines if not line.startswith("#")]
    return [post for post in sample if model.splitter.split(post.text)] + comments * COMMENT_COPIES


class Parts(NamedTuple):
    """What some of the posts teach about whether a passage is toxic."""

    toxic: Regression
    similarity: Regression
    slang: dict[int, float]
    tolerated: set[int]

    def signals(self, examples: Examples, rows: Array) -> list[Signals]:
        """What an adapter with these parts would say of each of the rows."""
        terms = examples.terms
        scores = sigmoid(self.toxic.log_odds(examples, examples.odds))
        similarities = self.similarity.log_odds(examples, np.zeros(len(scores)))
        slang = terms.max(np.array([self.slang.get(key, 0.0) for key in terms.keys.tolist()]))
        is_tolerated = ~terms.max(examples.is_word & ~np.isin(terms.keys, list(self.tolerated)))
        return list(map(Signals, *(values[rows].tolist() for values in (scores, similarities, slang, is_tolerated))))


def fit_adapter(examples: Examples, splitter: PassageSplitter, earlier: SiteAdaptation) -> tuple[Adapter, Array]:
    """The adapter, and the cross-validated score of each of the site's posts, without the corrections.

    The slang and corrections of `earlier` stand, unless these posts overturn them.
    """
    finder = SlangFinder(examples, splitter, earlier.slang)
    targets = examples.by_post.spread(examples.toxic)

    def fit_parts(posts: Array) -> Parts:
        weights = examples.by_post.spread(posts).astype(float)
        toxic = fit_regression(examples, examples.odds, targets, weights, PRIOR, by_post=True)
        return Parts(toxic, _fit_similarity(examples, posts), finder.find(posts), _tolerated_words(examples, posts))

    # Cross-validate, and choose the threshold on those scores.
    by_row: dict[int, Signals] = {}
    for fold in _folds(examples):
        rows = np.flatnonzero(examples.by_post.spread(fold))
        by_row.update(zip(rows.tolist(), fit_parts(examples.own & ~fold).signals(examples, rows), strict=True))
    unseen = [by_row[row] for row in range(len(examples.rows))]
    guard = _choose_guard(examples, unseen)

    # Fit on all of the posts, and correct those that the model still gets wrong.
    parts = fit_parts(examples.own)
    scores = _guarded(examples, parts.signals(examples, np.arange(len(examples.rows))), guard)
    blamed = _blamed_rows(examples, scores)
    adapter = Adapter(
        toxic=parts.toxic.head(examples),
        similarity=parts.similarity.head(examples),
        labels=_fit_labels(examples, blamed, earlier.criteria.scored_labels),
        guard=guard,
        tolerated=parts.tolerated,
        slang=parts.slang,
        corrections=_corrections(examples, blamed, scores >= guard.threshold, earlier.corrections),
    )
    return adapter, examples.by_post.max(_guarded(examples, unseen, guard))[examples.own]


def _fit_similarity(examples: Examples, posts: Array) -> Regression:
    """Tell the chosen posts from the anchors. A post's weight is shared among its passages.

    A short sentence among others in a toxic post may be harmless. It gets no weight, or that one post would make it
    resemble the site's, and so let it be flagged wherever it recurs.
    """
    post_weights = np.where(examples.own, posts * SITE_WEIGHT / posts.sum(), ANCHOR_WEIGHT)
    weights = examples.by_post.spread(post_weights / examples.by_post.sizes)
    is_short = examples.terms.times(examples.is_word.astype(int)) <= RECURRING_WORDS
    has_company = examples.by_post.spread(examples.own & examples.toxic & (examples.by_post.sizes > 1))
    weights[is_short & has_company] = 0
    targets = examples.by_post.spread(examples.own)
    return fit_regression(examples, np.zeros(len(targets)), targets, weights, SIMILARITY_PRIOR)


def _folds(examples: Examples) -> list[Array]:
    """Each has its share of both classes, and copies of a post stay together. The anchors are in the first."""
    is_toxic = {examples.keys[post]: examples.toxic[post] for post in np.flatnonzero(examples.own)}
    shuffled = random.Random(0).sample(list(is_toxic), len(is_toxic))
    fold_of = {key: place % FOLDS for place, key in enumerate(sorted(shuffled, key=is_toxic.__getitem__))}
    numbers = np.array([fold_of.get(key, 0) for key in examples.keys])
    return [numbers == fold for fold in range(FOLDS)]


def _tolerated_words(examples: Examples, posts: Array) -> set[int]:
    """The keys of the words that the moderators let pass in flagged passages, in several of the chosen posts."""
    post_keys: dict[int, set[int]] = defaultdict(set)
    for post in np.flatnonzero(posts & examples.was_flagged & ~examples.toxic).tolist():
        rows = (examples.rows[row] for row in examples.by_post.of(post))
        for key in {key for row in rows if row.earlier.is_flagged for key in row.keys.tolist()}:
            post_keys[key].add(examples.keys[post])
    return {key for key, found in post_keys.items() if len(found) >= TOLERATING_POSTS and key in examples.words}


def _guarded(examples: Examples, signals: Sequence[Signals], guard: Guard) -> Array:
    """The score that the adapter gives each passage."""
    return np.array([guard.limit(own, row.earlier) for own, row in zip(signals, examples.rows, strict=True)])


def _choose_guard(examples: Examples, unseen: Sequence[Signals]) -> Guard:
    clean = examples.own & ~examples.toxic
    similarities = np.array([signals.similarity for signals in unseen])[examples.by_post.spread(examples.own)]
    least = float(np.clip(np.quantile(similarities, DISSIMILAR_SHARE), *SIMILARITY_RANGE))
    guard_at = partial(Guard, least_similarity=least, most_harm=MOST_HARM, least_similarity_to_clear=least)

    def count_alarms(threshold: float) -> int:
        scores = examples.by_post.max(_guarded(examples, unseen, guard_at(threshold)))
        return int((scores[clean] >= threshold).sum())

    scores = examples.by_post.max(np.array([signals.score for signals in unseen]))
    allowed = allowed_alarms(int(clean.sum()), int(examples.was_flagged[clean].sum()))
    return guard_at(choose_threshold(scores[examples.own], count_alarms, allowed))


def choose_threshold(scores: Array, count_alarms: Callable[[float], int], allowed: int) -> float:
    """The threshold with the best expected F1, raised until the false alarms are few enough.

    Args:
        scores: The calibrated score of each post.
        count_alarms: How many clean posts a threshold would flag. Some may be flagged at any threshold.
        allowed: How many false alarms there may be.
    """
    ranked = np.sort(scores)[::-1]
    found = np.cumsum(ranked)
    expected_f1 = 2 * found / (np.arange(1, len(ranked) + 1) + found[-1])
    best = max(float(expected_f1.max()) / 2, LEAST_THRESHOLD)  # Lipton et al., 2014

    scale: int = 10**THRESHOLD_DIGITS
    candidates = [step / scale for step in range(round(best * scale), scale)]
    allowed = max(allowed, count_alarms(candidates[-1]))
    return candidates[bisect_left(candidates, True, key=lambda threshold: count_alarms(threshold) <= allowed)]


def false_alarm_limit(earlier_rate: float) -> float:
    """The most false alarms that an adapted model may have on unseen posts, as a share of the clean ones."""
    return min(max(earlier_rate, TOLERATED_FALSE_ALARMS) + MARGIN, 1.0)


def allowed_alarms(clean_posts: int, earlier_alarms: int) -> int:
    """How many of the held-out clean posts may be flagged. The fewer they are, the further under the limit this is."""
    limit = false_alarm_limit(earlier_alarms / clean_posts)
    standard_error = math.sqrt(limit * (1 - limit) / clean_posts)
    rate = limit - max(STANDARD_ERRORS * standard_error, MARGIN)
    return max(math.floor(rate * clean_posts + 1e-9), 0)


def _blamed_rows(examples: Examples, scores: Array) -> Array:
    """For each post, the row that a toxic verdict falls on: the highest, among those with a marked span if any has."""
    has_span = np.array([bool(row.spans) for row in examples.rows])
    posts = examples.by_post.spread(np.arange(len(examples.posts)))
    blamed: Array = np.lexsort([scores, has_span, posts])[examples.by_post.starts[1:] - 1]
    return blamed


def _corrections(examples: Examples, blamed: Array, flagged_rows: Array, earlier: Mapping[int, int]) -> dict[int, int]:
    """The verdict on each post that the model gets wrong, before adaptation or after it, or that was corrected before.

    Where copies of a post disagree, the majority decides, and in a tie the last of them.
    """
    is_flagged = examples.by_post.max(flagged_rows)
    copies: dict[int, list[int]] = defaultdict(list)
    for post in np.flatnonzero(examples.own).tolist():
        copies[examples.keys[post]].append(post)

    corrections = dict(earlier)
    for key, posts in copies.items():
        votes = Counter(examples.toxic[posts].tolist())
        post = max(posts, key=lambda post: (votes[examples.toxic[post]], post))
        toxic = examples.toxic[post]
        if examples.was_flagged[post] != toxic or is_flagged[post] != toxic or key in earlier:
            corrections[key] = int(blamed[post] - examples.by_post.starts[post]) if toxic else CLEAN
    return corrections


def _fit_labels(examples: Examples, blamed: Array, known: tuple[str, ...]) -> dict[str, Head]:
    """A post's labels fall on its `blamed` passage. `known` are the labels that the model already scores.

    The toxic anchors show what each label is not, which a site that uses only one of them never does.
    """
    spellings = KINDS | {fold_name(label): label for label in known}
    shares = [_shares(post, spellings) if post.toxic else {} for post in examples.posts]
    own_shares = shares[: examples.own.sum()]
    counts = Counter(label for found in own_shares for label, share in found.items() if share >= 0.5)
    learnt = [label for label, count in counts.most_common(MOST_LABELS) if count >= MIN_POSTS]
    rare = [label for label in counts if label not in learnt and label not in known]
    if rare:
        rule = f"A label needs {MIN_POSTS} posts, and at most {MOST_LABELS} are learnt"
        log.warning("These labels are not learnt, and their posts count only as toxic: %s. %s.", listing(rare), rule)

    heads = {}
    for label in learnt:
        is_rated = np.array([label in found or any(found.values()) for found in shares])
        weights = np.zeros(len(examples.rows))
        weights[blamed] = is_rated * np.where(examples.own, 1.0, LABEL_ANCHOR_WEIGHT)
        targets = examples.by_post.spread(np.array([found.get(label, 0.0) for found in shares]))
        inputs = np.full(len(examples.rows), -MOST_LOG_ODDS)
        if label in known:
            inputs = np.array([row.label_odds[known.index(label)] for row in examples.rows])
        heads[label] = fit_regression(examples, inputs, targets, weights, LABEL_PRIOR).head(examples)
    return heads


def _shares(post: JudgedPost, spellings: dict[str, str]) -> dict[str, float]:
    """The share of raters for each rated label. A span that is only `toxic` has none."""
    marked = [span.label for span in post.spans if fold_name(span.label) != DEFAULT_LABEL]
    return {spellings.setdefault(fold_name(label), label): 1.0 for label in marked} | dict(post.kinds)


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
        earlier: The slang of the model so far.
    """

    def __init__(self, examples: Examples, splitter: PassageSplitter, earlier: Mapping[int, float]) -> None:
        self._examples = examples
        self._subwords = splitter.subwords
        self._earlier = earlier
        harmless_uses = _harmless_uses(splitter.analyzer)
        self._harmless = HARMLESS_WEIGHT * np.array([harmless_uses[key] for key in examples.terms.keys.tolist()])
        self._uses = list(map(self._read, range(examples.own.sum())))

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
        explains = (_slang_scores(support, marks, against, chance) > 0) & self._examples.is_word
        unexplained = self._count([use.supporting for use in uses if not explains[use.supporting].any()])
        scores = _slang_scores(np.where(self._examples.is_word, support, unexplained), marks, against, chance)

        keys = self._examples.terms.keys
        refuted = set(keys[is_refuted].tolist())
        slang = {key: score for key, score in self._earlier.items() if key not in refuted}
        for term in np.flatnonzero(scores):
            word = self._examples.words.get(int(keys[term]))
            if word is None or (is_word(word) and (marks[term] >= MIN_MARKS or not self._is_everyday(word))):
                slang[int(keys[term])] = float(scores[term])
        return slang

    def _is_everyday(self, word: str) -> bool:
        (ids,) = self._subwords.pieces([word])
        return len(word) == 1 or (len(ids) == 1 and ids[0] != self._subwords.layout.unknown)

    def _count(self, terms_by_post: list[Array]) -> Array:
        return np.bincount(np.concatenate([NO_TERMS, *terms_by_post]), minlength=len(self._harmless))

    def _read(self, post: int) -> _Uses:
        examples = self._examples
        rows = examples.by_post.of(post)
        terms = examples.terms
        columns = np.unique(terms.columns[terms.rows.starts[rows.start] : terms.rows.starts[rows.stop]])
        is_missed = not examples.was_flagged[post]
        if not examples.toxic[post]:
            return _Uses(against=columns)
        if not any(examples.posts[post].raters):
            # A post of one word is as good as a span.
            return _Uses(columns if len(columns) == 1 else NO_TERMS, columns) if is_missed else _Uses()

        spans = [span for row in rows for span in examples.rows[row].spans]
        is_marked = np.isin(terms.keys[columns], [Terms(span).keys[-1] for span in spans if len(span) <= 2])
        is_inside = np.isin(terms.keys[columns], [key for span in spans for key in Terms(span).keys])
        return _Uses(columns[is_marked], columns[is_inside & is_missed], columns[~is_inside])


def _harmless_uses(analyzer: Analyzer) -> Counter[int]:
    """By a term's key, the number of clean model-written sentences that hold it. A game's own terms may be slang."""
    clean = (post for post in sentence_posts(without="en-game.txt") if not post.toxic)
    return Counter(key for post in clean for key in Terms(analyzer.word_texts(post)).keys)


def _slang_scores(support: Array, marks: Array, against: Array, chance: float) -> Array:
    """Each term's score, or 0 if it is not slang. `chance` is the share of all uses that are supporting."""
    votes = np.maximum(support, marks)
    share = (support + 1e-3) / (support + against + 2e-3)
    evidence = support * np.log(share / chance) + against * np.log((1 - share) / (1 - chance))
    is_shown = (marks >= MIN_MARKS) | ((share > chance) & (evidence >= MIN_EVIDENCE))
    is_slang = is_shown & (votes >= USES_FOR_EACH_AGAINST * against)
    return np.where(is_slang, (votes + 1) / (votes + against + 2), 0.0)
