"""Step 5, mark: the spans of a flagged post, or in `benchmark` mode of any post."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Decoder, Floats, Raters
from sinai_spans.decoding.tagging import Tagging, join_taggings, sigmoid
from sinai_spans.families.raters.model import panel_decoder
from sinai_spans.moderator.adapt.adapter import NO_WORDS, SiteAdaptation, SiteWords
from sinai_spans.moderator.deciding import Decision
from sinai_spans.moderator.passages import Passage, PassageSplitter
from sinai_spans.moderator.scoring import PassageScore, PassageScorer
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import stop_if_unwanted
from sinai_spans.spans import DEFAULT_LABEL
from sinai_spans.text.tags import WordSpan
from sinai_spans.text.words import Word, is_blank

ABUSIVE = 0.5  # a word that is this likely to be abusive is marked
DOUBTFUL = 0.2  # and so is one that is this likely, if it adjoins such a word or its passage has none
OF_A_KIND = 0.25  # a word is of each kind that has this share of it
MODERATION_PANELS = 200
DECORATION = "*_~|`\ufe0f\u200b\u200d"  # Markdown's signs, and characters that show nothing

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Marker:
    splitter: PassageSplitter
    passage_scorer: PassageScorer
    panel_size: int | None = None
    adaptation: SiteAdaptation | None = None

    def mark(
        self, text: str, passages: Sequence[Passage], scores: Sequence[PassageScore], decision: Decision, policy: Policy
    ) -> Tagging:
        """The tagging holds the words of the flagged passages, or in `benchmark` mode of all."""
        if policy.mode == "benchmark":
            tagging = self._mark_as_panel(text, passages, scores).at_threshold(policy.threshold)
            return self._with_slang(tagging, passages, scores, policy.threshold or 0.0)
        site_words = {
            index: self.adaptation.words_to_mark(passages[index], scores[index]) if self.adaptation else NO_WORDS
            for index in _without_overlaps(passages, scores, decision)
        }
        wanted = [index for index, words in site_words.items() if not words.are_enough]
        word_scores = self.passage_scorer.word_scores([passages[at] for at in wanted], [scores[at] for at in wanted])
        columns = dict(zip(wanted, word_scores, strict=True))
        parts = []
        for index in site_words:
            stop_if_unwanted()
            if index in columns:
                part = self._mark_passage(text, passages[index], scores[index], columns[index])
            else:
                words = self.splitter.located_words(passages[index])
                part = Tagging(text, words, [0.0] * len(words))
            part = _with_site_words(part, site_words[index])
            label = decision.flagged[index]
            if label in self._span_labels():
                part = _relabelled(part, label)
            parts.append(part)
        return join_taggings(text, parts)

    def raters(self, passages: Sequence[Passage], scores: Sequence[PassageScore]) -> tuple[list[Word], Raters]:
        """A post's words, of which it has one or more, and the distribution of the spans that a rater would mark."""
        sentences = [passage for passage in passages if not passage.is_extra]
        words = [word for sentence in sentences for word in self.splitter.located_words(sentence)]
        columns = np.concatenate(self.passage_scorer.word_scores(sentences, scores[: len(sentences)]))
        return words, self._raters(columns)

    def _span_labels(self) -> tuple[str, ...]:
        return self.adaptation.criteria.span_labels if self.adaptation else self.passage_scorer.settings.labels

    def _with_slang(
        self, tagging: Tagging, passages: Sequence[Passage], scores: Sequence[PassageScore], threshold: float
    ) -> Tagging:
        """The tagging of a whole post, with each word of the site's slang that reaches the threshold."""
        if not self.adaptation:
            return tagging
        first_word = 0
        for passage, score in zip(passages, scores, strict=True):
            if not passage.is_extra:
                slang = self.adaptation.slang_words(passage, score)
                reached = {first_word + index: value for index, value in slang.scores.items() if value >= threshold}
                tagging = _with_site_words(tagging, slang._replace(scores=reached))
                first_word += len(passage.words)
        return tagging

    def _mark_as_panel(self, text: str, passages: Sequence[Passage], scores: Sequence[PassageScore]) -> Tagging:
        """What a panel of raters would agree on, if the post is toxic."""
        if not passages:
            return Tagging(text)
        settings = self.passage_scorer.settings
        decoder = panel_decoder(settings, self.passage_scorer.scorer.most_raters, self.panel_size)
        tagging = decoder.tag(text, *self.raters(passages, scores))
        return replace(tagging, spans=list(_split_at_gaps(tagging, tagging.spans)))

    def _mark_passage(self, text: str, passage: Passage, score: PassageScore, columns: Floats) -> Tagging:
        """A flagged passage gets at least one span."""
        settings = self.passage_scorer.settings
        words = self.splitter.located_words(passage)
        raters = self._raters(columns)
        if settings.every_word and self.panel_size is None:
            probabilities = sigmoid(columns[:, -1])
            marked = abusive_words(probabilities, _worst_window_words(passage, score))
            tagging = Tagging(text, words, probabilities.tolist())
        else:
            tagging = self._mark_as_rater(text, words, raters)
            marked = np.zeros(len(words), bool)
            for first, stop, _ in tagging.spans:
                marked[first:stop] = True
        marked = unmark_decoration(marked, words)
        spans, inner_spans = labelled_spans(marked, raters.labels, settings.labels)
        return Tagging(
            text,
            words,
            tagging.probabilities,
            spans=list(_split_at_gaps(tagging, spans)),
            inner_spans=list(_split_at_gaps(tagging, inner_spans)),
        )

    def _mark_as_rater(self, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        """A panel may agree on nothing, but a single rater always marks something."""
        settings = self.passage_scorer.settings
        decoder = Decoder(self.panel_size or 1, MODERATION_PANELS, settings.temperature, -1, settings.labels)
        tagging = decoder.tag(text, words, raters)
        return tagging if tagging.spans else replace(decoder, panel_size=1).tag(text, words, raters)

    def _raters(self, columns: Floats) -> Raters:
        settings = self.passage_scorer.settings
        rater_columns = columns[:, :-1] if settings.every_word else columns
        return Raters.from_scores(rater_columns, *settings.components, clean_posts=False)


def abusive_words(probabilities: Floats, worst_window: slice) -> Mask:
    """Which words of a flagged passage to mark. Where no word stands out, the abuse is the statement as a whole."""
    marked = probabilities >= DOUBTFUL
    if not marked.any():
        marked[worst_window] = True
    elif probabilities.max() >= ABUSIVE:
        for first, stop in _runs(marked):
            marked[first:stop] = probabilities[first:stop].max() >= ABUSIVE
    return marked


def unmark_decoration(marked: Mask, words: Sequence[Word]) -> Mask:
    """Unmark decoration, and each emoji between two marked words. If nothing else is marked, they stay."""
    is_sign = np.array([not word.text.strip(DECORATION) for word in words])
    is_emoji = np.array(["So" in map(unicodedata.category, word.text[:1]) for word in words])
    marked_words = np.flatnonzero(marked & ~is_sign & ~is_emoji)
    if not len(marked_words):
        return marked
    kept: Mask = marked & ~is_sign
    between = slice(marked_words[0], marked_words[-1])
    kept[between] &= ~is_emoji[between]
    return kept


def labelled_spans(marked: Mask, shares: Floats, labels: Sequence[str]) -> tuple[list[WordSpan], list[WordSpan]]:
    """The spans of the marked words, and the inner spans of words that are of a further kind.

    `shares` is (words, labels). A word takes the label of the weightiest run of one kind that it stands in, so that a
    swear word inside a threat is a part of the threat, and an inner span of profanity.
    """
    if not labels:
        return [WordSpan(first, stop, DEFAULT_LABEL) for first, stop in _runs(marked)], []
    is_of_kind = marked[:, None] & ((shares >= OF_A_KIND) | (shares == shares.max(axis=1, keepdims=True)))
    kinds = np.flatnonzero(is_of_kind.any(axis=0)).tolist()
    run_weights = np.zeros_like(shares)
    for kind in kinds:
        for first, stop in _runs(is_of_kind[:, kind]):
            run_weights[first:stop, kind] = shares[first:stop, kind].sum()
    chosen = run_weights.argmax(axis=1)

    spans: list[WordSpan] = []
    inner_spans: list[WordSpan] = []
    for kind in kinds:
        has_label = marked & (chosen == kind)
        spans += [WordSpan(first, stop, labels[kind]) for first, stop in _runs(has_label)]
        inner_spans += [WordSpan(first, stop, labels[kind]) for first, stop in _runs(is_of_kind[:, kind] & ~has_label)]
    return sorted(spans), sorted(inner_spans)


def _runs(mask: Mask) -> Iterator[tuple[int, int]]:
    """The `[first, stop)` of each run of true values."""
    first = 0
    for is_true, run in groupby(mask.tolist()):
        stop = first + len(list(run))
        if is_true:
            yield first, stop
        first = stop


def _without_overlaps(passages: Sequence[Passage], scores: Sequence[PassageScore], decision: Decision) -> list[int]:
    """The flagged passages to mark, in the text's order. Joined sentences give way to those that are flagged alone."""
    chosen = [index for index in decision.flagged if not passages[index].is_extra]
    joined = [index for index in decision.flagged if passages[index].is_extra]
    taken = {offset for index in chosen for offset in _offsets(passages[index])} if joined else set()
    for index in sorted(joined, key=lambda index: -scores[index].score):
        if taken.isdisjoint(_offsets(passages[index])):
            chosen.append(index)
            taken.update(_offsets(passages[index]))
    return sorted(chosen, key=lambda index: passages[index].start)


def _offsets(passage: Passage) -> range:
    return range(passage.start, passage.start + len(passage.text))


def _worst_window_words(passage: Passage, score: PassageScore) -> slice:
    worst = max(range(len(passage.windows)), key=lambda index: score.windows[index].score)
    return passage.windows[worst].words


def _with_site_words(tagging: Tagging, site_words: SiteWords) -> Tagging:
    """The tagging with these words marked too. Its own spans stay, and the site's words in them are inner spans."""
    if not site_words.scores:
        return tagging
    probabilities = list(tagging.probabilities)
    is_sites = np.zeros(len(probabilities), bool)
    for index, score in site_words.scores.items():
        probabilities[index] = max(probabilities[index], score)
        is_sites[index] = True
    is_taken = np.zeros_like(is_sites)
    for first, stop, _ in tagging.spans:
        is_taken[first:stop] = True

    def spans_of(mask: Mask) -> Iterator[WordSpan]:
        return _split_at_gaps(tagging, [WordSpan(first, stop, site_words.label) for first, stop in _runs(mask)])

    return replace(
        tagging,
        probabilities=probabilities,
        spans=sorted([*tagging.spans, *spans_of(is_sites & ~is_taken)]),
        inner_spans=sorted([*tagging.inner_spans, *spans_of(is_sites & is_taken)]),
    )


def _relabelled(tagging: Tagging, label: str) -> Tagging:
    """A passage that one label's threshold flagged has spans of that label."""
    spans = [span._replace(label=label) for span in tagging.spans]
    return replace(tagging, spans=spans, inner_spans=[*tagging.spans, *tagging.inner_spans])


def _split_at_gaps(tagging: Tagging, spans: Sequence[WordSpan]) -> Iterator[WordSpan]:
    """A span covers the gaps between its words, so one with a link or a full stop in a gap becomes two."""
    words = tagging.words
    for first, stop, label in spans:
        for index in range(first + 1, stop):
            if not is_blank(tagging.text[words[index - 1].end : words[index].start]):
                yield WordSpan(first, index, label)
                first = index
        yield WordSpan(first, stop, label)
