"""The moderator, on a tiny encoder, in torch and exported."""

import json

import pytest
from corpora import write_csv
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.corpus.formats.posts import read_posts

CLEAN, RUDE = "The pool opens on Monday.", "You are an idiot."


@pytest.fixture(scope="module", params=["torch", "int8"])
def detector(request, moderators):
    return sinai_spans.load(moderators / request.param)


def test_a_clean_post_has_no_span_and_a_toxic_one_a_labelled_span(detector):
    clean, rude, blank = detector.detect_many([CLEAN, RUDE, " \n"])
    assert (clean.toxic, clean.spans, blank.score) == (False, (), 0)
    assert [(span.text, span.label) for span in rude.spans] == [("idiot", "insult")]
    assert clean.score < rude.score and rude.label_scores["insult"] > 2 * rude.label_scores["threat"]
    assert list(blank.label_scores) == [*detector.labels, "severe"]


def test_the_threshold_is_the_posts_in_moderation_and_a_words_in_benchmark(detector, sample):
    texts = [post.text for post in read_posts(sample.test)]
    for threshold in (0, 0.01, 0.3, 1):
        assert all(
            found.toxic == (found.score >= threshold) for found in detector.detect_many(texts, threshold=threshold)
        )
    assert detector.detect(CLEAN, mode="benchmark", threshold=0).spans[0].text == CLEAN
    assert detector.detect(RUDE, mode="benchmark").score == detector.detect(RUDE).score


def test_disguises_keep_their_offsets(detector):
    for disguise in ("1d10t", "i d i o t", "id\u200biot", "idioooot"):
        assert [span.text for span in detector.detect(f"You are an {disguise}.").spans] == [disguise]


def test_abuse_anywhere_in_a_long_post_is_found_and_length_raises_no_score(detector):
    for before in (*range(3, 9), 100):
        text = f"{CLEAN} " * before + RUDE + f" {CLEAN}" * 9
        assert [span.text for span in detector.detect(text).spans] == ["idiot"]
    assert detector.detect(f"{CLEAN} " * 400).score <= detector.detect(f"{CLEAN} " * 40).score


def test_exported_scores_are_near_the_originals_and_the_same_in_any_batch(moderators, sample):
    texts = [post.text for post in read_posts(sample.test)]
    before, after = (sinai_spans.load(moderators / name, threads=2) for name in ("torch", "int8"))
    found = list(after.detect_many(texts, mode="benchmark"))
    assert [d.score for d in found] == pytest.approx(
        [d.score for d in before.detect_many(texts, mode="benchmark")], abs=0.1
    )
    assert list(after.detect_many(texts)) == list(map(after.detect, texts))


def test_the_commands_follow_the_mode(cli, moderators, tmp_path):
    gold, model = write_csv(tmp_path / "gold.csv", [("spans", "text"), ([], CLEAN)]), ("--model", moderators / "int8")
    assert "insult" in json.loads(cli("detect", RUDE, *model, "--format", "jsonl").out)["label_scores"]
    scores = [cli("evaluate", gold, *model, "--json", "--threshold", 0.9, "--mode", "moderation").out]
    scores += [cli("evaluate", gold, *model, "--json", "--threshold", 0).out]
    assert [json.loads(found)["f1"] for found in scores] == [1, 0]


@given(
    st.lists(st.sampled_from([CLEAN, RUDE, "Well.", "fool", "and the plan is fine", "\n"]), min_size=1, max_size=12),
    st.floats(1e-9, 1),
)
def test_a_score_is_the_same_at_every_threshold_and_flags_when_it_reaches_it(detector, parts, threshold):
    usual, found = (detector.detect(" ".join(parts), threshold=value) for value in (None, threshold))
    assert (found.score, found.label_scores) == (usual.score, usual.label_scores)
    assert found.toxic == bool(found.spans) == (found.score >= threshold)


def test_exits_are_a_fixed_part_of_the_model_and_can_be_turned_off(moderators, monkeypatch):
    def stages_run(text, early_exit="safe", **options):
        detector, ran = sinai_spans.load(moderators / "int8", early_exit=early_exit), []
        scorer = detector._model.scorer
        stages = scorer.stages
        monkeypatch.setattr(scorer, "stages", lambda window: (ran.append(1) or found for found in stages(window)))
        detector.detect(text, **options)
        return len(ran)

    assert stages_run(CLEAN) == stages_run(CLEAN, threshold=0.99) < 3
    assert stages_run(RUDE) == stages_run(CLEAN, mode="benchmark") == stages_run(CLEAN, "off") == 3


def test_links_are_never_marked_and_never_move_the_score(detector):
    plain = detector.detect("You are an idiot idiot .")
    linked = detector.detect("<@123> You are an idiot idiot@a.org idiot https://example.com/idiot .")
    assert (linked.score, linked.label_scores) == (plain.score, plain.label_scores)
    assert [(span.start, span.text) for span in linked.spans] == [(18, "idiot"), (36, "idiot")]
