"""A run's results against gold spans or judged posts: as `evaluate --json` gives them, and as tables for people."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinai_spans import metrics
from sinai_spans.corpus.corpus import Corpus
from sinai_spans.evaluation.runs import Run
from sinai_spans.metrics import (
    Flags,
    Floats,
    ThresholdLimits,
    auc_with_interval,
    bootstrap_means,
    character_scores,
    f1_by_post,
    interval,
    rates,
)
from sinai_spans.models.base import tag_in_batches
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost, Post

log = logging.getLogger(__name__)
Results = dict[str, Any]
Groups = Mapping[str, Mapping[str, list[int]]]  # for each column and each value in it, the posts that have that value

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)

Cell = str | int | float | bool | None

RATES = ("precision", "recall", "false_alarms")
JUDGED_COLUMNS = ("posts", "toxic_posts", "auc", "auc_interval", *RATES)
LABEL_COLUMNS = ("gold_spans", "predicted_spans", "span_precision", "span_recall", "span_f1", "token_f1")
RATE_MEANINGS = {
    "precision": "the share of flagged posts that are toxic",
    "recall": "the share of toxic posts that are flagged",
    "false_alarms": "the share of clean posts that are flagged",
}


def groups_of(corpus: Corpus[Post], columns: Sequence[str]) -> Groups:
    """The groups of `--by`, with each column's commonest value first."""
    groups = {}
    for column in columns:
        members: dict[str, list[int]] = {}
        for index, value in enumerate(corpus.column(column)):
            members.setdefault(value, []).append(index)
        groups[column] = dict(sorted(members.items(), key=lambda item: (-len(item[1]), item[0])))
    return groups


def span_results(posts: Sequence[Post], run: Run, groups: Groups) -> Results:
    """Score a run against the gold spans of `posts`, as a whole, for each label and for each of the `groups`."""
    spans = metrics.span_pairs(posts, run.annotations)
    tokens = metrics.token_pairs(posts, spans)
    by_post = f1_by_post(posts, run.predictions)

    def of_group(members: list[int]) -> Results:
        return {
            "posts": len(members),
            "f1": float(by_post[members].mean()),
            "span_f1": metrics.count(spans[index] for index in members).f1,
            "token_f1": metrics.count(tokens[index] for index in members).f1,
        }

    return {
        **character_scores(posts, run.predictions),
        "f1_interval": list(interval(bootstrap_means(by_post))),
        "posts": len(posts),
        **metrics.count(spans).scores("span"),
        "span_f1_interval": list(interval(metrics.bootstrap_f1(spans))),
        **metrics.count(tokens).scores("token"),
        "labels": metrics.scores_by_label(spans, tokens),
        "by": {column: {value: of_group(each) for value, each in values.items()} for column, values in groups.items()},
    }


def warn_of_wrong_mode(posts: Sequence[Post], run: Run) -> None:
    """Warn where a moderator is made to mark posts that are mostly clean."""
    clean = sum(not post.offsets for post in posts)
    if run.moderates and run.policy.mode == "benchmark" and 2 * clean > len(posts):
        log.warning(
            "%d of the %d posts have no gold span, but benchmark mode takes every post to be toxic, so it is the wrong "
            "mode for them. Add --mode moderation.",
            clean,
            len(posts),
        )


