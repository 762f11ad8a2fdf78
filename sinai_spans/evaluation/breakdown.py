"""Why a model scores what it does: the YoungSheldon paper's tables, and F1 by length and by threshold."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import Run, decode_all
from sinai_spans.evaluation.tables import Table
from sinai_spans.spans import Offsets, Post, offsets_to_ranges
from sinai_spans.text.analyzer import Analyzer

PAPER_WORDS = Analyzer("whitespace", lowercase=True)  # as the paper counts them
TOP_WORDS = 15
THRESHOLDS = [step / 20 for step in range(1, 20)]


def analysis_tables(posts: Sequence[Post], run: Run | None = None) -> dict[str, Table]:
    gold = [words_by_span(post.text, post.offsets) for post in posts]
    counts = Counter(_band(sum(map(len, spans)), (0, 3, 7)) for spans in gold)
    tables = {
        "toxic_words_per_post": Table(
            "Toxic words in a post", ("toxic_words", "posts"), [(band, counts[band]) for band in _bands((0, 3, 7))]
        ),
        "frequent_toxic_words": _frequent("Most frequent toxic words", gold),
    }
    if run is None:
        return tables

    f1: list[float] = f1_by_post(posts, run.predictions).tolist()
    outcomes = []
    for name, has_spans in (("no spans", False), ("spans", True)):
        scores = [value for post, value in zip(posts, f1, strict=True) if bool(post.offsets) == has_spans]
        outcomes.append((name, len(scores), scores.count(1), scores.count(0), fmean(scores) if scores else None))
    false_alarms = (
        words_by_span(post.text, found) for post, found in zip(posts, run.predictions, strict=True) if not post.offsets
    )
    longest = [max(map(len, spans), default=0) for spans in gold]
    lengths = [len(PAPER_WORDS.words(post)) for post in posts]
    tables |= {
        "perfect_and_zero_f1": Table(
            "Posts with an F1 of 1 and of 0", ("gold", "posts", "f1_of_1", "f1_of_0", "f1"), outcomes
        ),
        "flagged_in_posts_without_spans": _frequent("Words flagged in posts with no gold span", false_alarms),
        "f1_by_span_length": _f1_by("F1 by the longest gold span", longest, (0, 1, 3, 7), f1),
        "f1_by_post_length": _f1_by("F1 by the post's length", lengths, (10, 25, 50, 100), f1),
    }
    if run.taggings:
        curve = [(cut, float(f1_by_post(posts, decode_all(run.taggings, cut)).mean())) for cut in THRESHOLDS]
        tables["f1_by_threshold"] = Table("F1 against the threshold", ("threshold", "f1"), curve)
    return tables


def words_by_span(text: str, offsets: Offsets) -> list[list[str]]:
    """Each span's own text, split into words and lower-cased."""
    ranges = offsets_to_ranges(offset for offset in offsets if offset >= 0)
    return [PAPER_WORDS.word_texts(Post(text[start:end])) for start, end in ranges]


def _frequent(title: str, posts: Iterable[list[list[str]]]) -> Table:
    counts = Counter(word for spans in posts for span in spans for word in span)
    return Table(title, ("word", "count"), sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:TOP_WORDS])


def _f1_by(title: str, sizes: Sequence[int], limits: Sequence[int], f1: Sequence[float]) -> Table:
    scores: dict[str, list[float]] = {band: [] for band in _bands(limits)}
    for size, value in zip(sizes, f1, strict=True):
        scores[_band(size, limits)].append(value)
    rows = [(band, len(values), fmean(values) if values else None) for band, values in scores.items()]
    return Table(title, ("words", "posts", "f1"), rows)


def _bands(limits: Sequence[int]) -> list[str]:
    lows = [0, *(limit + 1 for limit in limits)]
    closed = [str(high) if low == high else f"{low}-{high}" for low, high in zip(lows, limits, strict=False)]
    return [*closed, f"{lows[-1]}+"]


def _band(size: int, limits: Sequence[int]) -> str:
    return _bands(limits)[bisect_left(limits, size)]
