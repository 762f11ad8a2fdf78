"""The moderator, on a tiny encoder, in torch and exported."""

import json
import shutil

import numpy as np
import pytest
from corpora import write_csv, write_rater_folder

import sinai_spans
from sinai_spans import InputError
from sinai_spans.export.run import export_model
from sinai_spans.formats.posts import read_posts
from sinai_spans.moderation.calibration import log_odds
from sinai_spans.training.moderator import pseudo_labels as teacher
from sinai_spans.training.moderator.calibration import fit_calibration
from sinai_spans.training.moderator.context import embed_in_context
from sinai_spans.training.moderator.patterns import pattern_posts
from sinai_spans.training.moderator.sources import read_sources
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

CLEAN, RUDE = "The pool opens on Monday.", "You are an idiot."


@pytest.fixture(scope="module")
def data(sample, tmp_path_factory):
    folder, posts = tmp_path_factory.mktemp("data"), read_posts(sample.train_file)
    write_rater_folder(folder / "raters", [post for post in posts if post.offsets])
    clean = ["".join(c for at, c in enumerate(post.text) if at not in post.offsets) for post in posts]
    rows = [(f"{post.text} Well.", 1, "news") for post in posts if post.offsets] + [(text, 0, "news") for text in clean]
    rows += [(f"{text} Well.", 0, "llm_moderation") for text in clean]
    write_csv(folder / "civil_comments/posts.csv", [("text", "label", "source"), *rows])
    write_csv(folder / "hatexplain/train.csv", [("text", "label"), ("stupid people", 1), ("damned nice", 0)])
    rows = [(f"{who} {number}", 0, "many") for who in ("tall", "deaf") for number in range(50)]
    rows += [("hug a friend", 0, "few"), ("being tall is fine", 0, "being_adj")]
    write_csv(folder / "identity_templates/templates.csv", [("text", "label", "template"), *rows])
    return folder


@pytest.fixture(scope="module")
def recipe(sample, rater_model):
    few = "sources.patterns.sample=4", "sources.patterns.buried=0", "sources.raters.buried=10"
    return sample.recipe("default", f"teacher={rater_model}", "sources.templates.sample=5", "epochs=6", *few)


@pytest.fixture(scope="module")
def folders(sample, data, recipe):
    train(recipe, [data], data / "torch", cache=data / "cache", dev_file=sample.trial)
    export_model(data / "torch", data / "int8", [CLEAN, RUDE], "two posts")
    return data


@pytest.fixture(scope="module", params=["torch", "int8"])
def detector(request, folders):
    return sinai_spans.load(folders / request.param)


def test_a_clean_post_has_no_span_and_a_toxic_one_a_labelled_span(detector):
    clean, rude, blank = detector.detect_many([CLEAN, RUDE, " \n"])
    assert (clean.toxic, clean.spans, blank.score) == (False, (), 0)
    assert [(span.text, span.label) for span in rude.spans] == [("idiot", "insult")]
    assert clean.score < rude.score >= rude.label_scores["insult"] > 2 * rude.label_scores["threat"]
    assert list(blank.label_scores) == ["insult", "profanity", "threat", "identity_attack", "other"]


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


def test_a_post_leaves_early_only_when_safely_under_the_threshold(folders, monkeypatch):
    detector, ran = sinai_spans.load(folders / "int8"), []
    model = detector._model
    stages = model.stages
    monkeypatch.setattr(model, "stages", lambda window: (ran.append(1) or found for found in stages(window)))

    def stages_run(text, **options):
        ran.clear()
        detector.detect(text, **options)
        return len(ran)

    assert stages_run(CLEAN) < 3
    assert stages_run(RUDE) == stages_run(CLEAN, mode="benchmark") == stages_run(CLEAN, threshold=1e-9) == 3


def test_exported_scores_are_near_the_originals_and_the_same_in_any_batch(folders, sample):
    texts = [post.text for post in read_posts(sample.test)]
    before, after = (sinai_spans.load(folders / name, threads=2) for name in ("torch", "int8"))
    found = list(after.detect_many(texts, mode="benchmark"))
    assert [d.score for d in found] == pytest.approx(
        [d.score for d in before.detect_many(texts, mode="benchmark")], abs=0.05
    )
    assert list(after.detect_many(texts)) == list(map(after.detect, texts))


