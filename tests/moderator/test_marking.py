import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.moderator.marking import abusive_words, labelled_spans, unmark_decoration
from sinai_spans.text.masking import Mask
from sinai_spans.text.words import split_unicode

LABELS = ("insult", "profanity", "threat")


@pytest.mark.parametrize(
    ("probabilities", "marked"),
    [
        ([0.0, 0.9, 0.45, 0.0, 0.45], [1, 2]),  # a doubtful word counts only beside an abusive one
        ([0.0, 0.45, 0.0, 0.0, 0.0], [1]),  # or where there is none
        ([0.0, 0.01, 0.02, 0.0, 0.0], [2, 3, 4]),  # and where no word stands out, the worst window is marked
    ],
)
def test_which_words_of_a_flagged_passage_are_marked(probabilities, marked):
    assert np.flatnonzero(abusive_words(np.array(probabilities), slice(2, 5))).tolist() == marked


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("** stupid ** _ idiot _", "stupid idiot"),
        ("idiot🤡moron 👍🏽 ❤️ fool 🖕", "idiot moron fool 🖕"),
        ("🖕 ****", "🖕 ****"),
    ],
)
def test_markdowns_signs_and_emoji_between_insults_are_not_marked(text, kept):
    words = split_unicode(text)
    marked = unmark_decoration(np.ones(len(words), bool), words)
    assert " ".join(words[index].text for index in np.flatnonzero(marked)) == kept


def test_a_mask_hides_each_word_of_its_kind_whatever_else_the_span_holds():
    text = "fool I will bloody end you"
    threat = [0, 0, 1]
    shares = np.array([[1, 0, 0], threat, threat, [0, 0.6, 0.4], threat, threat])
    spans, inner_spans = labelled_spans(np.ones(6, bool), shares, LABELS)
    found = Tagging(text, split_unicode(text), [1.0] * 6, spans, inner_spans=inner_spans).detection()
    assert [(span.text, span.label) for span in found.spans] == [("fool", "insult"), (text[5:], "threat")]
    assert Mask(labels=["profanity"]).apply(found) == "fool I will ****** end you"
    assert Mask(labels=["threat"]).apply(found) == "fool * **** ****** *** ***"
    assert Mask("placeholder", "X", ["profanity", "threat"]).apply(found) == "fool X"


@given(arrays(bool, 8), arrays(float, (8, 3), elements=st.floats(0.01, 1)))
def test_spans_cover_each_marked_word_once_and_inner_spans_lie_within_them(marked, weights):
    spans, inner_spans = labelled_spans(marked, weights / weights.sum(1, keepdims=True), LABELS)
    assert [index for first, stop, _ in spans for index in range(first, stop)] == np.flatnonzero(marked).tolist()
    assert all(marked[first:stop].all() for first, stop, _ in inner_spans)
