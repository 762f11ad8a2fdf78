"""Fitting the regression on n-grams, apart from the network and on all the posts that are not held out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from sinai_spans.decoding.raters import Floats
from sinai_spans.families.moderator.ngrams import BUCKETS, NgramRegression, ngram_buckets
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.text.decoration import without_decoration

PENALTY = 1 / 3  # on half the squared weights, against the sum of the posts' losses
SOURCE_POSTS = 6000  # a larger source weighs as much as one of this size
ITERATIONS = 60


def fit_ngram_regression(posts: Sequence[JudgedPost], settings: ModeratorSettings) -> NgramRegression:
    """Each source and language has a bias, which is dropped, so that its toxic share is not learnt as a prior."""
    analyzer = settings.analyzer()
    word_ids: dict[str, int] = defaultdict(count().__next__)
    texts = (without_decoration(post.text) if settings.skip_decoration else post.text for post in posts)
    words = _binary_matrix(
        [word_ids[word] for word in dict.fromkeys(analyzer.word_texts(Post(text)))] for text in texts
    )
    ngrams = _binary_matrix(map(ngram_buckets, word_ids), BUCKETS)

    # The features are the product of the two matrices, which is many times their size and so is never formed.
    used = np.unique(ngrams.indices)
    ngrams = ngrams[:, used]
    uses = ngrams.T @ words.sum(axis=0)
    rarity = 1 + np.log((1 + len(posts)) / (1 + np.minimum(uses, len(posts))))
    rarity /= np.sqrt(np.average(rarity**2, weights=uses))
    lengths = np.sqrt(np.maximum(words @ ngrams.sum(axis=1), 1))

    toxic = np.array([post.toxic for post in posts])
    _, groups = np.unique([f"{post.source} {post.language}" for post in posts], return_inverse=True)
    sizes = np.bincount(groups)
    post_weights = np.minimum(SOURCE_POSTS / sizes, 1)[groups]
    # Unscaled, the biases would have far steeper gradients than the weights, and the fit would take much longer.
    bias_scales = 3 / np.sqrt(np.minimum(sizes, SOURCE_POSTS))

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(values, [len(used)])
        logits = words @ (ngrams @ (rarity * weights)) / lengths + (bias_scales * biases)[groups]
        loss = post_weights @ np.logaddexp(0, np.where(toxic, -logits, logits)) + PENALTY * (weights @ weights) / 2
        errors = post_weights * (expit(logits) - toxic)
        by_weight = rarity * (ngrams.T @ (words.T @ (errors / lengths))) + PENALTY * weights
        return loss, np.concatenate([by_weight, bias_scales * np.bincount(groups, errors)])

    start = np.zeros(len(used) + len(sizes))
    fitted = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    weights = np.zeros(BUCKETS)
    weights[used] = rarity * fitted.x[: len(used)]
    return NgramRegression.rounded(weights)


def _binary_matrix(rows: Iterable[list[int]], width: int | None = None) -> csr_array:
    """A matrix with a one in each of the columns that a row lists."""
    columns: list[int] = []
    ends = [0]
    for row in rows:
        columns += row
        ends.append(len(columns))
    shape = len(ends) - 1, width or max(columns) + 1
    return csr_array((np.ones(len(columns)), np.array(columns, np.int32), np.array(ends, np.int32)), shape)
