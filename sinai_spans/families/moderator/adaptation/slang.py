"""Finding a site's slang: the words and pairs of words that are enough, by themselves, to make a post toxic there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.regression import Array
from sinai_spans.families.moderator.adaptation.site import is_word
from sinai_spans.families.moderator.adaptation.terms import Terms
from sinai_spans.families.moderator.passages import PassageSplitter
from sinai_spans.text.annotations import annotation_to_word_ranges

USES_FOR_EACH_AGAINST = 10  # that slang must have
HARMLESS_WEIGHT = 3  # of a use in a clean anchor
MIN_MARKS = 2
MIN_EVIDENCE = 7.0  # the log of the likelihood ratio against chance, since thousands of terms are tried
NO_TERMS = np.zeros(0, int)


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
