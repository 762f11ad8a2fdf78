"""Why a run scores what it does: the tables of `analyze`, with those of the YoungSheldon paper.

Each gold and each predicted span is correct, or has a wrong label or boundary, or is missed or spurious.

Spans may nest and overlap on either side, so they are matched one to one, and each is counted once.
"""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Literal, NamedTuple, TypeVar, get_args

from sinai_spans.corpus.corpus import Corpus
from sinai_spans.evaluation.results import Cell, ResultTable
from sinai_spans.evaluation.runs import Run
from sinai_spans.metrics import Counts, f1_by_post, has_labels, span_f1, span_pairs
from sinai_spans.spans import Annotation, LabelledSpan, Offsets, Post, offsets_to_ranges
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import WordSpan

log = logging.getLogger(__name__)
PAPER_WORDS = Analyzer("whitespace", lowercase=True)  # as the paper counts them
TOP_WORDS = 15
THRESHOLDS = [step / 20 for step in range(1, 20)]
# These ignore labels, and most of them credit each post without spans, so they would flatter a tagger of entities.
CHARACTER_TABLES = (
    "perfect_and_zero_f1",
    "flagged_in_posts_without_spans",
    "f1_by_span_length",
    "f1_by_post_length",
    "f1_by_threshold",
)

Outcome = Literal["correct", "wrong_label", "wrong_boundary", "missed", "spurious"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ERRORS = OUTCOMES[1:]
AnySpan = TypeVar("AnySpan", LabelledSpan, WordSpan)

NO_SPAN = "(no span)"
DESCRIBED = ("gold", "gold_label", "predicted", "predicted_label")
EXAMPLES = 5  # of each label, and of each kind of error
CONTEXT_CHARACTERS = 30  # on each side of an error


def analysis_tables(
    corpus: Corpus[Post], run: Run | None = None, training: Sequence[Post] = ()
) -> dict[str, ResultTable]:
    """Describe a corpus and a run's errors in it.

    Args:
        corpus: The gold.
        run: The answers to explain, in the gold's labels. Without it, only the corpus is described.
        training: The posts that the run's model learnt from, to tell seen entities from unseen ones.

    Returns:
        The tables by name. Those about whole spans come first, if the gold has labels or `training` is given.
    """
    posts = corpus.posts
    tables = {}
    is_labelled = has_labels(post.spans for post in posts)
    if is_labelled:
        tables["spans_by_label"] = spans_by_label(posts)
    matches = match_spans(posts, run.annotations) if run else []
    if run and (is_labelled or training):
        tables["confusion_matrix"] = _confusion_matrix(matches)
        tables["errors_by_label"] = _errors_by_label(matches)
        if training:
            tables["seen_in_training"] = _seen_and_unseen(posts, matches, training)
        else:
            log.info("To compare the entities that were seen in training with the others, add --train FILE.")
        tables["error_examples"] = _examples(corpus, matches)
    if not is_labelled:
        tables |= _corpus_tables(posts)
    if run:
        tables |= _character_errors(posts, run.predictions)
        tables["errors"] = _every_error(posts, matches)
    if run and run.taggings:
        curve = [(cut, float(f1_by_post(posts, run.predictions_at(cut)).mean())) for cut in THRESHOLDS]
        tables["f1_by_threshold"] = ResultTable("F1 against the threshold for a word", ("threshold", "f1"), curve)
    if run and run.taggings and is_labelled:
        curve = [(cut, span_f1(posts, run.annotations_reaching(cut))) for cut in THRESHOLDS]
        title = "Span F1 when spans that score under a threshold are dropped"
        tables["span_f1_by_threshold"] = ResultTable(title, ("threshold", "span_f1"), curve)
    return tables


def for_people(tables: Mapping[str, ResultTable]) -> dict[str, ResultTable]:
    """Choose the tables to show: not the list of all errors and, for gold with labels, none that ignores them."""
    left_out = ("errors", *(CHARACTER_TABLES if "spans_by_label" in tables else ()))
    return {name: table for name, table in tables.items() if name not in left_out}


def _corpus_tables(posts: Sequence[Post]) -> dict[str, ResultTable]:
    gold = [words_by_span(post.text, post.offsets) for post in posts]
    bands = _group_by_size([sum(map(len, spans)) for spans in gold], limits=(0, 3, 7))
    rows = [(band, len(members)) for band, members in bands.items()]
    return {
        "toxic_words_per_post": ResultTable("Toxic words in a post", ("toxic_words", "posts"), rows),
        "frequent_toxic_words": _frequent_words("Most frequent toxic words", gold),
    }


def _character_errors(posts: Sequence[Post], predictions: Sequence[Offsets]) -> dict[str, ResultTable]:
    f1: list[float] = f1_by_post(posts, predictions).tolist()
    extremes = []
    for name, has_spans in (("no spans", False), ("spans", True)):
        scores = [value for post, value in zip(posts, f1, strict=True) if bool(post.offsets) == has_spans]
        extremes.append((name, len(scores), scores.count(1), scores.count(0), fmean(scores) if scores else None))
    false_alarms = (
        words_by_span(post.text, found) for post, found in zip(posts, predictions, strict=True) if not post.offsets
    )
    longest_spans = [max(map(len, words_by_span(post.text, post.offsets)), default=0) for post in posts]
    post_lengths = [len(PAPER_WORDS.words(post)) for post in posts]
    return {
        "perfect_and_zero_f1": ResultTable(
            "Posts with an F1 of 1 and of 0", ("gold", "posts", "f1_of_1", "f1_of_0", "f1"), extremes
        ),
        "flagged_in_posts_without_spans": _frequent_words("Words flagged in posts with no gold span", false_alarms),
        "f1_by_span_length": _f1_by("F1 by the longest gold span", _group_by_size(longest_spans, (0, 1, 3, 7)), f1),
        "f1_by_post_length": _f1_by("F1 by the post's length", _group_by_size(post_lengths, (10, 25, 50, 100)), f1),
    }


def words_by_span(text: str, offsets: Offsets) -> list[list[str]]:
    """Each span's own text, split into words and lower-cased."""
    ranges = offsets_to_ranges(offset for offset in offsets if offset >= 0)
    return [PAPER_WORDS.word_texts(Post(text[start:end])) for start, end in ranges]


def _frequent_words(title: str, posts: Iterable[list[list[str]]]) -> ResultTable:
    counts = Counter(word for spans in posts for span in spans for word in span)
    return ResultTable(
        title, ("word", "count"), sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:TOP_WORDS]
    )


