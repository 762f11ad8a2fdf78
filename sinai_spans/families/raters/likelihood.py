"""The likelihood of raters' own spans under the model of `decoding/raters.py`, in torch so that it has a gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding.raters import Columns

IMPOSSIBLE = -1e4  # finite, so that no gradient is NaN


def annotations_to_targets(annotations: Sequence[Sequence[tuple[int, int]]], words: int) -> Tensor:
    """(raters, 3, words): where each rater's word ranges start, lie and end."""
    targets = torch.zeros(len(annotations), 3, words, dtype=torch.bool)
    for (starts, insides, ends), ranges in zip(targets, annotations, strict=True):
        for first, stop in ranges:
            starts[first] = True
            insides[first:stop] = True
            ends[stop - 1] = True
    return targets


def log_likelihoods(
    scores: Sequence[Tensor],
    labels: Sequence[Tensor],
    rater_components: int,
    post_components: int,
    *,
    clean_posts: bool,
) -> Tensor:
    """Of all the raters of each post together, (posts,). `scores` holds (words, columns) for each post."""
    padded = pad_sequence(list(scores), batch_first=True)
    lengths = torch.tensor([len(part) for part in scores], device=padded.device)
    words = Columns.split(padded, rater_components, post_components)  # each (posts, words, rater_components)
    means = padded.sum(1) / lengths[:, None]
    post = Columns.split(means, rater_components, post_components)  # each (posts, rater_components)
    total = _log_total(words, post.penalty, lengths)
    if clean_posts:
        total = torch.logaddexp(total, post.empty)

    marks = torch.zeros(len(labels), max(map(len, labels)), 3, padded.shape[1])
    for row, found in zip(marks, labels, strict=True):
        row[: len(found), :, : found.shape[2]] = found
    marks = marks.to(padded.device)
    spans = marks[:, :, 0].sum(2, keepdim=True)  # (posts, raters, 1)
    word_scores = torch.cat([words.start, words.inside, words.end], 1)
    weights = marks.flatten(2) @ word_scores  # (posts, raters, rater_components)
    weights = torch.where(spans > 0, weights + (spans - 1) * post.penalty[:, None], post.empty[:, None])

    priors = post.rater_weights.unflatten(1, (post_components, rater_components)).log_softmax(2)
    by_component = weights - total[:, None]
    by_rater = (by_component[:, :, None] + priors[:, None]).logsumexp(3)  # (posts, raters, post_components)
    present = torch.arange(marks.shape[1]) < torch.tensor(list(map(len, labels)))[:, None]
    by_post_component = (by_rater * present[:, :, None].to(padded.device)).sum(1)
    likelihoods: Tensor = (by_post_component + post.post_weights.log_softmax(1)).logsumexp(1)
    return likelihoods


def _log_total(words: Columns, penalty: Tensor, lengths: Tensor) -> Tensor:
    """The log weight of all annotations with a span, (posts, rater_components). No span can end in the padding."""
    padding = torch.arange(words.end.shape[1], device=lengths.device) >= lengths[:, None]
    ends = words.end.masked_fill(padding[:, :, None], IMPOSSIBLE)
    # As in `decoding/span_crf.py`: from each word on, the log weight of one or more spans, and of one under way.
    any_span = torch.full_like(penalty, IMPOSSIBLE)
    open_span = torch.full_like(penalty, IMPOSSIBLE)
    by_word = list(zip(words.start.unbind(1), words.inside.unbind(1), ends.unbind(1), strict=True))
    for start, inside, end in reversed(by_word):
        closing = end + torch.nn.functional.softplus(any_span + penalty)
        open_span = inside + torch.logaddexp(closing, open_span)
        any_span = torch.logaddexp(any_span, start + open_span)
    return any_span
