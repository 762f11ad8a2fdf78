"""An adapted folder of the second release still opens, and gives the results that it gave.

`v2/adapted` was written by commit `554679b`, from `v1/models/moderator-int8` and the posts of an invented game.
`v2/adapted.json` holds that commit's own results.
"""

import json
from pathlib import Path

import pytest

import sinai_spans

V2 = Path(__file__).parent / "v2"
EXPECTED = json.loads((V2 / "adapted.json").read_text())


def test_it_gives_its_verdicts_scores_and_slang():
    detector = sinai_spans.load(V2 / "adapted")
    assert (list(detector.labels), detector.threshold) == (EXPECTED["labels"], EXPECTED["threshold"])
    for found, then in zip(detector.detect_many(EXPECTED["texts"]), EXPECTED["moderation"], strict=True):
        assert found.toxic == then["toxic"]
        assert found.score == pytest.approx(then["score"], abs=0.02)
        assert found.label_scores["griefing"] == pytest.approx(then["label_scores"]["griefing"], abs=0.02)
        if "zorblat" in found.text:
            assert [[span.start, span.end, span.label] for span in found.spans] == then["spans"]


def test_it_can_be_adapted_again(tmp_path):
    posts = [(f"{word} at gate {number}", word == "frandle") for word in ("frandle", "wagon") for number in range(15)]
    detector = sinai_spans.adapt(posts, tmp_path, model=V2 / "adapted")
    assert [detector.detect(f"{word} on the hill").toxic for word in ("zorblat", "frandle", "wagon")] == [1, 1, 0]
