"""A rater model behind a post-level gate, whatever runs its network."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.moderation.calibration import Calibration, log_odds, probability
from sinai_spans.moderation.passages import passage_key, penalties, runs_to_decode
from sinai_spans.runtime.threads import on_cores
from sinai_spans.text.disguises import Disguises
from sinai_spans.text.splitters import SPLITTERS, Word, word_texts
from sinai_spans.text.subwords import Subwords, Window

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
    gate: Calibration

    @abstractmethod
    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        """Each post-level head's logits, the post's and then its labels'. With the last come the sub-words' scores."""

    @property
    def panel_settings(self) -> ModeratorSettings:
        return self.gate_settings

    def read_gate(self, folder: Path) -> None:
        self.gate = Calibration.model_validate(read_json(folder / GATE_FILE))

    def write_gate(self, folder: Path) -> None:
        write_json(folder / GATE_FILE, self.gate.model_dump())

    def words(self, text: str) -> list[Word]:
        return Disguises.undo(SPLITTERS[self.gate_settings.splitter](text), self._disguises.find(text))

    def plain_words(self, text: str) -> list[str]:
        """`words` without their offsets, which only a flagged post needs."""
        if self._disguises.find(text):
            return [word.text for word in self.words(text)]
        return word_texts(self.gate_settings.splitter, text)

    def passages(self, words: Sequence[str]) -> list[Window]:
        """What the gate reads: the whole post or, where that passes one window, each sentence."""
        windows = self.subwords.windows(words)
        return windows if len(windows) < 2 else self.subwords.sentences(words)

    def raters(self, words: Sequence[Word]) -> Raters:
        return self._raters(list(map(self._read, self.subwords.windows([word.text for word in words]))))

    def moderate(self, text: str, threshold: float | None) -> Tagging:
        plain = self.plain_words(text)
        if not (passages := self.passages(plain)):
            return self._judged(Tagging(text, [], [], []), [])
        threshold = self.gate.threshold if threshold is None else threshold
        # To the exits' small heads, one insult is lost among a hundred bland words.
        is_unsafe = len(passages) == 1 and not self._rude_words.isdisjoint(map(str.lower, plain))
        readings = self._gate(passages, -math.inf if is_unsafe else log_odds(threshold))
        flagged = {index for index, found in enumerate(readings) if probability(found.odds) >= threshold}
        if not flagged:
            return self._judged(Tagging(text, [], [], []), readings)
        words, parts, decoded = self.words(text), [], dict[object, Tagging]()
        for run in runs_to_decode(passages, self.subwords.layout, flagged):
            shown = words[passages[run[0]].first_word : passages[run[-1]].first_word + len(passages[run[-1]].positions)]
            key = text[shown[0].start : shown[-1].end], len(shown), *(passage_key(passages[at]) for at in run)
            if key not in decoded:
                full = [self._read(passages[at]) if readings[at].scores is None else readings[at] for at in run]
                decoded[key] = self._some_spans(text, shown, self._raters(full))
            parts.append(replace(decoded[key], words=shown))
        return self._judged(_joined(text, parts), readings)

    def _gate(self, passages: Sequence[Window], bar: float) -> list[Reading]:
        """Spam repeats its sentences, so each is read once, and decoded once."""
        keys = list(map(passage_key, passages))
        read = {key: self._read(passage, bar) for key, passage in dict(zip(keys, passages, strict=True)).items()}
        less = penalties(passages, self.subwords.layout, self.gate_settings.length_penalty)
        pairs = zip(map(read.__getitem__, keys), less, strict=True)
        return [Reading(found.odds - penalty, found.labels, found.scores) for found, penalty in pairs]

    def _tag(self, text: str) -> Tagging:
        words = self.words(text)
        plain = [word.text for word in words]
        readings = list(map(self._read, self.subwords.windows(plain)))
        tagging = self.decode(self.decoder, text, words, self._raters(readings)) if words else Tagging(text, [], [], [])
        return self._judged(tagging, readings if len(readings) < 2 else self._gate(self.passages(plain), -math.inf))

    @cached_property
    def _disguises(self) -> Disguises:
        return Disguises(self.gate.disguised_words)

    @cached_property
    def _rude_words(self) -> frozenset[str]:
        return frozenset(self.gate.rude_words)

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
        score = probability(worst.odds)
        shares = map(probability, worst.labels.tolist())
        label_scores = {label: score * share for label, share in zip(labels, shares, strict=True)}
        return replace(tagging, score=score, label_scores=label_scores)


@dataclass(frozen=True)
class Moderating:
    """A gated model in `moderation` mode. Its taggings hold only the words of flagged passages."""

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
