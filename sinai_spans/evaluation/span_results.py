"""A run's results against gold spans, as `evaluate --json` gives them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sinai_spans.evaluation import span_metric
from sinai_spans.evaluation.metric import bootstrap_means, character_scores, f1_by_post, interval
from sinai_spans.evaluation.runs import Run
from sinai_spans.spans import Post

log = logging.getLogger(__name__)
Results = dict[str, Any]
Groups = Mapping[str, Mapping[str, list[int]]]  # for each column and each value in it, the posts that have that value


def span_results(posts: Sequence[Post], run: Run, groups: Groups) -> Results:
    """Score a run against the gold spans of `posts`, as a whole, for each label and for each of the `groups`."""
    spans = span_metric.span_pairs(posts, run.annotations)
    tokens = span_metric.token_pairs(posts, spans)
    by_post = f1_by_post(posts, run.predictions)

    def of_group(members: list[int]) -> Results:
        return {
            "posts": len(members),
            "f1": float(by_post[members].mean()),
            "span_f1": span_metric.count(spans[index] for index in members).f1,
            "token_f1": span_metric.count(tokens[index] for index in members).f1,
        }

    return {
        **character_scores(posts, run.predictions),
        "f1_interval": list(interval(bootstrap_means(by_post))),
        "posts": len(posts),
        **span_metric.count(spans).scores("span"),
        "span_f1_interval": list(interval(span_metric.bootstrap_f1(spans))),
        **span_metric.count(tokens).scores("token"),
        "labels": span_metric.scores_by_label(spans, tokens),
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