class Verdicts:
    """A model's verdicts on some posts, at any threshold. Where a score cannot tell one, the model is asked again.

    Attributes:
        flagged: The verdicts of the run itself.
        ceilings: For each post, the threshold above which it is not flagged.
        ranking: Each post's score, or 1 or 0 where the policy overrules it.
    """

    def __init__(self, posts: Sequence[Post], run: Run) -> None:
        self._posts = posts
        self._run = run
        self.flagged: Flags = np.array([found.toxic for found in run.detections])
        self._flagged_by_threshold = {run.threshold: self.flagged}

        # A listed word, or a label that reaches its own threshold, flags a post whatever the general threshold is.
        self._always = np.zeros(len(posts), dtype=bool)
        has_slur = np.array(["slurs" in found.decided_by for found in run.detections])
        members = np.flatnonzero(self.flagged if run.policy.overrules_model else has_slur)
        if len(members):
            self._always[members] = self._ask_model(members, 1.0)

        scores = np.array([found.score for found in run.detections])
        self._judges_posts = run.moderates and run.policy.mode == "moderation"
        top_words = np.array([max(tagging.probabilities, default=0.0) for tagging in run.taggings])
        self.ceilings: Floats = np.where(self._always, 1.0, scores if self._judges_posts else top_words)
        self.ranking: Floats = np.where(self._always, 1.0, scores)
        if run.policy.thresholds and run.threshold is not None:
            self.ranking[~self.flagged & (self.ceilings >= run.threshold)] = 0.0

    def at(self, threshold: float) -> Flags:
        """Whether each post is flagged when `threshold` takes the place of the general one."""
        if threshold not in self._flagged_by_threshold:
            flagged = self.ceilings >= threshold
            if self.may_let_pass(threshold):
                members = np.flatnonzero(flagged & ~self._always)
                flagged[members] = self._ask_model(members, threshold)
            self._flagged_by_threshold[threshold] = flagged
        return self._flagged_by_threshold[threshold]

    def may_let_pass(self, threshold: float) -> bool:
        """Whether a label's own threshold could excuse a post that reaches this general one."""
        return any(own > threshold for own in self._run.policy.thresholds.values())

    def _ask_model(self, members: NDArray[np.intp], threshold: float) -> list[bool]:
        assert self._run.model is not None
        posts = (self._posts[index] for index in members)
        policy = self._run.policy.overridden(None, threshold)
        return [tagging.detection().toxic for tagging in tag_in_batches(self._run.model, posts, policy)]


def post_results(posts: Sequence[JudgedPost], run: Run, groups: Groups, limits: ThresholdLimits) -> Results:
    """Score a model's run against the verdicts on `posts`, as a whole and for each of the `groups`."""
    toxic = np.array([post.toxic for post in posts])
    verdicts = Verdicts(posts, run)
    flagged = verdicts.flagged
    scores = verdicts.ranking
    if toxic.all() or not toxic.any():
        log.warning("All %d posts are %s, and AUC needs both kinds.", len(posts), "toxic" if toxic[0] else "clean")
    recommended = _recommended_threshold(toxic, verdicts, limits)
    if limits and recommended is None:
        log.warning("These posts show no threshold that stays within the limits and still flags a toxic post.")
    cuts = sorted({*THRESHOLDS, *(cut for cut in (run.threshold, recommended) if cut is not None)})
    return {
        **_measures(toxic, flagged, scores),
        "threshold": run.threshold,
        "mode": run.policy.mode,
        "labels": _by_label(posts, run, limits),
        "by": {
            column: {value: _measures(toxic[each], flagged[each], scores[each]) for value, each in values.items()}
            for column, values in groups.items()
        },
        "thresholds": [_at_threshold(toxic, verdicts, cut) for cut in cuts],
        "recommended": None if recommended is None else _at_threshold(toxic, verdicts, recommended),
        "spans": _marked_words(posts, run),
    }


def _recommended_threshold(toxic: Flags, verdicts: Verdicts, limits: ThresholdLimits) -> float | None:
    """Where labels may let posts pass, scores alone mislead. Then the table's steps are tried, and finer ones below."""
    by_scores = limits.best_threshold(toxic, verdicts.ceilings)
    if not limits or toxic.all() or not verdicts.may_let_pass(0.0):
        return by_scores

    def best_of(thresholds: Iterable[float | None]) -> float | None:
        outcomes = {cut: rates(toxic, verdicts.at(cut)) for cut in thresholds if cut is not None}
        allowed = [cut for cut, outcome in outcomes.items() if limits.allow(outcome)]
        return max(allowed, key=lambda cut: (outcomes[cut].recall or 0.0, cut), default=None)

    coarse = best_of([*THRESHOLDS, by_scores])
    if coarse is None:
        return None
    step_below = max((cut for cut in THRESHOLDS if cut < coarse), default=0.0)
    return best_of([coarse, *(step / 100 for step in range(1, 100) if step_below < step / 100 < coarse)])


