"""The audit: which of a corpus's labels are probably wrong.

Each post is tagged by a model that never saw it. Wherever that model or the rest of the corpus reads some words
otherwise than the gold does, the two readings are weighed against each other.
"""

import hashlib
import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from sinai_spans.corpus.corpus import Corpus
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.evaluation.analyze import match_post
from sinai_spans.spans import DEFAULT_LABEL, LabelledSpan, Post
from sinai_spans.text.tags import WordSpan, claimed_words, word_spans_to_annotation
from sinai_spans.training.data import describe_corpus, for_corpus
from sinai_spans.training.recipe import Recipe
from sinai_spans.training.series import Series

# The odds against the gold that give each kind of suspect a score of 0.5. A model overlooks many entities, so it takes
# much more to doubt a marked span than an unmarked one.
EVEN_ODDS = {"unmarked": 4, "label": 8, "boundary": 16, "not an entity": 64}
LEAST_SUGGESTED = 0.2  # the probability of a span that only the rest of the corpus suggests
LEAST_DOUBT = 0.005  # of either reading
UNSEEN_USES = 0.5  # They are added to the uses of either reading.
CONTEXT_CHARACTERS = 60  # on each side of a suspect

Phrase = tuple[str, ...]
Reading = WordSpan | None  # a span, counted from a phrase's first word, or no span at all


class Suspect(NamedTuple):
    """A row of the audit. It is about a gold span or, if its kind is `unmarked`, about the suggested one."""

    post: int
    start: int
    end: int
    text: str
    kind: str
    gold_label: str
    suggested_label: str
    score: float
    context: str


def audit_corpus(corpus: Corpus[Post], recipe: Recipe, folds: int, cache: Path) -> list[Suspect]:
    """Train a model for each fold and rank the suspects. The models wait in the cache, so a stopped audit resumes."""
    recipe = for_corpus(recipe, corpus)
    if getattr(recipe.settings, "min_dev_spans", 0) and "min_dev_spans" not in recipe.stated:
        recipe = recipe.changed({"min_dev_spans": 10**9})  # Labels that are in doubt should not choose the epoch.
    identity = f"{describe_corpus(corpus).sha256} {recipe.name} {recipe.settings!r} {folds}"
    folder = cache / "audits" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    taggings, _ = Series([corpus], {"cache": cache, "resume": True}, folds=folds).out_of_fold(recipe, corpus, folder)
    shutil.rmtree(folder)
    return rank_suspects(corpus, taggings, getattr(recipe.settings, "labels", ()))


def rank_suspects(posts: Sequence[Post], taggings: Sequence[Tagging], labels: Sequence[str]) -> list[Suspect]:
    """Rank the disagreements between the gold and out-of-fold `taggings`, with the likeliest error first.

    Only spans of the model's `labels` are audited. A model with no labels audits all spans, whatever their labels.
    """
    gold = [_gold_on_words(post, tagging, labels) for post, tagging in zip(posts, taggings, strict=True)]
    usage = Usage([tuple(word.text for word in tagging.words) for tagging in taggings], list(map(list, gold)))
    usually_marked = usage.usually_marked()
    suspects = []
    for index, tagging in enumerate(taggings):
        suggestions = list(tagging.spans)
        for span in usually_marked[index]:
            if not _overlapping(suggestions, span):
                suggestions.append(span)
        for marked, suggested in match_post(set(gold[index]), set(suggestions)):
            if marked == suggested:
                continue
            if suggested and not marked and not tagging.may_overlap and _overlapping(gold[index], suggested):
                continue  # the gold span that it overlaps is a suspect already
            kind = _kind(marked, suggested)
            odds = _model_odds(tagging, marked, suggested) * usage.odds(index, marked, suggested) / EVEN_ODDS[kind]
            as_written = gold[index][marked] if marked else None
            suspects.append(_suspect(index, tagging, kind, as_written, suggested, odds / (1 + odds)))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect))


def _gold_on_words(post: Post, tagging: Tagging, labels: Sequence[str]) -> dict[WordSpan, LabelledSpan]:
    """Each gold span, by the words that it touches. A model cannot say where a span ends inside a word."""
    on_words = {}
    for span in post.spans:
        words = claimed_words(span, tagging.words, by_touch=True)
        if words and (not labels or span.label in labels):
            on_words[WordSpan(words[0], words[-1] + 1, span.label if labels else DEFAULT_LABEL)] = span
    return on_words