def _f1_by(title: str, bands: Mapping[str, Sequence[int]], f1: Sequence[float]) -> ResultTable:
    rows = []
    for band, members in bands.items():
        rows.append((band, len(members), fmean(f1[index] for index in members) if members else None))
    return ResultTable(title, ("words", "posts", "f1"), rows)


def _group_by_size(sizes: Sequence[int], limits: Sequence[int]) -> dict[str, list[int]]:
    """The posts in each band of sizes. The limits 0 and 3 give the bands `0`, `1-3` and `4+`."""
    lows = [0, *(limit + 1 for limit in limits)]
    names = [str(high) if low == high else f"{low}-{high}" for low, high in zip(lows, limits, strict=False)]
    names.append(f"{lows[-1]}+")
    bands: dict[str, list[int]] = {name: [] for name in names}
    for index, size in enumerate(sizes):
        bands[names[bisect_left(limits, size)]].append(index)
    return bands


class SpanMatch(NamedTuple):
    """A gold span and the predicted one that answers it. A missed or a spurious span stands alone."""

    post_index: int
    gold: LabelledSpan | None
    predicted: LabelledSpan | None

    @property
    def span(self) -> LabelledSpan:
        """The gold span, or the predicted one if it is spurious."""
        span = self.gold or self.predicted
        assert span is not None
        return span

    @property
    def outcome(self) -> Outcome:
        if self.predicted is None:
            return "missed"
        if self.gold is None:
            return "spurious"
        if self.gold.label != self.predicted.label:
            return "wrong_label"
        return "correct" if self.gold == self.predicted else "wrong_boundary"


