"""The codec that reads the tags of every corpus and model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from sinai_spans.text.tags import TagCodec, TagScheme, spans_to_bio

BIOES = ["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in "XY")]


def spans(sentence, **options):
    names = sentence.split()
    return TagCodec(dict.fromkeys(names), **options).decode_names(names)


@given(st.lists(st.sampled_from(BIOES), max_size=8))
def test_any_tags_are_decoded_as_seqeval_does(tags):
    found = TagCodec(BIOES).decode_names(tags)
    assert [(label, first, stop - 1) for first, stop, label in found] == get_entities(tags)


@given(st.lists(st.integers(0, 4), max_size=8))
def test_our_own_scheme_agrees_with_the_codec_and_round_trips(tags):
    scheme = TagScheme(["E-MAIL", "PER"])
    found = scheme.decode(tags)
    assert found == TagCodec(scheme.names).decode(tags)
    assert spans_to_bio(found, len(tags)) == [scheme.names[tag] for tag in scheme.encode(found, len(tags))]
    assert scheme.decode(scheme.encode(found, len(tags))) == found


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("PERSON PERSON O PLACE", [(0, 2, "PERSON"), (3, 4, "PLACE")]),
        ("PERSON PERSON _", [(0, 2, "PERSON")]),
        ("ADJ ADJ NOUN", [(0, 1, "ADJ"), (1, 2, "ADJ"), (2, 3, "NOUN")]),
        ("NN NN O DT", [(0, 1, "NN"), (1, 2, "NN"), (3, 4, "DT")]),
        ("N S S I", [(0, 1, "N"), (1, 2, "S"), (2, 3, "S"), (3, 4, "I")]),
        ("O E-MAIL E-MAIL", [(1, 3, "E-MAIL")]),
        ("PHONE O E-MAIL U-BOAT S_BAHN", [(0, 1, "PHONE"), (2, 3, "E-MAIL"), (3, 4, "U-BOAT"), (4, 5, "S_BAHN")]),
        ("B-PER I-PER O E-MAIL", [(0, 2, "PER"), (3, 4, "E-MAIL")]),
        ("B-E-MAIL I-E-MAIL", [(0, 2, "E-MAIL")]),
        ("B-MAIL E-MAIL", [(0, 2, "MAIL")]),
        ("I-PER E-PER E-LOC", [(0, 2, "PER"), (2, 3, "LOC")]),
        ("PER_B PER_I - LOC_B", [(0, 2, "PER"), (3, 4, "LOC")]),
        ("B I O B", [(0, 2, "toxic"), (3, 4, "toxic")]),
    ],
)
def test_the_whole_set_tells_what_a_tag_means(sentence, expected):
    assert spans(sentence) == expected


def test_a_caller_may_ask_for_a_span_for_each_token():
    assert spans("N N O", span_per_token=True) == [(0, 1, "N"), (1, 2, "N")]


def test_a_bare_name_among_prefixed_ones_is_reported():
    assert TagCodec(["O", "B-PER", "I-PER", "LOC", "ORG", "<unk>"]).unprefixed == ["LOC", "ORG"]
    assert TagCodec(["O", "LOC", "ORG"]).unprefixed == []
