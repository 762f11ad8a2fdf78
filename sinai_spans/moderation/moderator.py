"""The moderator: it splits a post into passages, scores them, selects the toxic ones and decodes their spans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np

from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging, join_taggings
from sinai_spans.models.choice import EarlyExit, ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.models.loading import open_scorer
from sinai_spans.models.rater_model import RaterScorer, panel_decoder
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.moderation.calibration import Calibration, probability
from sinai_spans.moderation.marking import split_at_links, with_every_abusive_word
from sinai_spans.moderation.passages import passage_key, penalties, runs_to_decode, split_passages
from sinai_spans.policy import Policy
from sinai_spans.runtime.cancellation import stop_if_unwanted
from sinai_spans.runtime.threads import on_cores
from sinai_spans.spans import DEFAULT_LABEL, Post
from sinai_spans.text.emoji import blank_emoji
from sinai_spans.text.splitters import Word
from sinai_spans.text.subwords import Subwords, Window

MODERATION_PANELS = 200
TOPIC_EXIT_LOGIT = -3.0  # a clean post that may be about a topic, such as self-harm, takes no exit


class StagedScorer(RaterScorer, Protocol):
    """A rater model's scorer that also has a post-level head after each of its stages."""

    @property
    def subwords(self) -> Subwords: ...

    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        """Each head's logits, the post's and then its labels'. With the last come the sub-words' scores."""


@dataclass(frozen=True, slots=True)
class WindowOutput:
    log_odds: float  # that the window is toxic
    label_logits: Floats
    stage: int
    word_scores: Floats | None  # None if it left at an early exit