def match_spans(posts: Sequence[Post], predictions: Sequence[Annotation]) -> list[SpanMatch]:
    """Match the predicted spans of each post with its gold ones."""
    matches = []
    for index, pair in enumerate(span_pairs(posts, predictions)):
        in_post = [SpanMatch(index, *spans) for spans in match_post(set(pair.gold), set(pair.predicted))]
        matches += sorted(in_post, key=lambda match: match.span)
    return matches


def match_post(gold: set[AnySpan], predicted: set[AnySpan]) -> Iterator[tuple[AnySpan | None, AnySpan | None]]:
    """Pair a post's gold and predicted spans, and take them out of the two sets.

    Spans that agree in full are matched first, then those with the same boundaries, and then those with the same label
    that overlap, from the largest overlap down. A span that has neither right is spurious, and leaves its gold missed.
    """
    candidates = [(span, span) for span in gold & predicted]
    for one, other in product(sorted(gold - predicted), sorted(predicted - gold)):
        if one[:2] == other[:2] or (one.label == other.label and _overlap(one, other) > 0):
            candidates.append((one, other))
    for one, other in sorted(candidates, key=lambda candidate: -_overlap(*candidate)):
        if one in gold and other in predicted:
            gold.remove(one)
            predicted.remove(other)
            yield one, other
    yield from ((span, None) for span in gold)
    yield from ((None, span) for span in predicted)


def _overlap(one: AnySpan, other: AnySpan) -> float:
    """Intersection over union, which is 1 for the same boundaries."""
    starts, ends = zip(one[:2], other[:2], strict=True)
    return (min(ends) - max(starts)) / max(max(ends) - min(starts), 1)


def spans_by_label(posts: Sequence[Post]) -> ResultTable:
    """Count the gold spans of each label, and give its commonest texts."""
    texts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for post in posts:
        for span in post.spans:
            texts[span.label][_text(post, span)] += 1
    rows = []
    for label, counts in sorted(texts.items()):
        commonest = ", ".join(text for text, _ in counts.most_common(EXAMPLES))
        rows.append((label, counts.total(), len(counts), commonest))
    return ResultTable("Gold spans by label", ("label", "spans", "different_texts", "commonest"), rows)


def _confusion_matrix(matches: Sequence[SpanMatch]) -> ResultTable:
    """Only spans with the same boundaries are paired here, so that the diagonal holds the correct ones and no more."""
    counts: Counter[tuple[str, str]] = Counter()
    for match in matches:
        gold = match.gold.label if match.gold else NO_SPAN
        predicted = match.predicted.label if match.predicted else NO_SPAN
        if match.outcome == "wrong_boundary":
            counts.update([(gold, NO_SPAN), (NO_SPAN, predicted)])
        else:
            counts[gold, predicted] += 1
    labels = sorted({label for pair in counts for label in pair} - {NO_SPAN})
    labels.append(NO_SPAN)
    rows: list[list[Cell]] = [[gold, *(counts[gold, predicted] for predicted in labels)] for gold in labels]
    title = "Confusion matrix: each gold label against the label predicted at the same boundaries"
    return ResultTable(title, ("gold_label", *labels), rows)


def _errors_by_label(matches: Sequence[SpanMatch]) -> ResultTable:
    rows: list[list[Cell]] = []
    for label in sorted({match.span.label for match in matches}):
        rows.append([label, *_count_outcomes(match for match in matches if match.span.label == label)])
    rows.append(["(all)", *_count_outcomes(matches)])
    return ResultTable("Errors by label", ("label", *OUTCOMES), rows)


