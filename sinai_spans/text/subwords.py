"""From words to what embeds them: an encoder's sub-words, the rows of word vectors, and characters.

Sub-words are made word by word, so that no offset arithmetic can misalign them.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.text.analyzer import NO_CONTEXT, Context
from sinai_spans.text.words import LONGEST_KEY, MOST_KEYS

WORDS_FILE = "vocabulary.json"
ALPHABET_FILE = "characters.json"
MAX_CHARACTERS = 32  # of one word; the rest of a longer one is not embedded
MAX_PIECES = 32  # of one word; the rest of a longer one is not shown to the encoder
MAX_WORD_CHARACTERS = 400


class Window(NamedTuple):
    """One input of the encoder, which answers for the words `first_word` onwards at `positions` of `ids`."""

    ids: tuple[int, ...]
    first_word: int
    positions: list[int]

    @property
    def words(self) -> slice:
        """The words that it answers for."""
        return slice(self.first_word, self.first_word + len(self.positions))


@dataclass(frozen=True, slots=True)
class Layout:
    """An encoder's input: its special tokens, and the `limit` of its length with them included."""

    prefix: list[int]
    suffix: list[int]
    control: list[int]
    unknown: int
    limit: int
    bare_space: int | None = None  # SentencePiece's sub-word for a space alone, if it is left out


class Subwords:
    """Cuts a post's words into windows. `encode` gives the ids of texts, with no special token added or recognised."""

    def __init__(self, layout: Layout, encode: Callable[[list[str]], list[list[int]]]) -> None:
        self.layout = layout
        self._encode = encode
        self.room = layout.limit - len(layout.prefix) - len(layout.suffix)
        if self.room < 4:
            raise InputError(f"A window of {layout.limit} sub-words leaves no room for words. Raise max_subwords.")
        self._control = frozenset(layout.control)
        self._known: dict[str, list[int]] = {}

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """One or more ids for each word. Text that spells a control token never becomes one."""
        if len(self._known) > MOST_KEYS:
            self._known = {}
        known = self._known
        new = list({word for word in words if word not in known})
        if not new:
            return [known[word] for word in words]
        # The space marks a word's start for byte-level tokenizers; the round trip removes lone surrogates.
        texts = [" " + word[:MAX_WORD_CHARACTERS].encode("utf-8", "replace").decode() for word in new]
        found = dict(zip(new, map(self._usable, self._encode(texts)), strict=True))
        known.update((word, ids) for word, ids in found.items() if len(word) <= LONGEST_KEY)
        return [known.get(word) or found[word] for word in words]

    def _usable(self, ids: list[int]) -> list[int]:
        """A word's ids without a bare space or a control token, and no more than half a window of them."""
        unknown = self.layout.unknown
        if len(ids) > 1 and ids[0] == self.layout.bare_space:
            ids = ids[1:]
        most = min(MAX_PIECES, self.room // 2)
        return [unknown if id_ in self._control else id_ for id_ in ids[:most]] or [unknown]

    def head(self, words: Sequence[str]) -> Window:
        """The first window, answering for every word in it."""
        pieces = self.pieces(words)
        stop = _fill(pieces, 0, self.room)
        return self._window(pieces, (0, stop), (0, stop))

    def windows(self, words: Sequence[str]) -> list[Window]:
        """Windows that overlap by up to a third and between them answer for each word once, in order."""
        pieces = self.pieces(words)
        if pieces and sum(map(len, pieces)) <= self.room:  # nearly every post, in a fraction of the time
            ids = (*self.layout.prefix, *chain.from_iterable(pieces), *self.layout.suffix)
            return [Window(ids, 0, list(accumulate(map(len, pieces[:-1]), initial=len(self.layout.prefix))))]
        windows = []
        start = answered = 0
        while answered < len(pieces):
            stop = _fill(pieces, start, self.room)
            following = stop  # the word at which the next window starts
            if stop < len(pieces):
                may_repeat = pieces[answered + 1 : stop][::-1]
                following -= _fill(may_repeat, 0, self.room // 3)
            handover = (following + stop + 1) // 2
            windows.append(self._window(pieces, (start, stop), (answered, handover)))
            start = following
            answered = handover
        return windows

    def parts(self, words: Sequence[str], cuts: Sequence[int] = (), context: Context = NO_CONTEXT) -> list[Window]:
        """Windows that do not overlap, and between them answer for each word.

        A window that cannot hold all the rest ends, where it can, before one of `cuts`, which are sorted word indexes.
        A post that fits one window shares it with its `context`.
        """
        pieces = self.pieces(words)
        windows = []
        start = 0
        while start < len(pieces):
            stop = _fill(pieces, start, self.room)
            reachable = cuts[bisect_right(cuts, start) : bisect_right(cuts, stop)]
            if reachable and stop < len(pieces):
                stop = reachable[-1]
            windows.append(self._window(pieces, (start, stop), (start, stop)))
            start = stop
        return [self._surrounded(windows[0], context)] if len(windows) == 1 else windows

    def _surrounded(self, window: Window, context: Context) -> Window:
        """The window, with as many of the nearest words on each side as there is room for. It answers for no more."""
        room = (self.layout.limit - len(window.ids)) // 2
        earlier = self.pieces(context.before)
        later = self.pieces(context.after)
        fitting = _fill(earlier[::-1], 0, room)
        left = list(chain.from_iterable(earlier[len(earlier) - fitting :]))
        right = chain.from_iterable(later[: _fill(later, 0, room)])
        own = window.ids[len(self.layout.prefix) : len(window.ids) - len(self.layout.suffix)]
        ids = (*self.layout.prefix, *left, *own, *right, *self.layout.suffix)
        return Window(ids, window.first_word, [position + len(left) for position in window.positions])

    def _window(self, pieces: list[list[int]], shown: tuple[int, int], answered: tuple[int, int]) -> Window:
        ids = list(self.layout.prefix)
        positions = []
        for index in range(*shown):
            if answered[0] <= index < answered[1]:
                positions.append(len(ids))
            ids += pieces[index]
        return Window((*ids, *self.layout.suffix), answered[0], positions)


def _fill(pieces: list[list[int]], start: int, room: int) -> int:
    """The word before which to stop, so that the sub-words from `start` on fit in `room`."""
    for index in range(start, len(pieces)):
        room -= len(pieces[index])
        if room < 0:
            return index
    return len(pieces)


def vector_row(rows: Mapping[str, int], word: str) -> int:
    """The word's row under the first spelling that Flair's `WordEmbeddings` would find, or -1 if it has none."""
    lower = word.lower()
    spellings = chain([word, lower], (re.sub(r"\d", digit, lower) for digit in "#0"))
    return next((rows[spelling] for spelling in spellings if spelling in rows), -1)


def readable(word: str) -> str:
    """The characters that a word is embedded by. Flair's dictionary holds UTF-8, which has no lone surrogates."""
    return word[:MAX_CHARACTERS].encode("utf-8", "replace").decode() or " "
