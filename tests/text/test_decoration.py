"""Decoration never reaches the network, and an emoji takes no passage away."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.detector import model_of
from sinai_spans.text.decoration import without_decoration, without_emoji

WORDS = "you You're an idiot I kill 12 f*ck 1d10t don't l'idiot @ann_lee über привет 白痴 x.com/a?b=1 well-known"
WRAPPERS = [
    *('"{}"', "'{}'", "“{}”", "„{}“", "« {} »", "‘{}’", "「{}」", "({})", "[ {} ]", "{{{}}}", "<{} >", "（{}）"),
    *("*{}*", "**{}**", "***{}***", "_{}_", "__{}__", "~~{}~~", "`{}`", "```\n{}\n```", "||{}||"),
    *("> {}", ">>{}", "- {}", "* {}", "• {}", "1. {}", "2) {}", "## {}", "[21:04:13] {}", "{} :)"),
    *("[b]{}[/b]", "[COLOR=#ff0000]{}[/COLOR]", "[url=https://x.example/a]{}[/url]", "[quote=Ann id=3]{}[/quote]"),
]
EMOJI = ["😠", "🤡🤡", "❤️", "👍🏽", "👨‍👩‍👧", "🇩🇪", "1️⃣", "🅱️", ":rage:", ":clown_face:", "<:mad:123456>"]

words = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=6).map(" ".join)
sentences = st.builds("{}{}".format, words.filter(lambda text: text != "12"), st.sampled_from([".", "!", "?!", ""]))
posts = st.lists(sentences, min_size=1, max_size=3).map(" ".join)


@pytest.fixture(scope="module")
def detector(exported_moderator):
    return sinai_spans.load(exported_moderator)


def words_read(detector, text):
    return [passage.words for passage in model_of(detector)[1].splitter.split(text)]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_wrapper_leaves_the_words_as_they_were(detector, wrapper):
    for text in ("You're an idiot", "Go away. Now.", "go to it", "f*ck this sh**"):
        assert words_read(detector, wrapper.format(text)) == words_read(detector, text)


@given(posts, st.sampled_from(WRAPPERS), st.sampled_from("'’‘`´ʼ"))
def test_decoration_changes_no_score(detector, text, wrapper, apostrophe):
    plain = detector.detect(text)
    decorated = detector.detect(wrapper.format(text.replace("'", apostrophe)))
    assert (decorated.score, decorated.label_scores) == (plain.score, plain.label_scores)


@given(posts, st.sampled_from(EMOJI), st.data())
def test_a_post_with_emoji_scores_at_least_as_it_does_without(detector, text, emoji, data):
    chunks = text.split(" ")
    chunks.insert(data.draw(st.integers(0, len(chunks))), emoji)
    plain = detector.detect(text)
    found = detector.detect(" ".join(chunks))
    assert found.score >= plain.score and found.toxic >= plain.toxic
    assert all(found.label_scores[label] >= score for label, score in plain.label_scores.items())


def test_an_emoji_is_read_too(detector):
    assert words_read(detector, "you🖕") == [["you"], ["you", "🖕"]]
    assert words_read(detector, "🖕") == [["🖕"]]


@given(st.text("ab *_'’\"[]/b=()<>:~|-1.\n😠🇩\ufe0f", max_size=30))
def test_every_letter_that_stays_keeps_its_offset(text):
    for folded in (without_decoration(text), without_emoji(text)):
        assert all(new in (old, " ", "'") for old, new in zip(text, folded, strict=True))


@pytest.mark.parametrize(
    "text", ["f**k this sh**", "https://x.example/a_(b)_c", "{FF0000}red ~r~too", "<@123456> hi", "🇮🇩🇮🇴🇹🇽", "🅰️🆂🆂"]
)
def test_what_only_looks_like_decoration_stays(text):
    assert without_decoration(without_emoji(text)) == text


def test_a_tag_hides_no_sentence(detector):
    assert words_read(detector, "[b=you are an idiot]") == [["you", "are", "an", "idiot"]]


def test_underscores_separate_words(detector):
    assert words_read(detector, "shut_up_you_moron") == [["shut", "up", "you", "moron"]]
