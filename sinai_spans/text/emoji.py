"""Emoji in a text."""

import regex

_EMOJI = regex.compile(r"\p{Extended_Pictographic}[\p{Emoji_Modifier}\ufe0f\u200d]*")


def blank_emoji(text: str) -> str:
    """The text with spaces in place of its emoji, so that every other character keeps its offset."""
    return text if text.isascii() else _EMOJI.sub(lambda found: " " * len(found[0]), text)
