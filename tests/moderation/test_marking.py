import numpy as np

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.moderation.marking import with_every_abusive_word
from sinai_spans.text.splitters import split_unicode
from sinai_spans.text.tags import WordSpan


def test_each_abusive_word_joins_the_spans_of_the_panel():
    text = "stupid idiot and that fool"
    tagging = Tagging(text, split_unicode(text), [0.1, 0.9, 0, 0, 0.1], [WordSpan(1, 2)])
    found = with_every_abusive_word(tagging, np.array([1.0, -1, -5, -0.1, 4])).detection()
    assert [span.text for span in found.spans] == ["stupid idiot", "fool"]
    assert found.spans[1].score > 0.9
