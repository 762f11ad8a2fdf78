"""What the release stored still opens, and gives the results that it gave."""

import json
import shutil
from pathlib import Path

import pytest

import sinai_spans
from sinai_spans.corpus.reading import read_posts
from sinai_spans.experiments.run import read_result
from sinai_spans.moderator.train.fit import pseudo_label
from sinai_spans.spans import JudgedPost, offsets_to_ranges
from sinai_spans.training.recipe import load_recipe

V1 = Path(__file__).parent / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
NEAR = 0.01  # processors differ in the last digits, which can move a few sampled panels


MODERATORS = ["moderator", "moderator-int8"]


@pytest.mark.parametrize("name", MODERATORS)
def test_a_moderator_keeps_its_verdicts(name):
    """Its spans and scores may move, as the rules that it was released with are gone."""
    detector, expected = sinai_spans.load(V1 / "models" / name), EXPECTED["models"][name]
    assert (list(detector.labels), detector.threshold) == (expected["labels"], expected["threshold"])
    for found, then in zip(detector.detect_many(EXPECTED["texts"]), expected["moderation"], strict=True):
        assert found.toxic == bool(then["spans"]), found.text
        assert list(found.label_scores) == list(then["label_scores"])


@pytest.mark.parametrize("name", [name for name in EXPECTED["models"] if name not in MODERATORS])
def test_a_model_folder(name):
    detector, expected = sinai_spans.load(V1 / "models" / name), EXPECTED["models"][name]
    assert (list(detector.labels), detector.threshold) == (expected["labels"], expected["threshold"])
    for mode in ("moderation", "benchmark"):
        for found, then in zip(detector.detect_many(EXPECTED["texts"], mode=mode), expected[mode], strict=True):
            assert [[span.start, span.end, span.label] for span in found.spans] == then["spans"]
            assert found.score == pytest.approx(then["score"], abs=NEAR)
            assert found.label_scores == pytest.approx(then["label_scores"], abs=NEAR)


@pytest.mark.parametrize("recipe", EXPECTED["checkpoints"])
def test_a_checkpoint_resumes_with_the_command_that_began_it(recipe, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(V1)
    expected, output = EXPECTED["checkpoints"][recipe], shutil.copytree(V1 / "checkpoints" / recipe, tmp_path / "run")
    files = "--train", "train.conll", "--dev", "dev.csv", "--output", output, "--cache", tmp_path
    reply = cli("train", recipe, *files, "--resume", *(f"--set={item}" for item in expected["set"]))
    assert (reply.code, "Resuming at epoch 2" in reply.err) == (0, True), reply.err
    history = json.loads((output / "config.json").read_text())["outcome"]["history"]
    assert [epoch["loss"] for epoch in history] == pytest.approx(expected["losses"], rel=0.01)


def test_a_saved_flair_tagger():
    from flair.data import Sentence, Token
    from flair.models import SequenceTagger

    import sinai_spans.embeddings.stack  # noqa: F401

    words = {"You": 0, "are": 4, "an": 8, "idiot": 11, ".": 16}
    sentence = Sentence([Token(word, start_position=start) for word, start in words.items()])
    SequenceTagger.load(V1 / "flair-tagger.pt").predict(sentence)
    spans = sentence.get_spans("toxic")
    assert [[span.start_position, span.end_position, span.tag] for span in spans] == EXPECTED["flair"]


def test_conll():
    posts = read_posts(V1 / "posts.conll")
    assert [[post.text, list(map(list, offsets_to_ranges(post.offsets)))] for post in posts] == EXPECTED["conll"]


def test_the_pages_download():
    posts = read_posts(V1 / "download.jsonl")
    assert [(post.text, post.raters) for post in posts] == [
        ("\U0001f600 You idiot", (((6, 11, "insult"),),)),
        ("Good morning.", ((),)),
    ]


def test_a_result():
    result = read_result(V1)
    assert (result.recipe, round(result.test_f1, 4), result.data.test.posts) == ("lexicon", 0.635, 2000)


def test_a_teachers_lessons(tmp_path):
    settings = load_recipe("default", [f"teacher={V1 / 'lessons.json'}"]).settings
    posts, _ = pseudo_label([JudgedPost(text, source="civil") for text in EXPECTED["lessons"]], settings, tmp_path)
    bounds = {post.text: [[at for span in rater for at in span[:2]] for rater in post.raters] for post in posts}
    assert bounds == EXPECTED["lessons"]
