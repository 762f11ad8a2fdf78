"""What one run of `adapt` has learnt, and how that changes the scores of a passage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinai_spans.families.moderator.adaptation.terms import BUCKETS, Terms, word_buckets
from sinai_spans.families.moderator.calibration import log_odds, probability
from sinai_spans.text.memo import Memo

Weights = NDArray[np.float32]
MOST_LOG_ODDS = 12.0
UNRELATED = -2.0  # under this similarity, a passage has nothing in common with the site's


def clipped_log_odds(score: float) -> float:
    return min(max(log_odds(score), -MOST_LOG_ODDS), MOST_LOG_ODDS)


class Evidence(NamedTuple):
    """What an adapter reads of a passage, besides its scores."""

    terms: Terms
    stage: int  # at which it left the network
    state: Weights  # the mean of the encoder's states there


class Earlier(NamedTuple):
    """What the network, with any earlier adapters, says of a passage."""

    score: float
    is_flagged: bool
    harm: float  # its score as a threat or an identity attack, if it is flagged


class Head:
    """A logistic regression on earlier log odds, a state and the n-grams of the terms.

    Args:
        lines: A row for each stage: the weight of the log odds, the intercept, and the weights of the state.
        ngrams: A weight for each bucket.
    """

    def __init__(self, lines: Weights, ngrams: Weights) -> None:
        self.lines = lines
        self.ngrams = ngrams
        self.word_weights = Memo(self._word_weight)
        # For a few values at a time, lists and a memory view are several times as quick as NumPy's indexing.
        self._by_stage = [(float(line[0]), float(line[1]), line[2:]) for line in lines]
        self._buckets = ngrams.data

    def log_odds(self, earlier_odds: float, evidence: Evidence) -> float:
        slope, intercept, state_weights = self._by_stage[evidence.stage]
        terms = evidence.terms
        from_words = sum(map(self.word_weights.__getitem__, terms.words.values()))
        from_pairs = sum([self._buckets[key % BUCKETS] for key in terms.pairs])
        from_state = float(state_weights.dot(evidence.state))
        return slope * earlier_odds + intercept + from_state + (from_words + from_pairs) / terms.length

    def _word_weight(self, word: str) -> float:
        return sum(map(self._buckets.__getitem__, word_buckets(word)))


class Guard(NamedTuple):
    """The threshold, and the limits on changing an earlier verdict, which keep a model from forgetting."""

    threshold: float
    least_similarity: float  # a passage is newly flagged only if its log odds of being the site's reach this
    most_harm: float  # a flagged passage with more harm than this stays flagged
    least_similarity_to_clear: float  # and so does one that resembles the site's less than this

    def limit(self, score: float, similarity: float, slang: float, earlier: Earlier) -> float:
        """The regression's score of a passage, within the limits. `slang` is the score of its slang, or 0.

        A passage that keeps its verdict lands just on that side of the threshold, still in the regression's order. The
        less it resembles the site's, the further it goes from there towards its earlier score.
        """
        distance = min(max(UNRELATED - similarity, 0.0), 1.0)
        is_harmful = earlier.harm > self.most_harm
        if earlier.is_flagged:
            if score < self.threshold and (similarity < self.least_similarity_to_clear or is_harmful):
                score = self.threshold + 0.1 * score * (1 - self.threshold)
            score += distance * max(earlier.score - score, 0.0)
        elif score >= self.threshold and similarity < self.least_similarity:
            score = self.threshold * (0.9 + 0.09 * score)
            score -= distance * max(score - earlier.score, 0.0)
        if is_harmful:
            score = max(score, earlier.harm)
        return max(score, slang, self.threshold) if slang else score


@dataclass(frozen=True)
class Adapter:
    toxic: Head  # that the site's moderators would call a passage toxic
    similarity: Head  # that a passage is the site's, and not an ordinary sentence from elsewhere
    labels: Mapping[str, Head]  # that a toxic passage has the label
    guard: Guard
    # These two include what still holds of any earlier adapter's.
    slang: Mapping[int, float]  # by a term's key, the least score of a passage that holds it
    corrections: Mapping[int, bool]  # by a passage's key, whether the moderators found it toxic

    def score(self, earlier: Earlier, evidence: Evidence) -> float:
        """The probability that the site's moderators would call the passage toxic."""
        score = probability(self.toxic.log_odds(clipped_log_odds(earlier.score), evidence))
        slang = slang_score(self.slang, evidence.terms)
        if score < self.guard.threshold and not earlier.is_flagged and not slang:
            return score
        return self.guard.limit(score, self.similarity.log_odds(0.0, evidence), slang, earlier)

    def label_scores(
        self, score: float, labels: Sequence[str], earlier: Sequence[float], evidence: Evidence
    ) -> list[float]:
        """The score of each of `labels`, in a passage of this `score`. A learnt label's score can only rise."""
        scores = list(earlier)
        for label, head in self.labels.items():
            index = labels.index(label)
            if scores[index] < score:
                share = probability(head.log_odds(clipped_log_odds(scores[index]), evidence))
                scores[index] = max(scores[index], score * share)
        return scores


def slang_score(slang: Mapping[int, float], terms: Terms) -> float:
    """The highest score of any slang among the terms, or 0."""
    found = slang.keys() & terms.keys if slang else ()
    return max(map(slang.__getitem__, found)) if found else 0.0
