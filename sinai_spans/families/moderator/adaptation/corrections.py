"""The moderators' own verdicts, kept as hashes of passages wherever a model would give another."""

from collections import defaultdict

import numpy as np

from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.regression import Array

RECURRING_WORDS = 3  # a sentence with no more words than this, such as "Thank you", stands in many harmless posts


def blamed_rows(examples: Examples, scores: Array, threshold: float, has_span: Array) -> Array:
    """For each post, the row of the passage that its verdict falls on if it is toxic.

    That is the one with the highest score, after four preferences. In order, they are for a passage that holds a marked
    span, one that stands in no clean post, one that was flagged before or is too long to recur by chance, and one that
    is flagged now.
    """
    keys = examples.passage_keys
    is_never_clean = ~np.isin(keys, keys[examples.rows.spread(~examples.toxic)])
    is_flagged = scores >= threshold
    was_flagged = np.array([earlier.is_flagged for earlier in examples.earlier])
    is_long = examples.word_counts > RECURRING_WORDS
    posts = examples.rows.spread(np.arange(len(examples.posts)))
    order = np.lexsort([scores, is_flagged, was_flagged | is_long, is_never_clean, has_span, posts])
    blamed: Array = order[examples.rows.starts[1:] - 1]
    return blamed


def find_corrections(examples: Examples, blamed: Array, is_flagged: Array) -> dict[int, bool]:
    """By its key, the verdict on each passage that the model gets wrong, before adaptation or after it.

    Every passage of a clean post is clean, and the `blamed` passage of a toxic post is toxic. Where posts disagree
    about a passage, the majority decides, and in a tie the last of them.
    """
    keys = examples.passage_keys.tolist()
    votes: dict[int, list[bool]] = defaultdict(list)
    disputed = set()
    for post in np.flatnonzero(examples.own).tolist():
        is_toxic = bool(examples.toxic[post])
        for row in [blamed[post]] if is_toxic else examples.rows.of(post):
            votes[keys[row]].append(is_toxic)
            if is_flagged[row] != is_toxic or examples.earlier[row].is_flagged != is_toxic:
                disputed.add(keys[row])
    return {key: _majority(votes[key]) for key in disputed}


def _majority(votes: list[bool]) -> bool:
    lead = 2 * sum(votes) - len(votes)
    return lead > 0 if lead else votes[-1]
