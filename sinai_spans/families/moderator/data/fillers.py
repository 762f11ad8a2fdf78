"""Harmless text that training sets beside abusive and harmless sentences alike."""

from collections import defaultdict
from functools import cache
from pathlib import Path


@cache
def friendly_phrases() -> dict[str, list[str]]:
    """By language."""
    phrases: dict[str, list[str]] = defaultdict(list)
    for line in _lines("friendly.txt"):
        language, _, phrase = line.partition("|")
        phrases[language].append(phrase)
    return dict(phrases)


@cache
def harmless_names() -> list[str]:
    return [name for line in _lines("handles.txt") for name in line.split()]


@cache
def chat_words() -> list[str]:
    """Chat's short words and phrases."""
    return [phrase for line in _lines("chat.txt") for phrase in line.split(", ")]


def _lines(name: str) -> list[str]:
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
