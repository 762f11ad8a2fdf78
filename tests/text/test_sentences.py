import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans.text.words import split_sentences, without_sentence_ends

TEXTS = st.text('ab .!?"\n。।❤/', max_size=20)


def sentences(text):
    return [text[start:end].strip() for start, end in split_sentences(text) if text[start:end].strip()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('He said "go." Why?! No…', ['He said "go', "Why", "No"]),
        ("one\r\ntwo", ["one", "two"]),
        ("好。是吗？لماذا؟ ठीक है।", ["好", "是吗", "لماذا", "ठीक है"]),
        ("sh!t costs 3.50 at a.example/x?y=1", ["sh!t costs 3.50 at a.example/x?y=1"]),
        ("Go.❤", ["Go", "❤"]),
    ],
)
def test_where_sentences_end(text, expected):
    assert sentences(text) == expected


@given(TEXTS, TEXTS)
def test_a_text_has_the_same_sentences_beside_another(one, other):
    assert sentences(f"{one}\n{other}") == sentences(one) + sentences(other)
    assert len(without_sentence_ends(one)) == len(one)
