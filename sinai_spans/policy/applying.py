"""A policy around a model of any family: it hides text before the model reads a post, and adds flags afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.models.base import Model
from sinai_spans.policy.decisions import Policy
from sinai_spans.policy.label_thresholds import apply_label_thresholds
from sinai_spans.policy.word_lists import WordLists, word_lists
from sinai_spans.spans import DEFAULT_LABEL, Post, Span
from sinai_spans.text.markup.structure import read_prose
from sinai_spans.text.prose import GAP, Prose, Rendering
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import WordSpan

# The label of a list's spans, for a model that has it.
_LIST_LABELS = {"block": "other", "every_swear_word": "profanity"}


class _Reading:
    """One post on its way through a policy. `prose` is without markup, and `shown` without allowed phrases too."""

    def __init__(self, post: Post, policy: Policy, lists: WordLists) -> None:
        self.prose = read_prose(post.text, policy.markup, policy.skip)
        self.listed = lists.find(self.prose.text)
        self.shown = Prose(self.prose.text, (Rendering(match.start, match.end, GAP) for match in self.listed.allowed))
        self.post = Post(self.shown.text) if self.prose.edits or self.shown.edits else post


def tag_under_policy(model: Model, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
    lists = word_lists(policy)
    readings = [_Reading(post, policy, lists) for post in posts]
    taggings = model.tag([reading.post for reading in readings], policy)
    if policy.thresholds:
        taggings = [
            apply_label_thresholds(model, reading.post, tagging, policy)
            for reading, tagging in zip(readings, taggings, strict=True)
        ]
    return [
        replace(_finished(tagging, reading, model.labels), markup=policy.markup)
        for reading, tagging in zip(readings, taggings, strict=True)
    ]


def _finished(tagging: Tagging, reading: _Reading, labels: Sequence[str]) -> Tagging:
    tagging = _in_source(_in_source(tagging, reading.shown), reading.prose)
    listed = []
    for key, match in reading.listed.marked(is_flagged=bool(tagging.spans)):
        start, end = reading.prose.in_source(match.start, match.end)
        label = _LIST_LABELS[key] if _LIST_LABELS[key] in labels else DEFAULT_LABEL
        listed.append(Span(start, end, tagging.text[start:end], 1.0, label, key))
    keys = {*tagging.decided_by, *(span.decided_by for span in listed if span.decided_by)}
    if reading.listed.allowed:
        keys.add("allow")
    return replace(tagging, listed=listed, decided_by=tuple(sorted(keys)))


def _in_source(tagging: Tagging, prose: Prose) -> Tagging:
    """The tagging at the source's offsets. A span is cut where markup or hidden text lies between two of its words."""
    if not prose.edits:
        return tagging
    words = [Word(word.text, *prose.in_source(word.start, word.end)) for word in tagging.words]
    spans = []
    for first, stop, label in tagging.spans:
        cuts = [at for at in range(first + 1, stop) if prose.has_markup(words[at - 1].end, words[at].start)]
        pieces = [WordSpan(start, end, label) for start, end in pairwise([first, *cuts, stop])]
        with_letters = [piece for piece in pieces if _has_letters(tagging.words[piece[0] : piece[1]])]
        spans += with_letters or pieces  # a full stop after a closing tag is no span of its own
    return replace(tagging, text=prose.source, words=words, spans=spans)


def _has_letters(words: Sequence[Word]) -> bool:
    return any(not word.text.isascii() or any(map(str.isalnum, word.text)) for word in words)