def _at_threshold(toxic: Flags, verdicts: Verdicts, threshold: float) -> Results:
    flagged = verdicts.at(threshold)
    return {"threshold": threshold, "flagged": int(flagged.sum()), **rates(toxic, flagged)._asdict()}


def _measures(toxic: Flags, flagged: Flags, scores: Floats) -> Results:
    auc, low, high = auc_with_interval(toxic, scores)
    return {
        "posts": len(toxic),
        "toxic_posts": int(toxic.sum()),
        "auc": auc,
        "auc_interval": None if auc is None else [low, high],
        **rates(toxic, flagged)._asdict(),
    }


def _by_label(posts: Sequence[JudgedPost], run: Run, limits: ThresholdLimits) -> dict[str, Results]:
    """Each label's own score, against its ratings where the posts have any, and else against their verdicts.

    Only ratings can recommend a threshold. One fitted to verdicts would call every kind of abuse by this label.
    """
    by_label = {}
    for label in dict.fromkeys(label for found in run.detections for label in found.label_scores):
        ratings = _ratings(posts, run.label_map.get(label, label).casefold())
        members = list(ratings) or list(range(len(posts)))
        truth = np.array([ratings.get(index, posts[index].toxic) for index in members])
        scores = np.array([run.detections[index].label_scores.get(label, 0.0) for index in members])
        threshold = run.policy.thresholds.get(label, 0.5 if run.threshold is None else run.threshold)
        by_label[label] = {
            "against": "ratings" if ratings else "verdicts",
            **_measures(truth, scores >= threshold, scores),
            "threshold": threshold,
            "recommended_threshold": limits.best_threshold(truth, scores) if ratings else None,
        }
    return by_label


def _ratings(posts: Sequence[JudgedPost], label: str) -> dict[int, bool]:
    """Whether each post that was rated for this label has it."""
    ratings = {index: post.kinds[label] >= 0.5 for index, post in enumerate(posts) if label in post.kinds}
    if not all(ratings.values()):
        return ratings
    # No column says no. Where people named the kinds of a post or of its spans, it lacks the others.
    named = [{*post.kinds, *(span.label.casefold() for span in post.spans)} - {DEFAULT_LABEL} for post in posts]
    if not any(label in kinds for kinds in named):
        return {}
    return {index: label in kinds for index, kinds in enumerate(named) if kinds or not posts[index].toxic}


def _marked_words(posts: Sequence[JudgedPost], run: Run) -> Results | None:
    """How well the spans match, in the toxic posts where someone marked the words."""
    members = [index for index, post in enumerate(posts) if post.raters]
    if not members:
        return None
    marked = [posts[index] for index in members]
    return {
        "posts": len(members),
        "f1": float(f1_by_post(marked, [run.predictions[index] for index in members]).mean()),
        "span_f1": metrics.span_f1(marked, [run.annotations[index] for index in members]),
    }


def over_seeds(results_by_seed: Mapping[str, Results]) -> Results:
    """Give each figure's mean under its usual key, with its sample `standard_deviation` and the `seeds`' own results.

    A figure that any seed lacks, such as the precision of one that flags nothing, is None.
    """
    runs = list(results_by_seed.values())
    means = {}
    deviations = {}
    for name in runs[0]:
        if name.endswith(("f1", "precision", "recall", "auc", "false_alarms")):
            figures = [results[name] for results in runs]
            means[name] = None if None in figures else fmean(figures)
            deviations[name] = None if None in figures else stdev(figures)
    return {**means, "posts": runs[0]["posts"], "standard_deviation": deviations, "seeds": dict(results_by_seed)}


