"""Where sentences end.

An end depends only on its own characters and the next one, with no list of abbreviations. A text therefore has the
same sentences whatever other sentences stand before or after it.
"""

import re

_CLOSERS = ")\\]»”’」』）"
_OTHER_STOPS = "。！？؟।۔"
_NEED_NO_SPACE = "\u2600-\u27bf\U0001f000-\U0001faff\u3040-\u9fff"  # emoji, and Chinese and Japanese characters
_SENTENCE_END = re.compile(
    "|".join(
        [
            # A stop inside a word, a number or a link ends nothing.
            rf"(?<![.!?…])[.!?…]++[\"'{_CLOSERS}]*+(?=[\s{_OTHER_STOPS}{_NEED_NO_SPACE}]|\Z)",
            rf"[{_OTHER_STOPS}]+[{_CLOSERS}]*",
            r"[\n\r\v\f\x85\u2028\u2029]+",
        ]
    )
)


def split_sentences(text: str) -> list[tuple[int, int]]:
    """The `[start, end)` of each sentence, without the punctuation or line break that ends it.

    >>> split_sentences("Hello there! Bye.")
    [(0, 11), (12, 16)]
    """
    sentences = []
    start = 0
    for ending in _SENTENCE_END.finditer(text):
        if start < ending.start():
            sentences.append((start, ending.start()))
        start = ending.end()
    if start < len(text):
        sentences.append((start, len(text)))
    return sentences


def without_sentence_ends(text: str) -> str:
    """The text as one sentence. Spaces take the place of its ends, so every other character keeps its offset."""
    return _SENTENCE_END.sub(lambda ending: " " * len(ending[0]), text)
