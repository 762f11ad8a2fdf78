"""Analyse, compare and combine runs. A run is a model or predictions, in any form that `evaluate` takes."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal, Union, get_args

import numpy as np

from sinai_spans import metrics
from sinai_spans.corpus.corpus import Corpus, open_corpus, several
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.predictions import aligned_spans, read_tagged
from sinai_spans.detector import Detector
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.analyze import analysis_tables
from sinai_spans.evaluation.results import Cell, ResultTable
from sinai_spans.evaluation.runs import Run, files_of, in_gold_labels, is_model, open_run, read_gold
from sinai_spans.models.settings import METRIC_NAMES
from sinai_spans.spans import Annotation, Detection, LabelledSpan, Post, Span, offsets_of, offsets_to_ranges

if TYPE_CHECKING:
    import pandas
    from flair.models import SequenceTagger

__all__ = ["analyze", "combine", "compare"]

_Path = str | os.PathLike[str]
_Posts = _Path | Iterable[Any]
_Run = Union[_Posts, Detector, "SequenceTagger"]
Metric = Literal["f1", "span_f1"]
Method = Literal["vote", "union", "intersection"]


def analyze(
    gold: _Posts,
    run: _Run | None = None,
    *,
    train: _Posts = (),
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Describe a corpus and, given a run, its errors there.

    Args:
        gold: A corpus with spans, in any form that `read_corpus` takes.
        run: A model or predictions.
        train: The corpora that the run learnt from, to compare the entities that it has seen with the others.
        label_map: The gold's name for each of the run's labels, as in `{"PER": "person"}`.
        trust_pickle: Whether to open a saved Flair tagger, which can run any code.
        tag_column: The column of tags in a column file that has several, counted from 1.

    Returns:
        The tables of `sinai-spans analyze --json`, by name.

    Raises:
        InputError: A file is faulty, or the run is about other posts.

    Example:
        >>> analysis.analyze("test.conll", "runs/ner", train="train.conll")["confusion_matrix"]
    """
    require_training_extra("analyze", "pandas")
    return _frames(analysis_of(gold, run, train, label_map, ReadOptions(tag_column=tag_column), trust_pickle))


def analysis_of(
    gold: _Posts,
    run: _Run | None,
    train: _Posts,
    label_map: Mapping[str, str] | None,
    reading: ReadOptions,
    trust_pickle: bool,
) -> dict[str, ResultTable]:
    """The tables of `analyze` with their titles, which the command prints without pandas."""
    corpus = read_gold(gold, reading, "spans", [run])
    training = [post for source in several(train) for post in open_corpus(source, reading)]
    if run is None:
        return analysis_tables(corpus)
    (opened,) = in_gold_labels([open_run(run, corpus, trust_pickle=trust_pickle)], corpus, label_map)
    return analysis_tables(corpus, opened, training)