@dataclass(frozen=True)
class ResultTable:
    """Rows of cells under a title. The `columns` are named as JSON keys are."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def headings(self) -> list[str]:
        return list(map(heading, self.columns))

    def text_rows(self) -> list[list[str]]:
        return [[_show(cell) for cell in row] for row in self.rows]


def heading(key: str) -> str:
    """A key as people read it: `span_f1` is "span F1"."""
    return " ".join(word.upper() if word in ("f1", "auc") else word for word in key.split("_"))


def _show(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return "" if cell is None else str(cell)


def headlines(results: Results) -> list[tuple[str, str]]:
    """Give each figure's name, and its value with what explains it. The first is the one to report."""
    lines = []
    for key in _main_figures(results):
        name = heading(key)
        remark = _remark(results, key)
        lines.append((name[0].upper() + name[1:], _figure(results[key]) + (f"  ({remark})" if remark else "")))
    if "thresholds" not in results:
        return [*lines, ("Posts", str(results["posts"]))]
    lines.append(("Threshold", f"{_figure(results['threshold'])}  ({results['mode']} mode)"))
    lines.append(("Posts", f"{results['posts']}  ({results['toxic_posts']} toxic)"))
    spans = results["spans"]
    if spans:
        lines.append(("Spans", f"{_figure(spans['f1'])}  (F1 of characters in {spans['posts']} marked post(s))"))
    best = results["recommended"]
    if best:
        effects = ", ".join(f"{heading(rate)} {_figure(best[rate])}" for rate in RATES)
        lines.append(("Recommended", f"--threshold {best['threshold']:g}  ({effects})"))
    return lines


def _main_figures(results: Results) -> Sequence[str]:
    """The task's F1 ignores labels and gives 1 for each post without spans, so labelled gold does without it."""
    if "seeds" in results:
        return _main_figures(next(iter(results["seeds"].values())))
    if "auc" in results:
        return ("auc", *RATES)
    if any(label != DEFAULT_LABEL and figures["gold_spans"] for label, figures in results["labels"].items()):
        return ("span_f1", "span_precision", "span_recall", "token_f1")
    return ("f1", "precision", "recall", "span_f1", "token_f1")


def _remark(results: Results, key: str) -> str | None:
    if "seeds" in results:
        deviation = _figure(results["standard_deviation"][key]).strip()
        return f"mean of {len(results['seeds'])} seeds, standard deviation {deviation}"
    ends = results.get(f"{key}_interval")
    if ends:
        return f"95% interval {ends[0]:.4f} to {ends[1]:.4f}"
    return RATE_MEANINGS.get(key) if "auc" in results else None


def _figure(value: float | None) -> str:
    return "none  " if value is None else f"{value:.4f}"


def result_tables(results: Results) -> dict[str, ResultTable]:
    """Give the tables that follow the headlines, by name."""
    if "seeds" in results:
        return {"seeds": _table("By seed", "seed", results["seeds"], _main_figures(results))}
    tables = {}
    group_columns: Sequence[str] = JUDGED_COLUMNS
    if "auc" in results:
        tables = _judged_tables(results)
    else:
        group_columns = ["posts", *(key for key in _main_figures(results) if key.endswith("f1"))]
        if results["labels"].keys() - {DEFAULT_LABEL}:
            tables["labels"] = _table("By label", "label", results["labels"], LABEL_COLUMNS)
    for column, groups in results["by"].items():
        tables[f"by {column}"] = _table(f"By {column}", column, groups, group_columns)
    return tables


def _judged_tables(results: Results) -> dict[str, ResultTable]:
    columns = ("threshold", "flagged", *RATES)
    rows = [[row[name] for name in columns] for row in results["thresholds"]]
    tables = {"thresholds": ResultTable("What each threshold would do", columns, rows)}
    labels = results["labels"]
    label_columns = ["against", *JUDGED_COLUMNS, "threshold"]
    if any(figures["recommended_threshold"] is not None for figures in labels.values()):
        label_columns.append("recommended_threshold")
    if labels:
        tables["labels"] = _table("By each label's own score", "label", labels, label_columns)
    return tables


def _table(title: str, first_column: str, rows: Mapping[str, Results], columns: Sequence[str]) -> ResultTable:
    cells = [[name or "(blank)", *(_cell(row[column]) for column in columns)] for name, row in rows.items()]
    return ResultTable(title, (first_column, *columns), cells)


def _cell(value: Cell | list[float]) -> Cell:
    return f"{value[0]:.3f}-{value[1]:.3f}" if isinstance(value, list) else value
