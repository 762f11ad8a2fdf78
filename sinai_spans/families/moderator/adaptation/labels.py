"""Learning which label a toxic passage has, where a site's file says so in its spans or its columns."""

import logging
from collections import Counter

import numpy as np

from sinai_spans.corpus.labelled import KINDS
from sinai_spans.errors import excerpt
from sinai_spans.families.moderator.adaptation.adapter import MOST_LOG_ODDS, Head
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.regression import Array, Prior, fit_regression
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost
from sinai_spans.tables.columns import fold_name

log = logging.getLogger(__name__)
MIN_POSTS = 5
MOST_LABELS = 12
ANCHOR_WEIGHT = 0.1
PRIOR = Prior(states=3, ngrams=20)


def fit_label_heads(examples: Examples, blamed: Array) -> dict[str, Head]:
    """A post's labels fall on its `blamed` passage.

    The toxic anchors show what each label is not, which a site that uses only one of them never does.
    """
    spellings = KINDS | {fold_name(label): label for label in examples.label_odds}
    shares = [_shares(post, spellings) if post.toxic else {} for post in examples.posts]
    own_shares = shares[: examples.own.sum()]
    counts = Counter(label for found in own_shares for label, share in found.items() if share >= 0.5)
    learnt = [label for label, count in counts.most_common(MOST_LABELS) if count >= MIN_POSTS]
    rare = [excerpt(label) for label in counts if label not in learnt and label not in examples.label_odds]
    if rare:
        log.warning(
            "These labels are not learnt, and their posts count only as toxic: %s. A label needs %d posts, and at "
            "most %d are learnt.",
            ", ".join(rare[:MOST_LABELS]),
            MIN_POSTS,
            MOST_LABELS,
        )

    own = examples.rows.spread(examples.own)
    heads = {}
    for label in learnt:
        is_rated = np.array([label in found or any(found.values()) for found in shares])
        weights = np.zeros(len(own))
        weights[blamed] = is_rated * np.where(examples.own, 1.0, ANCHOR_WEIGHT)
        targets = examples.rows.spread(np.array([found.get(label, 0.0) for found in shares]))
        inputs = examples.label_odds.get(label, np.full(len(own), -MOST_LOG_ODDS))
        regression = fit_regression(examples.features, inputs, targets, weights, own, PRIOR)
        heads[label] = examples.projection.head(regression, examples.features.buckets)
    return heads


def _shares(post: JudgedPost, spellings: dict[str, str]) -> dict[str, float]:
    """The share of raters for each rated label. A span that is only `toxic` has none."""
    marked = [span.label for span in post.spans if fold_name(span.label) != DEFAULT_LABEL]
    return {spellings.setdefault(fold_name(label), label): 1.0 for label in marked} | dict(post.kinds)