def compare(
    gold: _Posts,
    runs: Sequence[_Run],
    *,
    metric: Metric | None = None,
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Rank runs, and test whether their differences are more than noise.

    Args:
        gold: A corpus with spans, in any form that `read_corpus` takes.
        runs: Two or more models or predictions.
        metric: `span_f1`, the default for gold with labels or tokens, or `f1`, the task's F1 of characters.
        label_map: The gold's name for each of the runs' labels, as in `{"PER": "person"}`.
        trust_pickle: Whether to open a saved Flair tagger, which can run any code.
        tag_column: The column of tags in a column file that has several, counted from 1.

    Returns:
        The runs' `scores`, best first, and the `differences` between each pair by a paired bootstrap.

    Raises:
        InputError: A file is faulty, or a run is about other posts.

    Example:
        >>> analysis.compare("test.conll", ["runs/ner", "tagged.conll"])["differences"]
    """
    require_training_extra("compare", "pandas")
    return _frames(comparison_of(gold, runs, metric, label_map, ReadOptions(tag_column=tag_column), trust_pickle))


def comparison_of(
    gold: _Posts,
    runs: Sequence[_Run],
    metric: Metric | None,
    label_map: Mapping[str, str] | None,
    reading: ReadOptions,
    trust_pickle: bool,
) -> dict[str, ResultTable]:
    """The tables of `compare` with their titles. Runs that share a name are told apart by their places in `runs`."""
    runs = _several(runs)
    corpus = read_gold(gold, reading, "spans", runs)
    if metric is None:
        has_tokens = all(post.tokens is not None for post in corpus)
        metric = "span_f1" if has_tokens or metrics.has_labels(post.spans for post in corpus) else "f1"
    if metric not in get_args(Metric):
        raise InputError(f"Unknown metric {metric!r}. Use 'f1' or 'span_f1'.")
    opened = in_gold_labels([open_run(run, corpus, trust_pickle=trust_pickle) for run in runs], corpus, label_map)
    uses = Counter(run.name for run in opened)
    scores: list[list[Any]] = []
    resampled = {}  # the F1 of each resample of the posts, and every run has the same resamples
    for number, run in enumerate(opened, 1):
        name = run.name if uses[run.name] == 1 else f"{run.name} ({number})"
        f1, precision, recall = metrics.character_scores(corpus, run.predictions).values()
        if metric == "f1":
            resampled[name] = metrics.bootstrap_means(metrics.f1_by_post(corpus, run.predictions))
            scores.append([name, f1, *metrics.interval(resampled[name]), precision, recall])
        else:
            pairs = metrics.span_pairs(corpus, run.annotations)
            counts = metrics.count(pairs)
            resampled[name] = metrics.bootstrap_f1(pairs)
            scores.append([name, counts.f1, *metrics.interval(resampled[name]), counts.precision, counts.recall, f1])
    scores.sort(key=lambda row: -row[1])
    differences = [
        [better, worse, higher - lower, *_significance(resampled[better] - resampled[worse])]
        for (better, higher, *_), (worse, lower, *_) in combinations(scores, 2)
    ]
    columns = ["run", metric, "low", "high", "precision", "recall", *(["f1"] if metric == "span_f1" else [])]
    return {
        "scores": ResultTable(f"Scores, with 95% intervals of {METRIC_NAMES[metric]}", columns, scores),
        "differences": ResultTable(
            f"Differences in {METRIC_NAMES[metric]}, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            differences,
        ),
    }


def _significance(gains: metrics.Floats) -> list[Cell]:
    """The 95% interval of a resampled gain, its two-sided p-value, and whether the interval lies above 0."""
    low, high = metrics.interval(gains)
    smaller_tail = int(min(np.count_nonzero(gains <= 0), np.count_nonzero(gains >= 0)))
    return [low, high, min(1.0, 2 * (smaller_tail + 1) / (len(gains) + 1)), low > 0]


def combine(runs: Sequence[_Run], *, method: Method = "vote", texts: Sequence[str] | None = None) -> list[list[int]]:
    """Merge the characters that several runs mark. The command `combine` also keeps their labels.

    Args:
        runs: Two or more models or predictions.
        method: `vote` keeps what more than half of the runs mark, `union` what any does and `intersection` what all do.
        texts: The posts, which are needed if a run is a model or is in memory.

    Returns:
        The marked offsets of each post.

    Raises:
        InputError: The runs are about different posts, or a model has no texts.

    Example:
        >>> analysis.combine(["runs/sinai-glove", "runs/sinai-bert"], method="union", texts=["You idiot."])
    """
    _, detections = combination_of(runs, method, None if texts is None else list(map(Post, texts)))
    return [sorted(offsets_of(detection.spans)) for detection in detections]


def combination_of(
    runs: Sequence[_Run], method: Method, posts: list[Post] | None
) -> tuple[list[Post], list[Detection]]:
    """The posts and their combined, labelled spans. A span's score is the share of the runs that mark it."""
    runs = _several(runs)
    quorums = {"vote": len(runs) // 2 + 1, "union": 1, "intersection": len(runs)}
    if method not in quorums:
        raise InputError(f"Unknown method {method!r}. Use one of: {', '.join(quorums)}.")
    if posts is None:
        posts, opened = _runs_with_own_posts(runs)
    else:
        opened = [open_run(run, Corpus(posts, [])) for run in runs]
    if len({len(run.annotations) for run in opened}) > 1:
        sizes = ", ".join(f"{run.name} has {len(run.annotations)}" for run in opened)
        raise InputError(f"The runs do not cover the same posts: {sizes}.")
    by_post = zip(posts, *(run.annotations for run in opened), strict=True)
    return posts, [_combined(post.text, answers, quorums[method]) for post, *answers in by_post]


def _runs_with_own_posts(runs: Sequence[_Run]) -> tuple[list[Post], list[Run]]:
    """Read files of predictions about the posts of the first one that has texts."""
    for run in runs:
        if is_model(run) or not isinstance(run, str | os.PathLike):
            what = f"{run} is a model" if isinstance(run, str | os.PathLike) else "A run is in memory"
            raise InputError(f"{what}, so it needs texts to tag (--input FILE, or texts= in Python).")
    files = [(str(path), read_tagged(path, None, ReadOptions())) for path in files_of(runs)]
    with_texts = [tagged for _, tagged in files if any(post.text for post in tagged)]
    posts = with_texts[0] if with_texts else files[0][1]
    return posts, [
        Run(name, aligned_spans(tagged, posts, name) if tagged in with_texts else [post.spans for post in tagged])
        for name, tagged in files
    ]


def _combined(text: str, answers: Sequence[Annotation], quorum: int) -> Detection:
    """Make spans of the characters that a `quorum` of the answers mark, each under its commonest label.

    Spans that enough runs chose exactly stay as they are, even if they touch or nest. Any other stretch is one span.
    """
    marks = Counter(offset for answer in answers for offset in offsets_of(answer))
    uses = Counter(span for answer in answers for span in dict.fromkeys(answer))
    votes = Counter(place for answer in answers for place in {span[:2] for span in answer})
    commonest = {span[:2]: span for span, _ in reversed(uses.most_common())}
    spans = {span for place, span in commonest.items() if votes[place] >= quorum}
    spans.update(span for span, count in uses.items() if 2 * count > len(answers) and count >= quorum)
    covered = offsets_of(spans)
    for start, end in offsets_to_ranges(offset for offset, count in marks.items() if count >= quorum):
        if not covered.issuperset(range(start, end)):
            labels = Counter(span.label for span in uses.elements() if span.start < end and start < span.end)
            spans = {span for span in spans if not start <= span.start < end}
            spans.add(LabelledSpan(start, end, labels.most_common(1)[0][0]))
    scored = [
        Span(start, end, text[start:end], min(marks[offset] for offset in range(start, end)) / len(answers), label)
        for start, end, label in sorted(spans)
    ]
    return Detection(text, bool(scored), max((span.score for span in scored), default=0.0), tuple(scored))


def _several(runs: Iterable[_Run]) -> list[_Run]:
    listed = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else []
    if len(listed) < 2:
        raise InputError("Name two or more runs, in a list. Each is a model or predictions. For one, use `evaluate`.")
    return listed


def _frames(tables: dict[str, ResultTable]) -> dict[str, "pandas.DataFrame"]:
    import pandas

    return {name: pandas.DataFrame(table.records(), columns=list(table.columns)) for name, table in tables.items()}
