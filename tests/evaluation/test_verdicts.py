"""The table of thresholds says what the detector really does under a policy."""

import pytest

import sinai_spans
from sinai_spans import Policy

POSTS = [
    ("You are a stupid idiot.", True),
    ("I will find you and I will kill you.", True),
    ("What the fuck is this shit.", False),
    ("Fuck, that was close. You are a moron.", True),
    ("This damn printer is broken again.", False),
    ("Thank you, zorblat.", True),
    ("He kicked the balls to the idiot.", False),
    ("I could kill for a coffee.", False),
    ("The pool opens on Monday.", False),
    ("", False),
]
POLICIES = {
    "none": Policy(),
    "early": Policy(thresholds={"threat": 0.2, "insult": 0.1}),
    "lenient": Policy(thresholds={"profanity": 0.999, "insult": 0.9}),
    "lists": Policy(block=["zorblat"], every_swear_word=True, thresholds={"profanity": 0.85}),
    "benchmark": Policy(mode="benchmark"),
}


@pytest.fixture(scope="module")
def detector():
    return sinai_spans.load(threads=1)


def assert_rows_are_true(detector, results):
    for row in results["thresholds"]:
        found = detector.detect_many([text for text, _ in POSTS], threshold=row["threshold"])
        flagged = [toxic for (_, toxic), detection in zip(POSTS, found, strict=True) if detection.toxic]
        assert (row["flagged"], row["recall"]) == (len(flagged), sum(flagged) / 4), row["threshold"]


@pytest.mark.parametrize("name", POLICIES)
def test_each_row_agrees_with_the_detector(detector, name):
    detector = detector.with_policy(POLICIES[name])
    results = sinai_spans.evaluate(POSTS, detector, max_false_alarms=0.4)
    assert_rows_are_true(detector, results)
    allowed = [row["recall"] for row in results["thresholds"] if row["false_alarms"] <= 0.4 and row["recall"]]
    assert (results["recommended"] or {}).get("recall") == max(allowed, default=None)


@pytest.mark.parametrize("own", [0.1, 1.0])
def test_so_it_does_for_a_model_without_a_post_score(lexicon, own):
    detector = sinai_spans.load(lexicon, policy=Policy(thresholds={"toxic": own}))
    assert_rows_are_true(detector, sinai_spans.evaluate(POSTS, detector))


def test_only_a_rated_label_gets_a_recommendation(detector):
    gold = [{"text": "You are a stupid idiot.", "label": 1, "insult": 1}, {"text": "Hello.", "label": 0, "insult": 0}]
    labels = sinai_spans.evaluate(gold, detector, max_false_alarms=0.5)["labels"]
    assert [label for label, figures in labels.items() if figures["recommended_threshold"] is not None] == ["insult"]
