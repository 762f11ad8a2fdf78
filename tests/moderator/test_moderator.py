"""The moderator, on a tiny encoder, in torch and exported."""

import json

import pytest
from corpora import write_csv
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.corpus.reading import read_posts

CLEAN = "The pool opens on Monday."
RUDE = "You are an idiot."
TOPICS = ("sexual", "self_harm")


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
    assert detector.detect(CLEAN, mode="benchmark", threshold=0).spans[0].text == CLEAN.removesuffix(".")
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


PIECES = [CLEAN, RUDE, "Well.", "Thanks!", "fool?", "The plan is fine\n", "you", "好。", "'fool'"]
PIECES += ["an idiot", "and", "❤️"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(" ".join)


@given(TEXTS, TEXTS, st.sampled_from([". ", "! ", "\n", "。", "؟ ", "। "]))
def test_a_sentence_before_or_after_a_post_never_lowers_its_scores(detector, post, other, end):
    alone, *padded = detector.detect_many([post, other + end + post, post + end + other])
    for found in padded:
        assert found.score >= alone.score and found.toxic >= alone.toxic
        assert all(found.label_scores[kind] >= score for kind, score in alone.label_scores.items())


@given(TEXTS)
def test_no_kind_of_abuse_outscores_its_post_and_both_modes_give_one_score(detector, text):
    found = detector.detect(text)
    assert all(score <= found.score for kind, score in found.label_scores.items() if kind not in TOPICS)
    in_benchmark = detector.detect(text, mode="benchmark")
    assert (in_benchmark.score, in_benchmark.label_scores) == (found.score, found.label_scores)


def runs_of(detector, texts, monkeypatch, **options):
    """The stage of each window that the network was given."""
    scorer = detector._model.passage_scorer.scorer
    run_stage = type(scorer).run_stage
    stages = []

    def counted(stage, inputs):
        stages.extend([stage] * len(inputs))
        return run_stage(scorer, stage, inputs)

    monkeypatch.setattr(scorer, "run_stage", counted)
    list(detector.detect_many(texts, **options))
    return sorted(stages)


def test_each_sentence_leaves_for_itself_whatever_the_threshold(moderators, monkeypatch):
    safe, off = (sinai_spans.load(moderators / "int8", early_exit=name) for name in ("safe", "off"))
    clean = runs_of(safe, [CLEAN], monkeypatch)
    assert len(clean) < 3 and clean == runs_of(safe, [CLEAN], monkeypatch, threshold=0.99)
    assert runs_of(safe, [RUDE], monkeypatch) == runs_of(off, [CLEAN], monkeypatch) == [0, 1, 2]
    assert runs_of(safe, [f"{CLEAN} {RUDE}"], monkeypatch) == sorted([*clean, 0, 1, 2])


def test_identical_sentences_of_a_batch_are_scored_once_under_any_policy(moderators, monkeypatch):
    detector = sinai_spans.load(moderators / "int8", early_exit="off")
    assert runs_of(detector, [RUDE, f"{RUDE} {RUDE}", RUDE.upper()], monkeypatch) == [0, 1, 2]
    eager = detector.with_policy(sinai_spans.Policy(thresholds={"threat": 1e-30}))
    assert eager.detect(CLEAN).toxic and runs_of(eager, [CLEAN], monkeypatch) == [0, 1, 2]


def test_links_are_never_marked_and_never_move_the_score(detector):
    plain = detector.detect("You are an idiot idiot .")
    linked = detector.detect("<@123> You are an idiot idiot@a.org idiot https://example.com/idiot .")
    assert (linked.score, linked.label_scores) == (plain.score, plain.label_scores)
    assert [(span.start, span.text) for span in linked.spans] == [(18, "idiot"), (36, "idiot")]
