import pytest

from sinai_spans import Detection, Span
from sinai_spans.text.masking import Mask


@pytest.mark.parametrize(
    ("options", "masked"),
    [
        ({}, "A *** ***, *****."),
        ({"replacement": "#", "labels": ["insult"]}, "A ### ###, fucks."),
        ({"style": "first-letter"}, "A f** ***, f****."),
        ({"style": "placeholder", "labels": "profanity"}, "A fat pig, [removed]."),
        ({"style": "placeholder", "replacement": "", "labels": []}, "A fat pig, fucks."),
    ],
)
def test_mask_styles(options, masked):
    spans = Span(2, 9, "fat pig", 1, "insult"), Span(11, 16, "fucks", 1, "profanity")
    assert Mask(**options).apply(Detection("A fat pig, fucks.", True, 1, spans)) == masked