class Moderator:
    def __init__(
        self,
        settings: ModeratorSettings,
        scorer: StagedScorer,
        calibration: Calibration,
        panel_size: int | None = None,
        early_exit: EarlyExit = "safe",
    ) -> None:
        self.settings, self.scorer, self.calibration = settings, scorer, calibration
        self.labels, self.threshold = settings.labels or (DEFAULT_LABEL,), calibration.threshold
        self.analyzer = settings.analyzer(calibration.disguised_words)
        self.decoder = panel_decoder(settings, scorer.most_raters, panel_size)
        # In moderation a flagged post always gets a span: by default, what one moderator would mark.
        self._flagged_decoder = Decoder(panel_size or 1, MODERATION_PANELS, settings.temperature, -1, settings.labels)
        self._exit_bars = calibration.exit_bars(early_exit)
        self._short = settings.short_subwords if early_exit == "safe" else 0
        self._topics = [1 + settings.kinds.index(kind) for kind in settings.topic_kinds]
        self._no_exit_words = frozenset(calibration.no_exit_words)

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        scorer, calibration = open_scorer(choice, config), Calibration.read(choice.path)
        return cls(config.settings, scorer, calibration, choice.panel_size, choice.early_exit)

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        moderate = self._moderate_also_without_emoji if self.settings.also_without_emoji else self._moderate
        tag_post = partial(moderate if policy.mode == "moderation" else self._benchmark, policy=policy)
        return on_cores(tag_post, posts, self.scorer.threads, size=lambda post: len(post.text))

    def raters(self, words: Sequence[Word]) -> Raters:
        return self._raters(list(map(self._run, self.scorer.subwords.windows([word.text for word in words]))))

    def _moderate(self, post: Post, policy: Policy) -> Tagging:
        """The tagging holds only the words of flagged passages."""
        words = self.analyzer.word_texts(post)
        passages = self._passages(words)
        outputs = self._score(passages, self._exit_bars if self._may_exit(words, passages) else ())
        threshold = policy.threshold_or(self.threshold)
        flagged = {index for index, output in enumerate(outputs) if probability(output.log_odds) >= threshold}
        tagging = self._decode(post, passages, outputs, flagged) if flagged else Tagging(post.text)
        return self._with_scores(tagging, outputs)

    def _moderate_also_without_emoji(self, post: Post, policy: Policy) -> Tagging:
        """An emoji can be abuse, but a heart must not excuse an insult. The higher of the two readings counts."""
        tagging = self._moderate(post, policy)
        if post.tokens is not None or (bare := blank_emoji(post.text)) == post.text:
            return tagging
        other = replace(self._moderate(Post(bare), policy), text=post.text)
        scores = {label: max(score, other.label_scores[label]) for label, score in tagging.label_scores.items()}
        return replace(max(tagging, other, key=lambda one: one.score or 0.0), label_scores=scores)

    def _passages(self, words: Sequence[str]) -> list[Window]:
        """One plain insult is diluted even within a window, so a longer post that has one is split into sentences."""
        if 0 < self.settings.diluting_words < len(words) and self._has_plain_abuse(words):
            return self.scorer.subwords.sentences(words)
        return split_passages(words, self.scorer.subwords)

    def _has_plain_abuse(self, words: Sequence[str]) -> bool:
        return not self._no_exit_words.isdisjoint(map(str.lower, words))

    def _may_exit(self, words: Sequence[str], passages: Sequence[Window]) -> bool:
        """The exits' small heads misjudge short sentences, and lose one insult among a hundred bland words."""
        if len(passages) != 1:
            return True
        return len(passages[0].ids) > self._short and not self._has_plain_abuse(words)

    def _benchmark(self, post: Post, policy: Policy) -> Tagging:
        """The post is taken to be toxic, so every word is decoded and no window leaves early."""
        if not (words := self.analyzer.words(post)):
            return self._with_scores(Tagging(post.text), [])
        texts = [word.text for word in words]
        outputs = list(map(self._run, self.scorer.subwords.windows(texts)))
        tagging = self.decoder.tag(post.text, words, self._raters(outputs)).at_threshold(policy.threshold)
        if len(passages := self._passages(texts)) > 1:
            outputs = self._score(passages)
        return self._with_scores(tagging, outputs)

    def _score(self, passages: Sequence[Window], exit_bars: Sequence[float] = ()) -> list[WindowOutput]:
        if len(passages) < 2:
            return [self._run(passage, exit_bars) for passage in passages]
        # Spam repeats its sentences, so each distinct one is run once.
        keys = list(map(passage_key, passages))
        outputs = {
            key: self._run(passage, exit_bars) for key, passage in dict(zip(keys, passages, strict=True)).items()
        }
        costs = penalties(passages, self.scorer.subwords.layout, self.settings.length_penalty)
        return [
            replace(outputs[key], log_odds=outputs[key].log_odds - cost) for key, cost in zip(keys, costs, strict=True)
        ]

    def _run(self, window: Window, exit_bars: Sequence[float] = ()) -> WindowOutput:
        """Run the stages in turn, and stop at the first exit where the log odds are under its bar."""
        stop_if_unwanted()
        for stage, (logits, scores) in enumerate(self.scorer.stages(window)):  # noqa: B007
            odds = self.calibration.scales[stage].log_odds(float(logits[0]))
            if self._leaves(stage, odds, logits, exit_bars):
                return WindowOutput(odds, logits[1:], stage, None)
        return WindowOutput(odds, logits[1:], stage, scores[window.positions])

    def _leaves(self, stage: int, odds: float, logits: Floats, exit_bars: Sequence[float]) -> bool:
        is_clean = stage < len(exit_bars) and odds < exit_bars[stage]
        return is_clean and all(logits[topic] < TOPIC_EXIT_LOGIT for topic in self._topics)

    def _decode(
        self, post: Post, passages: Sequence[Window], outputs: Sequence[WindowOutput], flagged: set[int]
    ) -> Tagging:
        words, parts, decoded = self.analyzer.words(post), [], dict[object, Tagging]()
        for run in runs_to_decode(passages, self.scorer.subwords.layout, flagged):
            first, last = passages[run[0]], passages[run[-1]]
            shown = words[first.first_word : last.first_word + len(last.positions)]
            key = post.text[shown[0].start : shown[-1].end], len(shown), *(passage_key(passages[at]) for at in run)
            if key not in decoded:
                stop_if_unwanted()
                # A passage that left early keeps its score, and is run to the end only for its words.
                whole = [self._run(passages[at]) if outputs[at].word_scores is None else outputs[at] for at in run]
                decoded[key] = self._at_least_one_span(post.text, shown, self._raters(whole))
                if self.settings.every_word:
                    decoded[key] = with_every_abusive_word(decoded[key], _word_scores(whole)[:, -1])
            parts.append(replace(decoded[key], words=shown))
        return join_taggings(post.text, parts)

    def _at_least_one_span(self, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        """A panel may agree on nothing, but a single rater always marks something."""
        tagging = self._flagged_decoder.tag(text, words, raters)
        return tagging if tagging.spans else replace(self._flagged_decoder, panel_size=1).tag(text, words, raters)

    def _raters(self, outputs: Sequence[WindowOutput]) -> Raters:
        scores = _word_scores(outputs)[:, : -1 if self.settings.every_word else None]
        return Raters.from_scores(scores, *self.settings.components, clean_posts=False)

    def _with_scores(self, tagging: Tagging, outputs: Sequence[WindowOutput]) -> Tagging:
        """A post scores as its worst passage."""
        if not outputs:
            return replace(tagging, score=0.0, label_scores=dict.fromkeys(self.settings.scored_labels, 0.0))
        if self.settings.skip_links:
            tagging = split_at_links(tagging)
        worst = max(outputs, key=lambda output: output.log_odds)
        score = probability(worst.log_odds)
        if self.settings.kinds:
            scores = list(map(probability, np.max([output.label_logits for output in outputs], axis=0).tolist()))
        else:
            scores = [score * probability(logit) for logit in worst.label_logits.tolist()]
        return replace(tagging, score=score, label_scores=dict(zip(self.settings.scored_labels, scores, strict=True)))


def _word_scores(outputs: Sequence[WindowOutput]) -> Floats:
    return np.concatenate([one.word_scores for one in outputs if one.word_scores is not None], dtype=np.float64)
