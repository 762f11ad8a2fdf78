"""Users' text, made safe to show in a terminal."""

import re

# Controls, line separators, direction overrides and lone surrogates: a terminal would obey or choke on them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each such character spelt as its escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
