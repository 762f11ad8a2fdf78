import pytest
from hypothesis import given
from strategies import texts

from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.links import find_links

ANALYZER = Analyzer("unicode", lowercase=True, skip_links=True)


@pytest.mark.parametrize(
    "link",
    [
        "https://example.com/idiot?x=1&y=(2)",
        "WWW.example.org/дурак",
        "example.com",
        "example.it/moron",
        "jerk@example.org",
        "@dumb_fool.99",
        "@fool@social.example",
        "u/idiot",
        "<@!1234>",
        "<a:idiot:1234>",
        ":dumb_face:",
    ],
)
def test_a_link_is_no_word(link):
    text = f"See {link}, Fool ({link})."
    assert [text[start:end] for start, end in find_links(text)] == [link, link]
    assert ANALYZER.word_texts(Post(text)) == ["see", ",", "fool", "(", ")", "."]


@pytest.mark.parametrize("text", ["you idiot.it is bad", "b@stard", "f@@k", "and/or", "note:idiot: yes", "at 10:30:15"])
def test_prose_is_no_link(text):
    assert find_links(text) == []


def test_chinese_ends_a_link():
    assert ANALYZER.word_texts(Post("@user你 http://example.com傻")) == ["你", "傻"]


@given(texts)
def test_words_are_the_same_with_and_without_offsets(text):
    assert ANALYZER.word_texts(Post(text)) == [word.text for word in ANALYZER.words(Post(text))]
