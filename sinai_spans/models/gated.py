"""A rater model behind a post-level gate, whatever runs its network."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from sinai_spans.cores import on_cores
from sinai_spans.decoding.gate import Gate, log_odds, probability
from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.files import read_json, write_json
from sinai_spans.models.panel_model import PanelModel
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.text.disguises import Disguises
from sinai_spans.text.subwords import Subwords, Window
from sinai_spans.text.words import SPLITTERS, Word

GATE_FILE = "gate.json"
MODERATION_PANELS = 200


@dataclass(frozen=True, slots=True)
class Reading:
    """Of one window. One that left at an early exit has no `scores` for its words."""

    odds: float
    labels: Floats  # logits, given that it is toxic
    scores: Floats | None


class Gated(PanelModel):
    gate_settings: ModeratorSettings
    subwords: Subwords
    gate: Gate

    @abstractmethod
    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        """Each post-level head's logits, the post's and then its labels'. With the last come the sub-words' scores."""

    @property
    def panel_settings(self) -> ModeratorSettings:
        return self.gate_settings

    def read_gate(self, folder: Path) -> None:
        self.gate = Gate.model_validate(read_json(folder / GATE_FILE))

    def write_gate(self, folder: Path) -> None:
        write_json(folder / GATE_FILE, self.gate.model_dump())

    def split(self, text: str) -> tuple[list[Word], list[Window]]:
        words = self._disguises.undo(text, SPLITTERS[self.gate_settings.splitter](text))
        return words, self.subwords.windows([word.text for word in words])

    def length_penalty(self, windows: int) -> float:
        """A post scores as its worst window, less this: more windows alone are more chances of a high score."""
        return self.gate_settings.length_penalty * math.log(windows)

    def raters(self, words: Sequence[Word]) -> Raters:
        return self._raters(list(map(self._read, self.subwords.windows([word.text for word in words]))))

    def moderate(self, text: str, threshold: float | None) -> Tagging:
        words, windows = self.split(text)
        if not words:
            return self._judged(Tagging(text, [], [], []), [])
        threshold = self.gate.threshold if threshold is None else threshold
        penalty = self.length_penalty(len(windows))
        readings = [self._read(window, log_odds(threshold) + penalty) for window in windows]
        flagged = {index for index, found in enumerate(readings) if probability(found.odds - penalty) >= threshold}
        # What raised a window's score may lie where it overlaps the next, which answers for those words.
        near = {index + step for index in flagged for step in (-1, 0, 1)}
        parts = []
        for is_near, run in groupby(range(len(windows)), near.__contains__):
            if is_near:
                shown = [(windows[index], readings[index]) for index in run]
                raters = self._raters([self._read(w) if found.scores is None else found for w, found in shown])
                first = shown[0][0].first_word
                parts.append(self._some_spans(text, words[first : first + len(raters.labels)], raters))
        return self._judged(_joined(text, parts), readings)

    def _tag(self, text: str) -> Tagging:
        words, windows = self.split(text)
        readings = list(map(self._read, windows))
        tagging = self.decode(self.decoder, text, words, self._raters(readings)) if words else Tagging(text, [], [], [])
        return self._judged(tagging, readings)

    @cached_property
    def _disguises(self) -> Disguises:
        return Disguises(self.gate.disguised_words)

    def _read(self, window: Window, bar: float = -math.inf) -> Reading:
        """Stop at the first exit where the log odds are safely under `bar`."""
        for scale, (post, scores) in zip(self.gate.scales, self.stages(window), strict=True):
            odds = scale.slope * float(post[0]) + scale.intercept
            if scale is self.gate.scales[-1]:
                return Reading(odds, post[1:], scores[window.positions])
            if odds < bar - scale.margin:
                break
        return Reading(odds, post[1:], None)

    def _raters(self, readings: Sequence[Reading]) -> Raters:
        scores = np.concatenate([found.scores for found in readings if found.scores is not None], dtype=np.float64)
        return Raters.from_scores(scores, self.gate_settings.styles, self.gate_settings.moods, clean_posts=False)

    def _some_spans(self, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        """What one moderator would mark, unless a larger panel is asked for and agrees on something."""
        decoder = Decoder(self.panel_size or 1, MODERATION_PANELS, self.gate_settings.temperature, empty_margin=-1)
        tagging = self.decode(decoder, text, words, raters)
        return tagging if any(tagging.tags) else self.decode(replace(decoder, panel_size=1), text, words, raters)

    def _judged(self, tagging: Tagging, readings: Sequence[Reading]) -> Tagging:
        labels = self.gate_settings.labels
        if not readings:
            return replace(tagging, score=0.0, label_scores=dict.fromkeys(labels, 0.0))
        worst = max(readings, key=lambda found: found.odds)
        score = probability(worst.odds - self.length_penalty(len(readings)))
        shares = map(probability, worst.labels.tolist())
        label_scores = {label: score * share for label, share in zip(labels, shares, strict=True)}
        return replace(tagging, score=score, label_scores=label_scores)


@dataclass(frozen=True)
class Moderating:
    """A gated model in `moderation` mode. Its taggings hold only the words in and beside flagged windows."""

    model: Gated
    threshold: float | None

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        return on_cores(partial(self.model.moderate, threshold=self.threshold), texts, self.model.threads)


def _joined(text: str, parts: Sequence[Tagging]) -> Tagging:
    return Tagging(
        text,
        [word for part in parts for word in part.words],
        [chance for part in parts for chance in part.probabilities],
        [tag for part in parts for tag in part.tags],
        {
            label: [chance for part in parts for chance in part.labels[label]]
            for label in (parts[0].labels if parts else ())
        },
    )
