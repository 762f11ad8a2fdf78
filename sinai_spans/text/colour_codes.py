"""The codes that colour a game's chat, such as `&4`, `§c`, `^1` and `{FF0000}`. Players do not see them."""

import re
from collections.abc import Callable, Iterator

_HEX = "[0-9A-Fa-f]"
_STYLE = "[0-9A-FK-ORXa-fk-orx]"
_LETTER = r"[^\W\d_]"
# Nothing else is written like these.
_UNMISTAKABLE = "|".join(
    [
        rf"\{{#?{_HEX}{{6}}\}}",
        rf"&#{_HEX}{{6}}(?!;)",
        rf"\|c{_HEX}{{8}}",
        r"~[a-z]~",
        r"\x03\d{1,2}(?:,\d{1,2})?",  # IRC
        r"\x1b\[[\d;]{0,20}m",  # a terminal
        r"§[a-fk-orx]",
    ]
)
_CODE = re.compile(rf"{_UNMISTAKABLE}|[&§]{_STYLE}|\^\d|\|r")
# The short codes also stand in "R&D", "x^2", "§12" and "&amp;", so they count only in a run that has a sure one.
_ENTITY = "&(?:amp|apos|lt|nbsp|[lr][sd]quo|[mn]dash);"
_SURE_CODE = re.compile(
    "|".join(
        [
            _UNMISTAKABLE,
            rf"(?<![^\W_])(?!{_ENTITY})(?:[&§]{_STYLE}|\^\d)(?=\d?{_LETTER}[\w*@$!]|{_LETTER}|[&§^@])",
            rf"[&§^]\d(?={_LETTER}{{3}})",
        ]
    )
)
_RUN = re.compile(r"\S+")
_WORD = re.compile(r"\w{1,40}")
_HINT = re.compile(r"[&§^{|~\x03\x1b]")


def find_colour_codes(text: str, is_listed: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    """The `[start, end)` of each, in order. A letter that begins a listed word is no code: `&fuck`."""
    if not _HINT.search(text):
        return
    for run in _RUN.finditer(text):
        if not _SURE_CODE.search(run[0]):
            continue
        for code in _CODE.finditer(text, run.start(), run.end()):
            word = _WORD.match(text, code.start() + 1)
            if code[0][0] == "&" and word and word[0].isalpha() and is_listed(word[0]):
                continue
            yield code.span()
