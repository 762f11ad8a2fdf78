"""A moderator whose verdicts pass through the adapters of its folder, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.moderator.adaptation.adapter import Adapter, Verdict, Weights, adapter_file
from sinai_spans.families.moderator.adaptation.fragments import Terms
from sinai_spans.families.moderator.adaptation.marking import slang_words, telling_words, with_words
from sinai_spans.families.moderator.calibration import probability
from sinai_spans.families.moderator.marking import split_at_links
from sinai_spans.families.moderator.model import Moderator, WindowOutput
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.policy import Policy
from sinai_spans.runtime.cancellation import stop_if_unwanted
from sinai_spans.runtime.onnx_scorer import OnnxScorer
from sinai_spans.spans import Post
from sinai_spans.text.subwords import Window

LABEL_SHARE = 0.25  # of a post's score


class AdaptedModerator(Moderator):
    adapters: list[Adapter]
    scored_labels: tuple[str, ...]

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        model = super().open(choice, config)
        model.adapters = [
            Adapter.read(choice.path / adapter_file(index), adaptation.labels)
            for index, adaptation in enumerate(config.adaptations)
        ]
        known = model.settings.scored_labels
        own = dict.fromkeys(label for adapter in model.adapters for label in adapter.labels if label not in known)
        model.labels, model.scored_labels = (*model.labels, *own), (*known, *own)
        model.threshold = model.adapters[-1].bars.threshold if model.adapters else model.threshold
        return model

    def verdicts_and_states(self, words: Sequence[str], terms: Terms) -> list[tuple[Verdict, Weights]]:
        """What a further adapter learns from: a pair for each stage or, of a long post, for the last alone."""
        passages = self._passages(words)
        if len(passages) > 1:
            outputs, state = self._read_long(passages, self._exit_bars)
            return [(self._verdict(outputs, -1, state, terms), state)]
        found = []
        for output, _, states in self._stages(passages[0]):
            stage, state = output.stage if output.word_scores is None else -1, _mean(states)
            found.append((self._verdict([output], stage, state, terms), state))
        return found

    def _moderate(self, post: Post, policy: Policy) -> Tagging:
        words = self.analyzer.word_texts(post)
        if not (passages := self._passages(words)):
            return Tagging(post.text, score=0.0, label_scores=dict.fromkeys(self.scored_labels, 0.0))
        outputs, verdict = self._judge(words, passages, self._exit_bars if self._may_exit(words, passages) else ())
        threshold, tagging = policy.threshold_or(self.threshold), Tagging(post.text)
        if verdict.score >= threshold:
            tagging = self._mark(post, passages, outputs, verdict, threshold)
        return _with_verdict(tagging, verdict)

    def _benchmark(self, post: Post, policy: Policy) -> Tagging:
        tagging = super()._benchmark(post, policy)
        if not (words := [word.text for word in tagging.words]):
            return replace(tagging, label_scores=dict.fromkeys(self.scored_labels, 0.0))
        _, verdict = self._judge(words, self._passages(words), ())
        slang = slang_words(tagging.words, self.adapters[-1])
        slang = {word: score for word, score in slang.items() if score >= (policy.threshold or 0.0)}
        return _with_verdict(with_words(tagging, slang, self._likeliest_label(verdict)), verdict)

    def _judge(
        self, words: Sequence[str], passages: Sequence[Window], exit_bars: Sequence[float]
    ) -> tuple[list[WindowOutput], Verdict]:
        """A post leaves at an exit only if the network would let it, and no adapter comes near to flagging it."""
        terms = Terms(words)
        if len(passages) > 1:
            outputs, state = self._read_long(passages, exit_bars)
            return outputs, self._verdict(outputs, -1, state, terms)
        for output, logits, states in self._stages(passages[0]):
            if self._leaves(output.stage, output.log_odds, logits, exit_bars):
                verdict = self._verdict([output], output.stage, _mean(states), terms)
                if verdict.is_settled:
                    return [output], verdict
        return [output], self._verdict([output], -1, _mean(states), terms)

    def _stages(self, window: Window) -> Iterator[tuple[WindowOutput, Floats, Weights]]:
        stop_if_unwanted()
        scales = self.calibration.scales
        for stage, (logits, scores, states) in enumerate(cast(OnnxScorer, self.scorer).stages_with_states(window)):
            word_scores = scores[window.positions] if stage == len(scales) - 1 else None
            yield WindowOutput(scales[stage].log_odds(float(logits[0])), logits[1:], stage, word_scores), logits, states

    def _read_long(self, passages: Sequence[Window], exit_bars: Sequence[float]) -> tuple[list[WindowOutput], Weights]:
        """A long post has the state of its worst passage."""
        outputs = self._score(passages, exit_bars)
        worst = max(range(len(outputs)), key=lambda index: outputs[index].log_odds)
        *_, (_, _, states) = self._stages(passages[worst])
        return outputs, _mean(states)

    def _verdict(self, outputs: Sequence[WindowOutput], stage: int, state: Weights, terms: Terms) -> Verdict:
        scored = self._with_scores(Tagging(""), outputs)
        score, label_scores = scored.score or 0.0, dict.fromkeys(self.scored_labels, 0.0) | dict(scored.label_scores)
        verdict = first = Verdict(score, score >= self.calibration.threshold, label_scores)
        for adapter in self.adapters:
            verdict = adapter.judge(verdict, stage, state, terms)
        if verdict.flagged or not first.flagged:
            return verdict
        # A post that the site lets pass is no insult there either. A topic, such as self-harm, is not abuse.
        abuse = {label: own for label, own in verdict.label_scores.items() if label not in self.settings.topic_kinds}
        lowered = {label: min(own, verdict.score) for label, own in abuse.items()}
        return verdict._replace(label_scores={**verdict.label_scores, **lowered})

    def _mark(
        self, post: Post, passages: Sequence[Window], outputs: Sequence[WindowOutput], verdict: Verdict, bar: float
    ) -> Tagging:
        """The site's slang, with the network's own spans wherever the network is itself the reason for the flag."""
        scores = [probability(output.log_odds) for output in outputs]
        words, least = self.analyzer.words(post), min(bar, self.calibration.threshold)
        own, tagging = slang_words(words, self.adapters[-1]), Tagging(post.text)
        if not own and max(scores) < self.calibration.threshold:
            own = dict.fromkeys(telling_words(words, self.adapters), verdict.score)
        if not own or max(scores) >= self.calibration.threshold:
            flagged = {index for index, score in enumerate(scores) if score >= min(least, max(scores))}
            tagging = self._decode(post, passages, outputs, flagged)
        tagging = with_words(tagging, own, self._likeliest_label(verdict))
        return split_at_links(tagging) if self.settings.skip_links else tagging

    def _likeliest_label(self, verdict: Verdict) -> str:
        """Slang that no label accounts for is `other`, as a blocked word is."""
        learnt = {label for adapter in self.adapters for label in adapter.labels}
        kinds = [label for label in self.labels if label in learnt or label not in self.settings.topic_kinds]
        likeliest = max(kinds or self.labels, key=lambda label: verdict.label_scores.get(label, 0.0))
        is_unsure = verdict.label_scores.get(likeliest, 0.0) < LABEL_SHARE * verdict.score
        return "other" if is_unsure and "other" in self.labels else likeliest


def _with_verdict(tagging: Tagging, verdict: Verdict) -> Tagging:
    return replace(tagging, score=verdict.score, label_scores=verdict.label_scores)


def _mean(states: Weights) -> Weights:
    """As a product, it takes a third of the time of `mean`."""
    return np.full(len(states), 1 / len(states), np.float32) @ states