def test_the_commands_follow_the_mode(cli, folders, tmp_path):
    gold, model = write_csv(tmp_path / "gold.csv", [("spans", "text"), ([], CLEAN)]), ("--model", folders / "int8")
    assert "insult" in json.loads(cli("detect", RUDE, *model, "--format", "jsonl").out)["label_scores"]
    scores = [cli("evaluate", gold, *model, "--json", "--threshold", 0.9, "--mode", "moderation").out]
    scores += [cli("evaluate", gold, *model, "--json", "--threshold", 0).out]
    assert [json.loads(found)["f1"] for found in scores] == [1, 0]


def test_sources_hold_out_whole_identities_and_patterns(sample, data, recipe):
    sources = read_sources(data, recipe.settings, read_posts(sample.trial))
    templates, civil = sources["templates"], sources["civil"]
    assert sorted(post.group for post in templates.train) == ["few", *["many"] * 4]
    assert not [post for post in templates.train if "deaf" in post.text]
    assert [post.text for post in sources["hatexplain"].train + sources["hatexplain"].held_out] == ["stupid people"]
    assert (len(templates.held_out), templates.calibration) == (51, [])
    assert {post.group for post in civil.calibration + civil.held_out} == {"news"}
    parts = [{post.text for post in part} for part in (civil.train, civil.calibration, civil.held_out)]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_the_teachers_lessons_are_kept_and_stand_in_for_it(folders, recipe, sample, tmp_path, monkeypatch):
    posts = read_sources(folders, recipe.settings, [])["civil"].train[:60]
    taught, origin = teacher.pseudo_label(posts, recipe.settings, tmp_path)
    assert [bool(post.raters) for post in taught] == [post.toxic for post in posts]
    assert "idiot" in {
        post.text[mark.start : mark.end] for post in taught for annotation in post.raters for mark in annotation
    }
    monkeypatch.setattr(teacher, "load_model", None)
    copy = shutil.copy(next(tmp_path.glob("lessons-*.json")), tmp_path / "copy.json")
    for settings in (recipe.settings, sample.recipe("default", f"teacher={copy}").settings):
        assert teacher.pseudo_label(posts, settings, tmp_path) == (taught, origin)
    with pytest.raises(InputError, match="no teacher"):
        teacher.pseudo_label(posts, sample.recipe("default", "teacher=absent").settings, tmp_path)


def test_calibration_recovers_a_streams_odds_from_balanced_posts():
    random, settings = np.random.default_rng(0), load_recipe("default").settings
    toxic = np.arange(40_000) % 2 == 0
    last = random.normal(3 * toxic - 1.5)  # so a balanced post's log odds are 3 * last
    logits = np.stack([last + random.normal(size=len(last)), last], 1)
    gate = fit_calibration(logits, toxic, settings)
    early, final = (scale.slope * column + scale.intercept for scale, column in zip(gate.scales, logits.T, strict=True))
    assert (gate.scales[1].slope, gate.scales[1].intercept) == pytest.approx(
        (3, log_odds(settings.toxic_share)), abs=0.1
    )
    flagged = final >= log_odds(gate.threshold)
    assert flagged[~toxic].mean() == pytest.approx(settings.false_alarms, abs=1e-3)
    left = early < log_odds(gate.threshold) - gate.scales[0].margin
    assert left[flagged & toxic].mean() == pytest.approx(settings.exit_loss, abs=1e-3)


def test_a_shallower_encoder_is_saved_shallow(sample, tmp_path):
    sample.train("raters-minilm", tmp_path, "depth=1", "epochs=1")
    assert len(sinai_spans.load(tmp_path)._model.encoder.stack) == 1


def test_buried_posts_keep_their_verdict_and_spans():
    posts = [post for post in pattern_posts() if post.group == "fold1"]
    buried = embed_in_context(posts, [f"{CLEAN} {CLEAN}" * 4], 50, 0)

    def verdict(post):
        return post.toxic, *(post.text[start:end] for annotation in post.raters for start, end, _ in annotation)

    assert len(buried) == 50 and {post.toxic for post in buried} == {True, False}
    assert all(len(post.text.split()) > 30 for post in buried)
    assert set(map(verdict, buried)) <= set(map(verdict, posts))


def test_every_pattern_is_filled_and_marked_as_its_verdict_says():
    for post in pattern_posts():
        assert not set("{}[]") & set(post.text)
        assert post.toxic == bool(post.raters)
