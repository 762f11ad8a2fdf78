"""Flair's classes, imported without its side effects on logging.

`import flair` calls `dictConfig`, which closes the host program's handlers and sends Flair's messages to stdout.
"""

from unittest import mock

with mock.patch("logging.config.dictConfig"):
    import flair
    from flair.data import Dictionary, Sentence, Token
    from flair.embeddings import StackedEmbeddings, TokenEmbeddings
    from flair.embeddings.base import register_embeddings
    from flair.models import SequenceTagger

__all__ = [
    "Dictionary",
    "Sentence",
    "SequenceTagger",
    "StackedEmbeddings",
    "Token",
    "TokenEmbeddings",
    "flair",
    "register_embeddings",
]
