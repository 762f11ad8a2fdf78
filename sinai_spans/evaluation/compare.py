"""Several runs together: whether their differences are more than noise, and their answers combined into one."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sinai_spans import metrics
from sinai_spans.errors import InputError
from sinai_spans.evaluation.results import Cell, ResultTable
from sinai_spans.evaluation.runs import Run
from sinai_spans.metrics import bootstrap_means, character_scores, f1_by_post, interval
from sinai_spans.spans import Annotation, Detection, LabelledSpan, Post, Span, offsets_of, offsets_to_ranges

Metric = Literal["f1", "span_f1"]

Method = Literal["vote", "union", "intersection"]


class _Scored(NamedTuple):
    run: Run
    f1: float
    precision: float
    recall: float
    resampled: NDArray[np.float64]  # the F1 of each resample of the posts, and every run has the same resamples


def comparison_tables(
    posts: Sequence[Post], runs: Sequence[Run], metric: Metric | None = None
) -> dict[str, ResultTable]:
    """Rank runs as `scores`, and test each pair as `differences`.

    Without a `metric`, gold with labels or tokens goes by exact spans, and any other by characters.
    """
    if metric is None:
        has_tokens = all(post.tokens is not None for post in posts)
        metric = "span_f1" if has_tokens or metrics.has_labels(post.spans for post in posts) else "f1"
    if metric not in get_args(Metric):
        raise InputError(f"Unknown metric {metric!r}. Use 'f1' or 'span_f1'.")
    score = _by_characters if metric == "f1" else _by_spans
    ranked = sorted((score(posts, run) for run in runs), key=lambda scored: -scored.f1)
    rows = []
    for scored in ranked:
        row: list[Cell] = [scored.run.name, scored.f1, *interval(scored.resampled), scored.precision, scored.recall]
        if metric == "span_f1":
            row.append(character_scores(posts, scored.run.predictions)["f1"])
        rows.append(row)
    columns = ["run", metric, "low", "high", "precision", "recall"]
    if metric == "span_f1":
        columns.append("f1")
    name = "F1" if metric == "f1" else "exact-span F1"
    return {
        "scores": ResultTable(f"Scores, with 95% intervals of {name}", columns, rows),
        "differences": ResultTable(
            f"Differences in {name}, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            [_difference(better, worse) for better, worse in combinations(ranked, 2)],
        ),
    }


def _by_characters(posts: Sequence[Post], run: Run) -> _Scored:
    resampled = bootstrap_means(f1_by_post(posts, run.predictions))
    return _Scored(run, resampled=resampled, **character_scores(posts, run.predictions))


def _by_spans(posts: Sequence[Post], run: Run) -> _Scored:
    pairs = metrics.span_pairs(posts, run.annotations)
    counts = metrics.count(pairs)
    return _Scored(run, counts.f1, counts.precision, counts.recall, metrics.bootstrap_f1(pairs))


def _difference(better: _Scored, worse: _Scored) -> list[Cell]:
    gains = better.resampled - worse.resampled
    low, high = interval(gains)
    smaller_tail = int(min(np.count_nonzero(gains <= 0), np.count_nonzero(gains >= 0)))
    p_value = min(1.0, 2 * (smaller_tail + 1) / (len(gains) + 1))
    return [better.run.name, worse.run.name, better.f1 - worse.f1, low, high, p_value, low > 0]


def combine_runs(runs: Sequence[Run], texts: Sequence[str], method: Method) -> list[Detection]:
    """A vote keeps the characters that more than half of the runs mark. A span's score is the share that mark it."""
    quorums = {"vote": len(runs) // 2 + 1, "union": 1, "intersection": len(runs)}
    if method not in quorums:
        raise InputError(f"Unknown method {method!r}. Use one of: {', '.join(quorums)}.")
    if len({len(run.annotations) for run in runs}) > 1:
        sizes = ", ".join(f"{run.name} has {len(run.annotations)}" for run in runs)
        raise InputError(f"The runs do not cover the same posts: {sizes}.")
    combined = []
    for text, answers in zip(texts, zip(*(run.annotations for run in runs), strict=True), strict=True):
        votes = Counter(offset for answer in answers for offset in offsets_of(answer))
        kept = [offset for offset, count in votes.items() if count >= quorums[method]]
        spans = []
        for start, end, label in _labelled(kept, answers, quorums[method]):
            share = min(votes[offset] for offset in range(start, end)) / len(runs)
            spans.append(Span(start, end, text[start:end], share, label))
        combined.append(Detection(text, bool(spans), max((span.score for span in spans), default=0.0), tuple(spans)))
    return combined


def _labelled(kept: Sequence[int], answers: Sequence[Annotation], quorum: int) -> list[LabelledSpan]:
    """Make spans of the kept characters, each under its commonest label.

    Spans that enough runs chose exactly stay as they are, even if they touch or nest. Any other stretch is one span.
    """
    uses = Counter(span for answer in answers for span in dict.fromkeys(answer))
    votes = Counter(place for answer in answers for place in {span[:2] for span in answer})
    commonest = {span[:2]: span for span, _ in reversed(uses.most_common())}
    spans = {span for place, span in commonest.items() if votes[place] >= quorum}
    spans.update(span for span, count in uses.items() if 2 * count > len(answers) and count >= quorum)
    covered = offsets_of(spans)
    for start, end in offsets_to_ranges(kept):
        if not covered.issuperset(range(start, end)):
            labels = Counter(span.label for span in uses.elements() if span.start < end and start < span.end)
            spans = {span for span in spans if not start <= span.start < end}
            spans.add(LabelledSpan(start, end, labels.most_common(1)[0][0]))
    return sorted(spans)
