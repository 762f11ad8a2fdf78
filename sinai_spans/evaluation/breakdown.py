"""Why a run scores what it does: the tables of `analyze`, with those of the YoungSheldon paper."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.label_tables import error_tables, spans_by_label
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import Run, decode_all
from sinai_spans.evaluation.span_errors import match_spans
from sinai_spans.evaluation.span_metric import has_labels, span_f1
from sinai_spans.evaluation.tables import Table
from sinai_spans.spans import Offsets, Post, offsets_to_ranges
from sinai_spans.text.analyzer import Analyzer

log = logging.getLogger(__name__)
PAPER_WORDS = Analyzer("whitespace", lowercase=True)  # as the paper counts them
TOP_WORDS = 15
THRESHOLDS = [step / 20 for step in range(1, 20)]
# These ignore labels, and most of them credit each post without spans, so they would flatter a tagger of entities.
CHARACTER_TABLES = (
    "toxic_words_per_post",
    "frequent_toxic_words",
    "perfect_and_zero_f1",
    "flagged_in_posts_without_spans",
    "f1_by_span_length",
    "f1_by_post_length",
    "f1_by_threshold",
)


def analysis_tables(corpus: Corpus[Post], run: Run | None = None, training: Sequence[Post] = ()) -> dict[str, Table]:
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
    if run and (is_labelled or training):
        tables |= error_tables(corpus, match_spans(posts, run.annotations), training)
        if not training:
            log.info("To compare the entities that were seen in training with the others, add --train FILE.")
    tables |= _corpus_tables(posts)
    if run:
        tables |= _character_errors(posts, run.predictions)
    if run and run.taggings:
        curve = [(cut, float(f1_by_post(posts, decode_all(run.taggings, cut)).mean())) for cut in THRESHOLDS]
        tables["f1_by_threshold"] = Table("F1 against the threshold for a word", ("threshold", "f1"), curve)
    if run and run.taggings and is_labelled:
        curve = [(cut, span_f1(posts, run.annotations_reaching(cut))) for cut in THRESHOLDS]
        title = "Span F1 when spans that score under a threshold are dropped"
        tables["span_f1_by_threshold"] = Table(title, ("threshold", "span_f1"), curve)
    return tables


def for_people(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Choose the analysis tables to show: for gold with labels, only those that go by labelled spans."""
    left_out = CHARACTER_TABLES if "spans_by_label" in tables else ()
    return {name: table for name, table in tables.items() if name not in left_out}


def _corpus_tables(posts: Sequence[Post]) -> dict[str, Table]:
    gold = [words_by_span(post.text, post.offsets) for post in posts]
    bands = _group_by_size([sum(map(len, spans)) for spans in gold], limits=(0, 3, 7))
    rows = [(band, len(members)) for band, members in bands.items()]
    return {
        "toxic_words_per_post": Table("Toxic words in a post", ("toxic_words", "posts"), rows),
        "frequent_toxic_words": _frequent_words("Most frequent toxic words", gold),
    }


def _character_errors(posts: Sequence[Post], predictions: Sequence[Offsets]) -> dict[str, Table]:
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
        "perfect_and_zero_f1": Table(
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


def _frequent_words(title: str, posts: Iterable[list[list[str]]]) -> Table:
    counts = Counter(word for spans in posts for span in spans for word in span)
    return Table(title, ("word", "count"), sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:TOP_WORDS])


def _f1_by(title: str, bands: Mapping[str, Sequence[int]], f1: Sequence[float]) -> Table:
    rows = []
    for band, members in bands.items():
        rows.append((band, len(members), fmean(f1[index] for index in members) if members else None))
    return Table(title, ("words", "posts", "f1"), rows)


def _group_by_size(sizes: Sequence[int], limits: Sequence[int]) -> dict[str, list[int]]:
    """The posts in each band of sizes. The limits 0 and 3 give the bands `0`, `1-3` and `4+`."""
    lows = [0, *(limit + 1 for limit in limits)]
    names = [str(high) if low == high else f"{low}-{high}" for low, high in zip(lows, limits, strict=False)]
    names.append(f"{lows[-1]}+")
    bands: dict[str, list[int]] = {name: [] for name in names}
    for index, size in enumerate(sizes):
        bands[names[bisect_left(limits, size)]].append(index)
    return bands
