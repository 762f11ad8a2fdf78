"""Finding a site's slang: the words and pairs of words that are enough, by themselves, to make a post toxic there."""

from collections import defaultdict
from collections.abc import Mapping
from string import punctuation

import numpy as np

from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.fragments import Terms, pair_keys
from sinai_spans.families.moderator.adaptation.model import AdaptedModerator
from sinai_spans.families.moderator.adaptation.regression import Array
from sinai_spans.text.annotations import annotation_to_word_ranges

MIN_SCORE = 0.75  # the share of a term's uses that count for it, after one more is counted against
MIN_EVIDENCE = 6.0  # the log of the likelihood ratio against chance; thousands of terms are tried
MARKED_EVIDENCE, MARKED_WEIGHT = 3.0, 1.5  # of a span that is just this term, so that two of them are enough
HARMLESS_WEIGHT = 3.0  # of a use in a clean anchor, so that an everyday word never flags a post by itself


class SlangFinder:
    """A use counts for a term in a toxic post that the model missed, or where a span marks just that term.

    It counts against the term in a clean post, and outside the spans of a post that has some.
    """

    def __init__(self, examples: Examples, model: AdaptedModerator, harmless_uses: Mapping[int, int]) -> None:
        self._examples, self._subwords = examples, model.scorer.subwords
        self._earlier = model.adapters[-1].slang if model.adapters else {}
        self._harmless = HARMLESS_WEIGHT * np.array([harmless_uses.get(int(key), 0) for key in examples.keys])
        self._has_spans = examples.own & [bool(post.raters) for post in examples.posts]
        self._marked, self._inside = np.zeros((2, len(examples.features.terms.columns)), bool)  # of each use
        for row in np.flatnonzero(self._has_spans).tolist():
            self._read_spans(row, model)

    def find(self, rows: Array) -> dict[int, float]:
        """By key, the score of each term that `rows` show to be slang, and of earlier slang that they do not refute."""
        examples, terms = self._examples, self._examples.features.terms
        missed, clean = rows & examples.toxic & ~examples.flagged, rows & ~examples.toxic
        by_chance = (missed.sum() + 1) / (missed.sum() + clean.sum() + 2)

        def uses(posts: Array) -> Array:
            return np.repeat(posts, np.diff(terms.starts))

        def count(chosen: Array) -> Array:
            return np.bincount(terms.columns[chosen], minlength=terms.width)

        marked, outside = self._marked & uses(rows), uses(rows & self._has_spans) & ~self._inside
        supporting = uses(missed) & ~outside & ~marked
        marks, against = count(marked), count(uses(clean) | outside) + self._harmless
        scores = _scores(count(supporting), marks, against, by_chance)

        posts_of = defaultdict[int, set[int]](set)
        chosen = np.flatnonzero(supporting & (scores > 0)[terms.columns])
        for term, row in zip(terms.columns[chosen], np.searchsorted(terms.starts, chosen, "right") - 1, strict=True):
            posts_of[term].add(row)
        found, explained = {}, set[int]()
        for term in sorted(np.flatnonzero(scores).tolist(), key=lambda term: (self._rank(term), -scores[term])):
            word = examples.words.get(int(examples.keys[term]), "a pair")
            unexplained = np.array(len(posts_of[term] - explained))
            if word.strip(punctuation) and _scores(unexplained, marks[term], against[term], by_chance):
                found[int(examples.keys[term])] = float(scores[term])
                explained |= posts_of[term]
        found |= self._phrases(found, scores)

        is_refuted = count(uses(clean)) > count(uses(rows & examples.toxic)) + 1
        refuted = set(examples.keys[is_refuted].tolist()) if self._earlier else set()
        return {key: score for key, score in self._earlier.items() if key not in refuted} | found

    def scores(self, slang: Mapping[int, float]) -> Array:
        """For each post, the highest score of its slang."""
        keys, terms = self._examples.keys, self._examples.features.terms
        by_term, present = np.zeros(len(keys)), np.flatnonzero(np.isin(keys, list(slang)))
        by_term[present] = [slang[key] for key in keys[present].tolist()]
        return np.maximum.reduceat(by_term[terms.columns], terms.starts[:-1])

    def _phrases(self, found: Mapping[int, float], scores: Array) -> dict[int, float]:
        """One word of a phrase explains all of its posts. Where the other is as telling, both belong in the span."""
        words, candidates = self._examples.words, np.flatnonzero(scores)
        telling = dict(zip(self._examples.keys[candidates].tolist(), scores[candidates].tolist(), strict=True))
        others = [key for key in telling if key in words and words[key].strip(punctuation)]
        pairs = (pair_keys([other, key, other]) for key in found if key in words for other in others)
        return {key: telling[key] for keys in pairs for key in keys if key in telling}

    def _rank(self, term: int) -> int:
        """Where several terms would explain a post, the blame goes first to a word that the encoder does not know.

        Then come other words, pairs, and last a single letter or ideograph, which is seldom slang by itself.
        """
        word = self._examples.words.get(int(self._examples.keys[term]))
        if word is None:
            return 2
        return 3 if len(word) == 1 and word.isalpha() else int(len(self._subwords.pieces([word])[0]) == 1)

    def _read_spans(self, row: int, model: AdaptedModerator) -> None:
        post, terms = self._examples.posts[row], self._examples.features.terms
        words, marked, inside = model.analyzer.words(post), list[int](), list[int]()
        for annotation in post.raters:
            for first, stop in annotation_to_word_ranges(annotation, words):
                keys = Terms([word.text for word in words[first:stop]]).keys
                inside += keys
                marked += keys[-1:] if stop - first <= 2 else []
        uses, own_keys = slice(terms.starts[row], terms.starts[row + 1]), self._examples.keys[terms.row(row)]
        self._marked[uses], self._inside[uses] = np.isin(own_keys, marked), np.isin(own_keys, inside)


def _scores(support: Array, marks: Array, against: Array, by_chance: float) -> Array:
    """Each term's score, or 0 if it is too low or may be chance."""
    votes = support + MARKED_WEIGHT * marks
    scores, share = votes / (votes + against + 1), (votes + 1e-3) / (votes + against + 2e-3)
    evidence = support * np.log(share / by_chance) + against * np.log((1 - share) / (1 - by_chance))
    is_slang = (scores >= MIN_SCORE) & (share > by_chance) & (evidence + MARKED_EVIDENCE * marks >= MIN_EVIDENCE - 0.01)
    return np.where(is_slang, scores, 0.0)
