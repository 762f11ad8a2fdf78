"""Flair's classes, imported without harm to the host program's logging.

`import flair` calls `dictConfig`, which closes every handler that the program has. Here Flair's logger gets the same
settings by other means, so that its messages and its `training.log` are as they always are.
"""

# ruff: noqa: F401  (the rest of the package imports Flair's classes from here)
import logging
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from unittest import mock

import torch

_FLAIR_LOG = logging.getLogger("flair")
_USING_FLAIR = threading.RLock()


def _set_up_log(config: object) -> None:
    console = logging.StreamHandler(sys.stdout)
    console.setFormatter(logging.Formatter("%(asctime)-15s %(message)s"))
    _FLAIR_LOG.addHandler(console)
    _FLAIR_LOG.setLevel(logging.INFO)
    _FLAIR_LOG.propagate = False


with mock.patch("logging.config.dictConfig", _set_up_log):
    import flair
    from flair.data import Dictionary, Sentence, Token
    from flair.embeddings import (
        CharacterEmbeddings,
        FlairEmbeddings,
        StackedEmbeddings,
        TokenEmbeddings,
        TransformerEmbeddings,
        TransformerWordEmbeddings,
        WordEmbeddings,
    )
    from flair.embeddings.base import Embeddings, register_embeddings
    from flair.models import LanguageModel, SequenceTagger, TokenClassifier


@contextmanager
def flair_device(device: torch.device) -> Iterator[None]:
    """Flair puts everything on one global device, so this block has Flair to itself and then restores that.

    What Flair says of our own calls in the block is dropped, since it would land among a command's output.
    """
    thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with _USING_FLAIR, mock.patch.object(flair, "device", device):
        _FLAIR_LOG.addFilter(is_of_another_thread)
        try:
            yield
        finally:
            _FLAIR_LOG.removeFilter(is_of_another_thread)


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Run a user's tagger or embeddings where they are, without dropout, and then leave them as they were."""
    device = next((weight.device for weight in reversed(list(module.parameters()))), flair.device)
    with flair_device(device), torch.no_grad():
        modes = {part: part.training for part in module.modules()}
        module.eval()
        try:
            yield
        finally:
            for part, mode in modes.items():
                part.training = mode


def to_dictionary(items: Iterable[str], *, add_unk: bool = False) -> Dictionary:
    """Flair's numbering of these tags or characters. With `add_unk`, number 0 is for any other."""
    dictionary = Dictionary(add_unk=add_unk)
    for item in items:
        dictionary.add_item(item)
    return dictionary


def to_sentence(words: Sequence[str], starts: Sequence[int] = ()) -> Sentence:
    """These words at their `starts`, or else a space apart. From a string, Flair would drop some characters."""
    starts = starts or list(accumulate((len(word) + 1 for word in words), initial=0))
    tokens = []
    for word, start, following in zip(words, starts, [*starts[1:], 0], strict=False):
        spelling = word.encode("utf-8", "replace").decode()
        tokens.append(Token(spelling, whitespace_after=following - start - len(word), start_position=start))
    return Sentence(tokens)  # which puts no space after the last token
