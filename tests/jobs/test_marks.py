from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import Detection, Span
from sinai_spans.jobs.output import marked_text
from sinai_spans.text.masking import Mask

TEXT = "abcdefgh"
PLACES = st.lists(st.integers(0, len(TEXT)), min_size=2, max_size=2, unique=True).map(sorted)


def characters_with_depths(marked):
    depth = 0
    for character in marked:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if character.isalpha():
            yield character, depth


@given(st.lists(PLACES, max_size=5))
def test_each_character_has_a_mark_for_each_span_over_it_and_is_masked_once(places):
    spans = tuple(Span(start, end, TEXT[start:end], 1.0) for start, end in sorted(places))
    detection = Detection(TEXT, bool(spans), 1.0, spans)
    wanted = [(character, sum(start <= at < end for start, end in places)) for at, character in enumerate(TEXT)]
    marked = marked_text(detection, str, lambda piece, span, depth: f"({piece})")
    assert list(characters_with_depths(marked)) == wanted
    assert Mask().apply(detection) == "".join("*" if depth else character for character, depth in wanted)
