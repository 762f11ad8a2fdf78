import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

from sinai_spans.text.disguises import Disguises
from sinai_spans.text.splitters import split_regex

DISGUISES = Disguises(["idiot", "stupid", "fuck", "shit", "moron", "ass", "asshole", "fool", "loser"])


def read(text):
    return Disguises.undo(split_regex(text), DISGUISES.find(text))


def undone(text):
    return [(word.text, text[word.start : word.end]) for word in read(text)]


@pytest.mark.parametrize(
    ("disguise", "word"),
    [
        *(("1d10t", "idiot"), ("!d!ot", "idiot"), ("l0ser", "loser"), ("a$$hole", "asshole"), ("@ss", "ass")),
        *(("f*ck", "fuck"), ("f***", "fuck"), ("sh#t", "shit"), ("stuuupid", "stupid"), ("fooooool", "fool")),
        *(("i d i o t", "idiot"), ("M.O.R.O.N", "moron"), ("id\u200biot", "idiot"), ("\u0456di\u043et", "idiot")),
        *(("\uff49\uff44\uff49\uff4f\uff54", "idiot"), ("st\xfapid", "stupid"), ("cl\u200down", "clown")),
    ],
)
@pytest.mark.parametrize("after", ["", "!", ", sir"])
def test_a_disguise_is_one_word_at_its_own_offsets(disguise, word, after):
    assert undone(f"\U0001f600 it's a {disguise}{after}")[3:5] == [("a", "a"), (word, disguise)]


@pytest.mark.parametrize(
    "text",
    [
        "Call 455 5417 about the A55, flight BA1770, for $5 or 45%.",
        "x = a**2 + f(*args); #include <a.h> // 0xF001",
        "J. R. R. Tolkien met Zo\xeb and Jos\xe9 in the U.S.A. at www.example.org",
        "\u041f\u0440\u0438\u0432\u0435\u0442, \u0441\u043e\u0440. Sooo good! a b c d e",
        "c l a s s i c",
        "You *idiot*! IDIOT!!",
    ],
)
def test_numbers_code_names_and_plain_words_stay(text):
    assert read(text) == split_regex(text)


@given(
    st.lists(texts | st.sampled_from(["1d10t", "i d i o t", "f***", "a\u200bss", "@", "*", "\xdf \xdf"])).map("".join)
)
def test_words_stay_in_order_and_none_is_lost(text):
    plain = split_regex(text)
    words = read(text)
    bounds = [bound for word in words for bound in (word.start, word.end)]
    assert bounds == sorted(bounds) and all(word.start < word.end <= len(text) for word in words)
    assert all(any(word.start < old.end and old.start < word.end for word in words) for old in plain)
