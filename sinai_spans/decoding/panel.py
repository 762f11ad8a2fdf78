"""From what one rater would mark to what a panel would agree on: the answer with the highest expected F1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats, Ints, sample_annotations
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.text.splitters import Word

CANDIDATES = 48  # of each kind
MAX_CELLS = 2**22  # panels times words, which bounds a very long post's memory
MIN_PANELS = 16
Masks = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Decoder:
    panel_size: int
    panels: int
    temperature: float = 1.0
    empty_margin: float = 0.0
    labels: Sequence[str] = ()

    def tag(self, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        """A word's probability is that of its being gold. Every post gets the same random numbers."""
        panels = min(self.panels, max(MIN_PANELS, MAX_CELLS // len(words)))
        panel, first, stop = self.sample_golds(raters, panels)
        # Words and the gaps between them alternate as pieces. Pieces that no gold span parts are one segment.
        cuts = np.unique(np.concatenate([[0, 2 * len(words) - 1], 2 * first, 2 * stop - 1]))
        golds = _cover(panels, len(cuts) - 1, panel, *np.searchsorted(cuts, [2 * first, 2 * stop - 1]))
        edges = np.array([(word.start, word.end) for word in words]).ravel()
        best = self._choose(golds, np.diff(edges[cuts]))
        # A span begins and ends at a word, so its edges among the pieces are twice its edges among the words.
        pieces = np.concatenate([[False], np.repeat(best, np.diff(cuts)), [False]])
        ranges = (np.flatnonzero(pieces[1:] != pieces[:-1]).reshape(-1, 2) + 1) // 2
        probabilities = np.repeat(golds.mean(0), np.diff(cuts))[::2].tolist()
        labels = dict(zip(self.labels, raters.labels.T.tolist(), strict=True))
        tagging = Tagging(text, words, probabilities, label_probabilities=labels)
        return tagging.with_ranges((first, stop) for first, stop in ranges.tolist())

    def sample_golds(self, raters: Raters, panels: int) -> tuple[Ints, Ints, Ints]:
        """The gold spans of sampled panels: each one's panel, first word and last word plus one."""
        random = np.random.default_rng(0)
        components = raters.draw_components(panels, self.panel_size, random)
        draws, first, stop = sample_annotations(
            raters.crfs.at_temperature(self.temperature), components.ravel(), random
        )
        base = raters.crfs.start.shape[1] + 1
        spans, votes = np.unique((draws // self.panel_size * base + first) * base + stop, return_counts=True)
        gold = spans[2 * votes >= self.panel_size]
        return gold // base**2, gold // base % base, gold % base

    def _choose(self, golds: Masks, lengths: Ints) -> Masks:
        """`golds` is (panels, segments). The candidates are the commonest golds and the likeliest segments."""
        packed = np.packbits(golds, 1)
        _, rows, counts = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_counts=True)
        distinct = golds[rows]
        shares = counts / len(golds)
        commonest = distinct[np.argsort(-counts, kind="stable")[:CANDIDATES]]
        levels = np.ceil(golds.mean(0) * CANDIDATES)
        likeliest = levels >= np.unique(levels[levels > 0])[:, None]
        candidates = np.concatenate([commonest[commonest.any(1)], likeliest])
        nothing = np.zeros(len(lengths), np.bool_)
        if not len(candidates):
            return nothing
        expected = _f1(candidates, distinct, lengths) @ shares
        best: Masks = candidates[expected.argmax()]
        return nothing if shares[~distinct.any(1)].sum() + self.empty_margin > expected.max() else best


def _cover(rows: int, columns: int, row: Ints, start: Ints, stop: Ints) -> Masks:
    changes = np.bincount(row * (columns + 1) + start, minlength=rows * (columns + 1))
    changes -= np.bincount(row * (columns + 1) + stop, minlength=rows * (columns + 1))
    return np.ascontiguousarray(changes.reshape(rows, -1).cumsum(1)[:, :-1] > 0)


def _f1(candidates: Masks, golds: Masks, lengths: Ints) -> Floats:
    """(candidates, golds), for candidates that are not empty. The products are of whole numbers, and so exact."""
    weighted = candidates * lengths.astype(np.float64)
    f1: Floats = 2 * (weighted @ golds.T) / (weighted.sum(1)[:, None] + golds @ lengths)
    return f1
