from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import posts, texts

from sinai_spans.corpus.task import marked_to_post
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.spans import Post, offsets_of, offsets_to_ranges
from sinai_spans.text.tags import TagScheme, WordSpan, word_spans_to_annotation
from sinai_spans.text.words import SPLITTERS, split_nltk, split_whitespace

OUTSIDE, BEGIN, INSIDE = range(3)
SCHEME = TagScheme()


def post_to_tags(post, words):
    return SCHEME.encode(SCHEME.gold_spans(post, words), len(words))


def tags_to_offsets(words, tags):
    return offsets_of(word_spans_to_annotation(SCHEME.decode(tags), words))


@pytest.mark.parametrize("name", SPLITTERS)
@given(texts)
def test_words_are_ordered_slices_of_the_text(name, text):
    words = SPLITTERS[name](text)
    assert all(word.text and word.text == text[word.start : word.end] for word in words)
    assert all(one.end <= other.start for one, other in pairwise(words))
    assert not any(character.isspace() for word in words for character in word.text)
    covered = {offset for word in words for offset in range(word.start, word.end)}
    assert covered >= {offset for offset, character in enumerate(text) if character.isalnum()}


@pytest.mark.parametrize(
    ("text", "by_nltk", "by_whitespace"),
    [
        ("An idiot. Yes", "An idiot . Yes", "An idiot Yes"),
        ("idiot.Nobody", "idiot . Nobody", "idiot.Nobody"),
        ("f*ck a$$hole", "f*ck a$$hole", "f*ck a$$hole"),
        ("\"Don't\" -- he's", "\" Do n't \" -- he 's", "Don't he's"),
        ("«ngu» người…", "« ngu » người …", "ngu người"),
    ],
)
def test_splitting(text, by_nltk, by_whitespace):
    assert [word.text for word in split_nltk(text)] == by_nltk.split()
    assert [word.text for word in split_whitespace(text)] == by_whitespace.split()


@given(texts)
def test_nltk_and_the_standard_library_agree_on_words(text):
    assert split_nltk(text) == SPLITTERS["regex"](text)


@given(st.frozensets(st.integers(0, 30)))
def test_ranges_are_the_fewest_that_hold_the_offsets(offsets):
    ranges = offsets_to_ranges(offsets)
    assert {offset for start, end in ranges for offset in range(start, end)} == offsets
    assert all(one[1] < other[0] for one, other in pairwise(ranges))


@given(posts())
def test_tags_are_well_formed_and_survive_decoding(post):
    words = split_nltk(post.text)
    tags = post_to_tags(post, words)
    assert (OUTSIDE, INSIDE) not in pairwise([OUTSIDE, *tags])
    assert post_to_tags(Post(post.text, tags_to_offsets(words, tags)), words) == tags


def test_decoding_includes_the_gap_inside_a_span_but_not_between_spans():
    words = split_nltk("ab  cd ef")
    assert tags_to_offsets(words, [BEGIN, INSIDE, BEGIN]) == {0, 1, 2, 3, 4, 5, 7, 8}
    assert tags_to_offsets(words, [OUTSIDE, INSIDE, OUTSIDE]) == {4, 5}


def test_a_span_that_cuts_a_word_claims_it_from_half_on():
    post = marked_to_post("[[mor]]ons a[[b]]cd")
    assert post_to_tags(post, split_nltk(post.text)) == [BEGIN, OUTSIDE]


def test_a_threshold_joins_words_across_white_space_alone():
    text = "stupid idiot, moron ok"
    detection = Tagging(text, split_whitespace(text), [0.5, 1.0, 0.9, 0.4]).at_threshold(0.5).detection()
    assert [(span.text, span.score) for span in detection.spans] == [("stupid idiot", 0.75), ("moron", 0.9)]
    assert (detection.toxic, detection.score) == (True, 1.0)


def test_a_threshold_replaces_the_models_own_tags():
    tagging = Tagging("a b", split_nltk("a b"), [0.3, 0.6], [WordSpan(0, 1)])
    assert [span.text for span in tagging.detection().spans] == ["a"]
    assert [span.text for span in tagging.at_threshold(0.5).detection().spans] == ["b"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("你是傻逼，滚！OK", "你 是 傻 逼 ， 滚 ！ OK"),
        ("バカだね。", "バ カ だ ね 。"),
        ("ไอ้เหี้ยมาก", "ไอ้ เหี้ ย มา ก"),
        ("तुम बेवकूफ़ हो।", "तुम बेवकूफ़ हो ।"),
        ("أنت غبي، جدًا؟", "أنت غبي ، جدًا ؟"),
        ("Don't f*ck l'idiot 3.5", "Don't f*ck l ' idiot 3.5"),
        ("no🖕🏽👨\u200d👩\u200d👧🇫🇷🇩🇪", "no 🖕🏽 👨\u200d👩\u200d👧 🇫🇷 🇩🇪"),
    ],
)
def test_words_in_any_script(text, words):
    assert [word.text for word in SPLITTERS["unicode"](text)] == words.split()


def test_treebank_words_keep_their_quotes_and_end_at_a_sentence():
    words = SPLITTERS["treebank"]("He's \"an idiot\". I cannot, ''moron''. Yes")
    assert " ".join(word.text for word in words) == "He 's \" an idiot \" . I can not , '' moron '' . Yes"
