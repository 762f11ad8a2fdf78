"""What one adaptation has learnt, how it changes a verdict, and the file that holds it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from sinai_spans.families.moderator.adaptation.fragments import BUCKETS, Terms, word_buckets
from sinai_spans.families.moderator.calibration import log_odds, probability
from sinai_spans.text.subwords import MAX_REMEMBERED_WORDS

Weights = NDArray[np.float32]
HARMS = ("threat", "identity_attack")
EXIT_MARGIN = 0.3  # of log odds, for the error of an exit's estimates
FOREIGN_LIKENESS = -2.0
MOST_LOG_ODDS = 12.0


def adapter_file(index: int) -> str:
    return f"adaptation-{index}.safetensors"


def as_input(score: float) -> float:
    return min(max(log_odds(score), -MOST_LOG_ODDS), MOST_LOG_ODDS)


class Verdict(NamedTuple):
    """What the network says of a post, or what an adapter makes of that."""

    score: float
    flagged: bool  # at the threshold of whichever gave the score
    label_scores: Mapping[str, float]
    is_settled: bool = True  # False if an early exit's estimate is too near a flag to stand

    @property
    def harm(self) -> float:
        """A flagged post's score as a threat or an identity attack."""
        return max(self.label_scores.get(label, 0.0) for label in HARMS) if self.flagged else 0.0


class Line(NamedTuple):
    """The weights on the log odds before adaptation, and on the mean of the encoder's states."""

    slope: float
    intercept: float
    states: Weights

    def of_many(self, odds: NDArray[Any], states: Weights) -> NDArray[Any]:
        totals: NDArray[Any] = self.slope * odds + self.intercept + states @ self.states
        return totals


class Head:
    """A logistic regression. Its last line reads the top of the encoder, and each other estimates that at an exit."""

    def __init__(self, lines: Sequence[Line], ngrams: Weights) -> None:
        self.lines, self.ngrams = lines, ngrams  # which has a weight for each bucket
        self._weight_at = ngrams.data.__getitem__  # for a few buckets, several times as quick as NumPy
        self.word_weight = lru_cache(MAX_REMEMBERED_WORDS)(partial(_word_weight, self._weight_at))

    def scaled(self, factor: float, shift: float) -> "Head":
        lines = [Line(factor * one.slope, factor * one.intercept + shift, factor * one.states) for one in self.lines]
        return Head(lines, factor * self.ngrams)

    def log_odds(self, stage: int, odds: float, state: Weights, terms: Terms) -> float:
        slope, intercept, weights = self.lines[stage]
        from_terms = sum(map(self.word_weight, terms.words)) + sum(map(self._weight_at, terms.pair_buckets))
        return slope * odds + intercept + float(state @ weights) + from_terms / terms.dilution


def _word_weight(weight_at: Callable[[int], float], word: str) -> float:
    return sum(map(weight_at, word_buckets(word)))


class Bars(NamedTuple):
    """The threshold, and the limits on overruling the earlier verdict, which keep a model from forgetting."""

    threshold: float
    likeness: float  # a post is newly flagged only if its log odds of being the site's reach this
    harm: float  # a flagged post whose harm passes this stays flagged

    def score(self, chance: float, likeness: float, slang: float, was: float, was_flagged: bool, harm: float) -> float:
        """A post that keeps its earlier verdict lands just on that side of the threshold, in the order of `chance`.

        One that is nothing like the site's goes on from there, back to what its score `was`.
        """
        foreign = min(max(FOREIGN_LIKENESS - likeness, 0.0), 1.0)
        if was_flagged:
            if chance < self.threshold and (likeness < 0 or harm > self.harm):
                chance = self.threshold + 0.1 * chance
            chance += foreign * max(was - chance, 0.0)
        elif chance >= self.threshold and likeness < self.likeness:
            chance = self.threshold * (0.9 + 0.09 * chance)
            chance -= foreign * max(chance - was, 0.0)
        return max(chance, slang, harm if harm > self.harm else 0.0)


@dataclass(frozen=True)
class Adapter:
    toxic: Head  # that the site's moderators would call a post toxic
    likeness: Head  # that a post is one of the site's, and not an ordinary sentence from elsewhere
    labels: Mapping[str, Head]  # that a toxic post has the label
    slang: Mapping[int, float]  # by a term's key, the least score of a post that holds it
    bars: Bars

    def judge(self, earlier: Verdict, stage: int, state: Weights, terms: Terms) -> Verdict:
        """`stage` is that of an early exit, or -1 for the top of the encoder."""
        odds = self.toxic.log_odds(stage, as_input(earlier.score), state, terms)
        slang = max(filter(None, map(self.slang.get, terms.keys)), default=0.0)
        is_clean = odds < log_odds(self.bars.threshold) - EXIT_MARGIN and not earlier.flagged
        likeness = 0.0 if is_clean else self.likeness.log_odds(stage, 0.0, state, terms)
        is_settled = earlier.is_settled and not slang and (is_clean or likeness < self.bars.likeness - EXIT_MARGIN)
        score = self.bars.score(probability(odds), likeness, slang, earlier.score, earlier.flagged, earlier.harm)
        label_scores = dict(earlier.label_scores)
        for label, head in self.labels.items() if stage == -1 else ():
            share = probability(head.log_odds(stage, as_input(label_scores[label]), state, terms))
            label_scores[label] = max(label_scores[label], score * share)
        return Verdict(score, score >= self.bars.threshold, label_scores, is_settled)

    def write(self, path: Path) -> None:
        """Most buckets are empty, so only the others are stored."""
        arrays: dict[str, NDArray[Any]] = {
            "slang.keys": np.array(list(self.slang), np.uint32),
            "slang.scores": np.array(list(self.slang.values()), np.float64),
            "bars": np.array(self.bars),
        }
        for index, head in enumerate([self.toxic, self.likeness, *self.labels.values()]):
            lines = np.array([[line.slope, line.intercept, *line.states] for line in head.lines], np.float32)
            buckets = np.flatnonzero(head.ngrams).astype(np.uint32)
            arrays |= dict(zip(_names(index), (lines, buckets, head.ngrams[buckets]), strict=True))
        save_file(arrays, path)

    @classmethod
    def read(cls, path: Path, labels: Sequence[str]) -> Self:
        """`labels` name the heads after the first two."""
        arrays, heads = load_file(path), []
        for index in range(2 + len(labels)):
            lines, buckets, weights = (arrays[name] for name in _names(index))
            ngrams = np.zeros(BUCKETS, np.float32)
            ngrams[buckets] = weights
            heads.append(Head([Line(float(line[0]), float(line[1]), line[2:]) for line in lines], ngrams))
        slang = dict(zip(arrays["slang.keys"].tolist(), arrays["slang.scores"].tolist(), strict=True))
        return cls(heads[0], heads[1], dict(zip(labels, heads[2:], strict=True)), slang, Bars(*arrays["bars"].tolist()))


def _names(head: int) -> list[str]:
    return [f"head{head}.{part}" for part in ("lines", "buckets", "ngrams")]
