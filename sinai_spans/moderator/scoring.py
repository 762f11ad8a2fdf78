"""Step 2, score: the passages of a batch through the network, each leaving at the first exit that clears it.

A logistic regression on the character n-grams of a passage's words adds its logit to the network's. It knows the
spellings and inflections that a small encoder's sub-words blur, and costs one look-up for a known word.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Protocol, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.families.raters.model import RaterScorer
from sinai_spans.models.base import Array, Ids, StageOutput, score_by_length
from sinai_spans.models.choice import EarlyExit
from sinai_spans.moderator.passages import Passage
from sinai_spans.moderator.settings import Calibration, ModeratorSettings
from sinai_spans.runtime.threads import stop_if_unwanted
from sinai_spans.text.subwords import Subwords, Window
from sinai_spans.text.words import Memo

TOPIC_EXIT_LOGIT = -3.0  # a harmless sentence that may be about a topic, such as self-harm, takes no exit
Input = tuple[Ids, float]  # a window's sub-words, and what its n-grams add to the network's logit

NGRAMS_FILE = "ngrams.safetensors"
BUCKETS = 2**20
LENGTHS = (2, 3, 4, 5)
# Undamped, a few rude words alone would get a logit so high that harmless words after them took away most of the score.
NGRAM_DAMPING = 100
LONGEST_WORD = 40  # characters that are read


def ngram_buckets(word: str) -> list[int]:
    """The hash of each n-gram of the word, which has a space at either edge."""
    padded = f" {word[:LONGEST_WORD]} ".encode("utf-32-le", "replace")
    return [crc32(padded[ngram]) % BUCKETS for ngram in ngram_slices(len(padded))]


@cache
def ngram_slices(size: int) -> list[slice]:
    """Where each n-gram lies in a word of `size` bytes of UTF-32. Stored models and adaptations depend on these."""
    return [slice(start, start + 4 * length) for length in LENGTHS for start in range(0, size - 4 * length + 1, 4)]


class NgramRegression:
    """A text's logit is the sum of its distinct words' n-gram weights, over the root of the number of those n-grams.

    Args:
        weights: One for each bucket, in steps of `scale`.
        scale: What one step adds to the logit.
    """

    def __init__(self, weights: NDArray[np.int8], scale: float) -> None:
        self._weights = weights
        self._scale = scale
        self._by_word = Memo(self._sum_and_count)

    @classmethod
    def rounded(cls, weights: NDArray[np.float64]) -> Self:
        """The regression with these weights, rounded to a byte each."""
        scale = float(np.abs(weights).max()) / 127 or 1.0
        return cls(np.round(weights / scale).astype(np.int8), scale)

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = load_file(folder / NGRAMS_FILE)
        return cls(stored["weights"], stored["scale"].item())

    def write(self, folder: Path) -> None:
        save_file({"weights": self._weights, "scale": np.array([self._scale])}, folder / NGRAMS_FILE)

    def logit(self, words: Iterable[str], damping: int = 0) -> float:
        """`damping` is a number of n-grams of no weight that are counted with the words' own."""
        total = sum(map(self._by_word.__getitem__, set(words)))
        return self._scale * total.real / math.sqrt(total.imag + damping) if total else 0.0

    def _sum_and_count(self, word: str) -> complex:
        """One complex number holds both, so that one `sum` adds them up. They are whole, so its order is no matter."""
        buckets = ngram_buckets(word)
        return complex(sum(map(self._weights.data.__getitem__, buckets)), len(buckets))


class StagedScorer(RaterScorer, Protocol):
    """A rater model's scorer that has a sentence-level head after each of its stages."""

    @property
    def subwords(self) -> Subwords: ...

    def run_stage(self, stage: int, inputs: Array) -> StageOutput:
        """Run one stage on windows of equal length. The first takes their ids, and each other the last one's output."""


class WindowScore(NamedTuple):
    """What the head at which a window left says of it."""

    score: float  # the calibrated probability that it is toxic
    label_scores: list[float]
    stage: int
    subword_scores: Array | None  # (sub-words, columns), or None if it left at an early exit
    state: Array | None  # the mean of the encoder's states at that stage, if an adaptation reads it


class PassageScore(NamedTuple):
    """A passage scores as its worst window. `label_scores` are in the order of the model's `scored_labels`."""

    score: float
    label_scores: list[float]
    windows: list[WindowScore]  # as the network scored them, which an adaptation leaves alone

    @property
    def worst_window(self) -> WindowScore:
        return self.windows[0] if len(self.windows) == 1 else max(self.windows, key=lambda window: window.score)


