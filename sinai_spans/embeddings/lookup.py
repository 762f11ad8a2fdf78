"""From a word to the rows of its embeddings. An exported tagger needs this too, so it imports no torch."""

import re
from collections.abc import Mapping

WORDS_FILE = "vocabulary.json"
ALPHABET_FILE = "characters.json"
MAX_CHARACTERS = 32  # of one word; the rest of a longer one is not read


def vector_row(word: str, rows: Mapping[str, int]) -> int:
    """The word's row under the spellings that Flair's `WordEmbeddings` tries, or -1 if it has none."""
    if word in rows:
        return rows[word]
    lower = word.lower()
    for spelling in (lower, re.sub(r"\d", "#", lower), re.sub(r"\d", "0", lower)):
        if spelling in rows:
            return rows[spelling]
    return -1


def readable(word: str) -> str:
    """The characters that a word is embedded by. Flair's dictionary holds UTF-8, which has no lone surrogates."""
    return word[:MAX_CHARACTERS].encode("utf-8", "replace").decode() or " "
