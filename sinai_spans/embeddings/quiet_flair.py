"""Flair's classes, imported without its side effects on logging.

`import flair` calls `dictConfig`, which closes the host program's handlers and sends Flair's messages to stdout.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

import torch

with mock.patch("logging.config.dictConfig"):
    import flair
    from flair.data import Dictionary, Sentence, Token
    from flair.embeddings import CharacterEmbeddings, FlairEmbeddings, StackedEmbeddings, TokenEmbeddings
    from flair.embeddings.base import register_embeddings
    from flair.models import LanguageModel, SequenceTagger, TokenClassifier

__all__ = [
    "CharacterEmbeddings",
    "Dictionary",
    "FlairEmbeddings",
    "LanguageModel",
    "Sentence",
    "SequenceTagger",
    "StackedEmbeddings",
    "Token",
    "TokenClassifier",
    "TokenEmbeddings",
    "flair",
    "flair_device",
    "register_embeddings",
    "to_sentence",
]
_USING_FLAIR = threading.RLock()


@contextmanager
def flair_device(device: torch.device) -> Iterator[None]:
    """Flair puts everything on one global device, so this block has Flair to itself and then restores that."""
    with _USING_FLAIR, mock.patch.object(flair, "device", device):
        yield


def to_sentence(words: Sequence[str]) -> Sentence:
    """These words, a space apart. Flair would drop characters from a string, and is slow on tokens with no position."""
    tokens = []
    start = 0
    for word in words:
        tokens.append(Token(word.encode("utf-8", "replace").decode(), start_position=start))
        start += len(word) + 1
    return Sentence(tokens)