@dataclass(frozen=True)
class PassageScorer:
    scorer: StagedScorer
    settings: ModeratorSettings
    calibration: Calibration
    ngrams: NgramRegression | None = None
    early_exit: EarlyExit = "safe"
    keeps_states: bool = False

    def score(self, posts: Sequence[Sequence[Passage]]) -> list[list[PassageScore]]:
        """A score for each passage of each post. It does not depend on the other passages."""
        inputs = [list(map(self.inputs, passages)) for passages in posts]
        windows = (window for passages in inputs for passage in passages for window in passage)
        scores = self._score_windows(windows, self.calibration.exit_thresholds.get(self.early_exit, []))
        return [[_worst_of([scores[window] for window in passage]) for passage in passages] for passages in inputs]

    def inputs(self, passage: Passage) -> list[Input]:
        """What is scored of each of the passage's windows."""
        if self.ngrams is None:
            return [(window.ids, 0.0) for window in passage.windows]
        return [
            (window.ids, self.settings.ngram_weight * self.ngrams.logit(passage.words[window.words], NGRAM_DAMPING))
            for window in passage.windows
        ]

    def word_scores(self, passages: Sequence[Passage], scores: Sequence[PassageScore]) -> list[Floats]:
        """An array of (words, columns) for each passage. A window that left early is run to the end for these."""
        known = {
            window.ids: scored
            for passage, score in zip(passages, scores, strict=True)
            for window, scored in zip(passage.windows, score.windows, strict=True)
            if scored.subword_scores is not None
        }
        missing = [(window.ids, 0.0) for passage in passages for window in passage.windows if window.ids not in known]
        known |= {ids: scored for (ids, _), scored in self._score_windows(missing, exit_thresholds=[]).items()}
        return [
            np.concatenate([_word_rows(window, known[window.ids]) for window in passage.windows], dtype=np.float64)
            for passage in passages
        ]

    def _score_windows(self, windows: Iterable[Input], exit_thresholds: Sequence[float]) -> dict[Input, WindowScore]:
        score_group = partial(self._score_group, exit_thresholds=exit_thresholds)
        return score_by_length(score_group, windows, self.scorer.threads)

    def _score_group(self, group: Sequence[Input], exit_thresholds: Sequence[float]) -> dict[Input, WindowScore]:
        scores: dict[Input, WindowScore] = {}
        inputs = np.array([ids for ids, _ in group], np.int64)
        from_ngrams = np.array([logit for _, logit in group])
        for stage, scale in enumerate(self.calibration.scales):
            stop_if_unwanted()
            output = self.scorer.run_stage(stage, inputs)
            odds = scale.slope * (output.logits[:, 0] + from_ngrams) + scale.intercept
            leaving = self._leaving(stage, odds, output.logits, exit_thresholds)
            if leaving.any():
                rows = np.flatnonzero(leaving).tolist()
                found = self._window_scores(stage, output, odds, rows)
                scores.update(zip([group[row] for row in rows], found, strict=True))
            group = [window for window, leaves in zip(group, leaving.tolist(), strict=True) if not leaves]
            if not group:
                break
            inputs = output.values[~leaving]
            from_ngrams = from_ngrams[~leaving]
        return scores

    def _leaving(self, stage: int, odds: Floats, logits: Array, exit_thresholds: Sequence[float]) -> Array:
        """Whether each window leaves at this stage."""
        if stage == len(self.settings.exits):
            return np.ones(len(odds), bool)
        if not exit_thresholds:
            return np.zeros(len(odds), bool)
        topic_columns = [1 + self.settings.kinds.index(kind) for kind in self.settings.topic_kinds]
        has_no_topic = (logits[:, topic_columns] < TOPIC_EXIT_LOGIT).all(axis=1)
        leaving: Array = (odds < exit_thresholds[stage]) & has_no_topic
        return leaving

    def _window_scores(self, stage: int, output: StageOutput, odds: Floats, rows: list[int]) -> list[WindowScore]:
        is_last = stage == len(self.settings.exits)
        scores = sigmoid(odds[rows]).tolist()
        label_scores = sigmoid(output.logits[rows, 1:].astype(np.float64)).tolist()
        states = output.states[rows].mean(axis=1) if self.keeps_states else [None] * len(rows)
        return [
            WindowScore(score, labels, stage, output.values[row] if is_last else None, state)
            for row, score, labels, state in zip(rows, scores, label_scores, states, strict=True)
        ]


def _worst_of(windows: list[WindowScore]) -> PassageScore:
    if len(windows) == 1:
        return PassageScore(windows[0].score, windows[0].label_scores, windows)
    by_label = zip(*(window.label_scores for window in windows), strict=True)
    return PassageScore(max(window.score for window in windows), list(map(max, by_label)), windows)


def _word_rows(window: Window, scored: WindowScore) -> Array:
    assert scored.subword_scores is not None
    return scored.subword_scores[window.positions]