def _overlapping(spans: Iterable[WordSpan], other: WordSpan) -> list[WordSpan]:
    return [span for span in spans if span.first < other.stop and other.first < span.stop]


def _kind(marked: Reading, suggested: Reading) -> str:
    if marked is None or suggested is None:
        return "unmarked" if marked is None else "not an entity"
    return "boundary" if marked.label == suggested.label else "label"


def _model_odds(tagging: Tagging, marked: Reading, suggested: Reading) -> float:
    """The model's odds on the suggested reading. It is too sure of itself, so their square root is taken."""
    if suggested is None:
        assert marked is not None
        probability = 1 - max(tagging.probabilities[marked.first : marked.stop])
    else:
        in_a_span = fmean(tagging.probabilities[suggested.first : suggested.stop])
        probability = max((tagging.confidences or {}).get(suggested, in_a_span), LEAST_SUGGESTED)
    return math.sqrt((probability + LEAST_DOUBT) / (1 - probability + LEAST_DOUBT))


class Usage:
    """How the corpus marks each phrase, wherever it has it."""

    def __init__(self, words: Sequence[Phrase], gold: Sequence[Sequence[WordSpan]]) -> None:
        self._words = words
        self._gold = gold
        self._places: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for post, of_post in enumerate(words):
            for position, word in enumerate(of_post):
                self._places[word].append((post, position))
        self._known: dict[Phrase, Counter[Reading]] = {}

    def _uses(self, phrase: Phrase) -> Iterator[tuple[int, int, list[WordSpan]]]:
        """The post and the first word of each use of a phrase, with the gold spans that touch it."""
        rarest = min(range(len(phrase)), key=lambda offset: len(self._places[phrase[offset]]))
        for post, position in self._places[phrase[rarest]]:
            first = position - rarest
            if first >= 0 and self._words[post][first : first + len(phrase)] == phrase:
                yield post, first, _overlapping(self._gold[post], WordSpan(first, first + len(phrase)))

    def _readings(self, phrase: Phrase) -> Counter[Reading]:
        if phrase not in self._known:
            self._known[phrase] = Counter()
            for _, first, spans in self._uses(phrase):
                self._known[phrase].update([_counted_from(first, span) for span in spans] or [None])
        return self._known[phrase]

    def odds(self, post: int, marked: Reading, suggested: Reading) -> float:
        """How much more often the corpus reads these words as suggested than as marked, in its other places."""
        spans = [span for span in (marked, suggested) if span]
        first = min(span.first for span in spans)
        readings = self._readings(self._words[post][first : max(span.stop for span in spans)])
        as_marked = max(readings[_counted_from(first, marked)] - 1, 0)
        return (readings[_counted_from(first, suggested)] + UNSEEN_USES) / (as_marked + UNSEEN_USES)

    def usually_marked(self) -> defaultdict[int, list[WordSpan]]:
        """For each post, its unmarked uses of phrases that are marked at least as often as not, the longest first."""
        marked = {
            (self._words[post][first:stop], label)
            for post, spans in enumerate(self._gold)
            for first, stop, label in spans
        }
        by_post = defaultdict(list)
        for phrase, label in sorted(marked, key=lambda item: (-len(item[0]), item)):
            readings = self._readings(phrase)
            if readings[WordSpan(0, len(phrase), label)] >= readings[None] > 0:
                for post, first, spans in self._uses(phrase):
                    if not spans:
                        by_post[post].append(WordSpan(first, first + len(phrase), label))
        return by_post


def _counted_from(first: int, span: Reading) -> Reading:
    return span and WordSpan(span.first - first, span.stop - first, span.label)


def _suspect(
    index: int, tagging: Tagging, kind: str, marked: LabelledSpan | None, suggested: Reading, score: float
) -> Suspect:
    text = tagging.text
    (other,) = word_spans_to_annotation([suggested], tagging.words) if suggested else (None,)
    span = marked or other
    assert span is not None
    start, end, _ = span
    context = (
        f"{text[max(start - CONTEXT_CHARACTERS, 0) : start]}[{text[start:end]}]{text[end : end + CONTEXT_CHARACTERS]}"
    )
    if other and kind == "boundary":
        context += f" (suggested: {text[other.start : other.end]})"
    labels = (marked.label if marked else "", other.label if other else "")
    return Suspect(index + 1, start, end, text[start:end], kind, *labels, round(score, 4), " ".join(context.split()))