def _count_outcomes(matches: Iterable[SpanMatch]) -> list[int]:
    counts = Counter(match.outcome for match in matches)
    return [counts[outcome] for outcome in OUTCOMES]


def _seen_and_unseen(posts: Sequence[Post], matches: Sequence[SpanMatch], training: Sequence[Post]) -> ResultTable:
    """A span is seen if training has a gold span with its text, under any label and however it is spaced."""
    known = {_text(post, span).replace(" ", "") for post in training for span in post.spans}

    def group_of(match: SpanMatch, span: LabelledSpan) -> str:
        return "seen" if _text(posts[match.post_index], span).replace(" ", "") in known else "unseen"

    gold = Counter(group_of(match, match.gold) for match in matches if match.gold)
    predicted = Counter(group_of(match, match.predicted) for match in matches if match.predicted)
    rows: list[list[Cell]] = []
    for group in ("seen", "unseen"):
        correct, *errors = _count_outcomes(match for match in matches if group_of(match, match.span) == group)
        counts = Counts(correct, predicted[group], gold[group])
        scores = [counts.precision, counts.recall, counts.f1] if counts.gold else [None] * 3
        rows.append([group, counts.gold, *scores, correct, *errors])
    columns = ("entities", "gold_spans", "span_precision", "span_recall", "span_f1", *OUTCOMES)
    return ResultTable("Entities seen and unseen in training", columns, rows)


def commonest_errors(
    posts: Sequence[Post], matches: Sequence[SpanMatch], outcome: Outcome
) -> list[tuple[SpanMatch, int]]:
    """Give the first of each error of one kind, and how often it recurs with the same texts and labels."""
    repeats: defaultdict[tuple[str | None, ...], list[SpanMatch]] = defaultdict(list)
    for match in matches:
        if match.outcome == outcome:
            repeats[tuple(described(posts, match).values())].append(match)
    return [(same[0], len(same)) for same in sorted(repeats.values(), key=len, reverse=True)]


def described(posts: Sequence[Post], match: SpanMatch) -> Mapping[str, str | None]:
    """The text and the label of a match's `gold` and `predicted` spans, or None for the one that it lacks."""
    post = posts[match.post_index]
    return {
        "gold": _text(post, match.gold) if match.gold else None,
        "gold_label": match.gold.label if match.gold else None,
        "predicted": _text(post, match.predicted) if match.predicted else None,
        "predicted_label": match.predicted.label if match.predicted else None,
    }


def _examples(corpus: Corpus[Post], matches: Sequence[SpanMatch]) -> ResultTable:
    rows: list[list[Cell]] = []
    for outcome in ERRORS:
        for match, times in commonest_errors(corpus.posts, matches, outcome)[:EXAMPLES]:
            spans = described(corpus.posts, match).values()
            rows.append([outcome, times, *spans, corpus.place(match.post_index), _context(corpus.posts, match)])
    return ResultTable("The commonest errors of each kind", ("error", "times", *DESCRIBED, "first_at", "context"), rows)


def _every_error(posts: Sequence[Post], matches: Sequence[SpanMatch]) -> ResultTable:
    rows = [
        [
            match.post_index + 1,
            *match.span[:2],
            match.outcome,
            *described(posts, match).values(),
            _context(posts, match),
        ]
        for match in matches
        if match.outcome != "correct"
    ]
    return ResultTable("Every error", ("post", "start", "end", "error", *DESCRIBED, "context"), rows)


def _context(posts: Sequence[Post], match: SpanMatch) -> str:
    start = max(match.span.start - CONTEXT_CHARACTERS, 0)
    return _text(posts[match.post_index], LabelledSpan(start, match.span.end + CONTEXT_CHARACTERS))


def _text(post: Post, span: LabelledSpan) -> str:
    return " ".join(post.text[span.start : span.end].split())
