"""A long post's passages: what each one's score is worth, and which are decoded together."""

import math
from collections.abc import Sequence

from sinai_spans.text.subwords import Layout, Subwords, Window

USUAL_SUBWORDS = 72
MOST_WINDOWS = 16  # past which length costs no more, so that abuse is found in a post of any length
LONGEST_RUN = 32  # which bounds the decoder's memory


def split_passages(words: Sequence[str], subwords: Subwords) -> list[Window]:
    """The whole post or, where that passes one window, each sentence, since a long window dilutes abuse."""
    windows = subwords.windows(words)
    return windows if len(windows) < 2 else subwords.sentences(words)


def passage_key(passage: Window) -> tuple[int, ...]:
    return *passage.ids, -1, *passage.positions


def penalties(passages: Sequence[Window], layout: Layout, length_penalty: float) -> list[float]:
    """What is taken from the log odds of each of a post's several passages.

    More passages alone are more chances of a high score, and a short one scores higher than the same words do in a
    comment of the usual length.
    """
    windows = min(sum(len(passage.ids) for passage in passages) / layout.limit, MOST_WINDOWS)
    shared, usual = length_penalty * math.log(max(windows, 1)), min(USUAL_SUBWORDS, layout.limit / 2)
    return [shared + math.log(max(usual / len(passage.ids), 1)) for passage in passages]


def runs_to_decode(passages: Sequence[Window], layout: Layout, flagged: set[int]) -> list[list[int]]:
    """Each flagged passage with those that it overlaps, which may answer for the words that raised its score."""
    overlapping = {index for index, passage in enumerate(passages) if passage.positions[0] > len(layout.prefix)}
    near = flagged | {at - 1 for at in flagged & overlapping} | ({at + 1 for at in flagged} & overlapping)
    runs: list[list[int]] = []
    for index in sorted(near):
        if index in overlapping and index - 1 in near and not (index in flagged and len(runs[-1]) >= LONGEST_RUN):
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
