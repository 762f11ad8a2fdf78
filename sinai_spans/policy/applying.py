"""Applying a policy: what a model is shown of a post, and what the policy adds to the model's answer."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError, excerpt
from sinai_spans.policy.policy import Policy
from sinai_spans.policy.word_lists import Listed
from sinai_spans.spans import DEFAULT_LABEL, PolicyKey, Post, Span
from sinai_spans.text.edits import GAP, Edit, Prose
from sinai_spans.text.masking import read_prose
from sinai_spans.text.tags import WordSpan, in_reading_order
from sinai_spans.text.words import Word, is_word

# The label of a list's spans, for a model that has it.
_LIST_LABELS = {"block": "other", "every_swear_word": "profanity", "slurs": "identity_attack"}

Tagger = Callable[[Sequence[Post], Policy], list[Tagging]]


class Reading:
    """`text` is what the model reads. The rest leads back to the post, and says what the policy found in it.

    The list of slurs belongs to a moderator, so a tagger of other things leaves `slurs` off.
    """

    def __init__(self, text: str, policy: Policy, *, slurs: bool = False) -> None:
        self._policy = policy
        self.without_markup = read_prose(text, policy.markup, policy.skip)
        self._listed = Listed(self.without_markup.text, policy, slurs=slurs)
        gaps = (Edit(match.start, match.end, GAP) for match in self._listed.allowed)
        self.without_allowed = Prose(self.without_markup.text, gaps)
        self.text = self.without_allowed.text

    def finish(self, tagging: Tagging, labels: Sequence[str]) -> Tagging:
        """A tagging of `text` at the offsets of the post itself, with the spans of the policy's lists."""
        markup = self._policy.markup
        tagging = _in_source(tagging, self.without_allowed)
        marked = self._listed.marked([tagging.words[first].start for first, _, _ in tagging.spans])
        if not marked and not self._listed.allowed and markup == "plain":
            return tagging
        tagging = _in_source(tagging, self.without_markup)

        listed = []
        for key, match in marked:
            start, end = self.without_markup.in_source(match.start, match.end)
            label = _LIST_LABELS[key] if _LIST_LABELS[key] in labels else DEFAULT_LABEL
            listed.append(Span(start, end, tagging.text[start:end], 1.0, label, key))
        causes: list[tuple[PolicyKey, str]] = [(key, match.entry) for key, match in marked]
        causes += [("allow", match.entry) for match in self._listed.allowed]
        causes += [("skip", part) for part in self._skipped_parts()]
        keys = sorted({*tagging.decided_by, *(key for key, _ in causes)})
        reasons = dict.fromkeys([*tagging.reasons, *(f"{key}: {cause}" for key, cause in causes)])
        return replace(tagging, listed=listed, decided_by=tuple(keys), reasons=tuple(reasons), markup=markup)

    def _skipped_parts(self) -> list[str]:
        """The parts of the policy's `skip` that the post has."""
        if not self._policy.skip or GAP not in self.without_markup.text:
            return []
        read = partial(read_prose, self.without_markup.source, self._policy.markup)
        whole = read().text
        return [part for part in self._policy.skip if read([part]).text != whole]


def _in_source(tagging: Tagging, prose: Prose) -> Tagging:
    """The tagging at the source's offsets."""
    if not prose.edits:
        return tagging
    words = [Word(word.text, *prose.in_source(word.start, word.end)) for word in tagging.words]
    spans = in_reading_order(_cut_at_markup(tagging.spans, words, prose))
    inner_spans = list(_cut_at_markup(tagging.inner_spans, words, prose))
    moved = replace(tagging, text=prose.source, words=words, spans=spans, inner_spans=inner_spans)
    if tagging.confidences is None:
        return moved
    # Each piece of a span keeps its confidence. A piece of several spans has the highest.
    least_first = sorted(tagging.confidences.items(), key=lambda item: item[1])
    by_piece = {piece: score for span, score in least_first for piece in _cut_at_markup([span], words, prose)}
    return replace(moved, confidences={piece: by_piece[piece] for piece in in_reading_order(by_piece)})


def _cut_at_markup(spans: Sequence[WordSpan], words: Sequence[Word], prose: Prose) -> Iterator[WordSpan]:
    """A span is cut where markup or hidden text lies between two of its words."""
    for first, stop, label in spans:
        cuts = [at for at in range(first + 1, stop) if prose.has_markup(words[at - 1].end, words[at].start)]
        pieces = [WordSpan(start, end, label) for start, end in pairwise([first, *cuts, stop])]
        with_letters = [
            piece for piece in pieces if any(is_word(word.text) for word in words[piece.first : piece.stop])
        ]
        yield from with_letters or pieces  # a full stop after a closing tag is no span of its own


def check_labels(known: Collection[str], policy: Policy) -> None:
    """A misspelt label would let its posts pass."""
    for label in policy.thresholds:
        if label not in known:
            raise InputError(
                f"The policy has a threshold for {excerpt(label)}, but the model's labels are: {', '.join(known)}."
            )


def apply_label_thresholds(tagging: Tagging, policy: Policy) -> Tagging:
    """For a tagger, a label's threshold is the probability that flags a word, or a whole span, under that label."""
    spans = [span for span in tagging.spans if span.label not in policy.thresholds]
    taken = {index for first, stop, _ in spans for index in range(first, stop)}
    for label, threshold in policy.thresholds.items():
        for span in tagging.at_threshold(threshold).spans:
            words = range(span.first, span.stop)
            if span.label == label and (tagging.may_overlap or taken.isdisjoint(words)):
                spans.append(span)
                taken.update(words)
    added = {span.label for span in set(spans) - set(tagging.spans)}
    dropped = {span.label for span in set(tagging.spans) - set(spans)} - added
    reasons = [f"thresholds: {label} >= {policy.thresholds[label]:g}" for label in sorted(added)]
    reasons += [f"thresholds: {label} < {policy.thresholds[label]:g}" for label in sorted(dropped)]
    if not reasons:
        return tagging
    return replace(tagging, spans=in_reading_order(spans), decided_by=("thresholds",), reasons=tuple(reasons))


def tag_under_policy(tag: Tagger, labels: Sequence[str], posts: Sequence[Post], policy: Policy) -> list[Tagging]:
    """Hide markup and allowed phrases before the tagger reads each post, and add the policy's flags afterwards."""
    check_labels(labels, policy)
    readings = [Reading(post.text, policy) for post in posts]
    # A post that is read as it stands keeps its own tokens.
    shown = [
        post if reading.text == post.text else Post(reading.text, neighbours=post.neighbours)
        for post, reading in zip(posts, readings, strict=True)
    ]
    return [
        reading.finish(apply_label_thresholds(tagging, policy), labels)
        for reading, tagging in zip(readings, tag(shown, policy), strict=True)
    ]
