"""Texts that trouble splitters, tokenizers and file formats."""

from hypothesis import strategies as st

from sinai_spans.spans import Post

PIECES = [
    *("you", "idiot", "f*ck", "don't", "NA", "007", "#", '"', "''", ",", ";", ".", "...", "-EMPTY-", "[SEP]", "<pad>"),
    *("=", "'", "-5", "@", "\r", "_x000D_"),
    *(" ", "  ", "\n", "\r\n", "\t", "\xa0", "\x10", "\x1c", "\x85", "\u2028", "\u200b", "\ufeff", "\u2764\ufe0f"),
    *("\U0001f600", "e\u0301", "\u0130", "\u02dc"),
]
texts = st.lists(
    st.sampled_from(PIECES) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3), max_size=14
).map("".join)


@st.composite
def posts(draw):
    text = draw(texts)
    return Post(text, draw(st.frozensets(st.integers(0, len(text) - 1))) if text else frozenset())
