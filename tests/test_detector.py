import itertools
import json
import shutil
import subprocess
import sys

import pytest

import sinai_spans
from sinai_spans import InputError, Policy
from sinai_spans.models.config import FORMAT_VERSION
from sinai_spans.quiet_flair import Sentence, SequenceTagger, Token
from sinai_spans.spans import Post
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

TEXTS = [
    "You are an idiot.",
    "",
    " \n",
    "\u2764\ufe0f\u200b\U0001f600 the coach is an\r\n\r\nidiot",
    "[SEP] <pad> what a stupid plan",
    "The pool opens on Monday. " * 120 + "You are an idiot.",
]


def test_spans_are_slices_and_a_batch_equals_its_posts_alone(any_model):
    detector = sinai_spans.load(any_model)
    found = list(detector.detect_many(TEXTS))
    for text, together in zip(TEXTS, found, strict=True):
        alone = detector.detect(text)
        assert together.text == text
        assert together.toxic == bool(together.spans)
        assert all(span.text == text[span.start : span.end] and 0 < span.score <= 1 for span in together.spans)
        assert [(span.start, span.end) for span in alone.spans] == [(span.start, span.end) for span in together.spans]
        assert alone.score == pytest.approx(together.score, abs=1e-4)
    assert [[span.text for span in detection.spans] for detection in found[:3]] == [["idiot"], [], []]
    assert (found[3].spans[-1].text, found[5].spans[-1].end) == ("idiot", len(TEXTS[5]) - 1)


def test_awkward_posts_keep_their_offsets(shared, stacked):
    detector = sinai_spans.load(stacked)
    for line in (shared / "awkward_posts.jsonl").read_text(encoding="utf-8").splitlines():
        post = json.loads(line)
        (tagging,) = detector._model.tag([Post(post["text"])], Policy())
        assert set(post["toxic"]) <= {post["text"][word.start : word.end] for word in tagging.words}
        assert len(tagging.probabilities) == len(tagging.words)


def test_detect_many_is_lazy(lexicon):
    assert next(sinai_spans.load(lexicon).detect_many(itertools.repeat("You idiot"))).toxic


def test_bad_arguments(lexicon):
    detector = sinai_spans.load(lexicon)
    with pytest.raises(TypeError, match="use detect"):
        detector.detect_many("one text")
    with pytest.raises(TypeError, match="index 1 is a float"):
        list(detector.detect_many(["a", float("nan")]))
    with pytest.raises(InputError, match="from 0 to 1"):
        detector.detect("a", threshold=50)
    with pytest.raises(InputError, match="Unknown mode"):
        detector.detect("a", mode="strict")
    with pytest.raises(InputError, match="Only a BiLSTM-CRF"):
        detector.to_flair()


@pytest.mark.parametrize("name", ["sinai-stacked", "youngsheldon-bert", "raters-minilm"])
def test_a_moved_folder_needs_nothing_that_trained_it(name, sample, tmp_path):
    own = shutil.copytree(sample.bert.parent, tmp_path / "here" / "weights")
    overrides = [item.replace(str(sample.bert.parent), str(own)) for item in sample.overrides(name)]
    recipe = load_recipe(name, [*overrides, "epochs=1"])
    train(recipe, [sample.train_file], tmp_path / "here/model", cache=tmp_path / "here/cache", dev_file=sample.trial)
    before = sinai_spans.load(tmp_path / "here/model").detect(TEXTS[0])
    shutil.move(tmp_path / "here/model", tmp_path / "there")
    shutil.rmtree(tmp_path / "here")
    shutil.rmtree(tmp_path / "there/tensorboard")
    assert sinai_spans.load(tmp_path / "there").detect(TEXTS[0]) == before
    assert {path.suffix for path in (tmp_path / "there").rglob("*.*") if path.is_file()} <= {
        ".json",
        ".safetensors",
        ".txt",
        ".md",
    }


def test_a_hub_encoder_is_named_by_its_revision(sample, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--acme--tiny"
    shutil.copytree(sample.bert, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path / "hub"))
    config = sample.train("sinai-xlm", tmp_path / "model", "encoders.xlm=acme/tiny", "epochs=1")
    assert config.origins["encoders.xlm"].model_dump() == {"name": "acme/tiny", "revision": "a" * 40, "stored": False}
    (repository / "refs/main").write_text("b" * 40)
    assert sinai_spans.load(tmp_path / "model").detect(TEXTS[0]).score > 0


def test_as_a_flair_tagger(stacked, tmp_path):
    detector = sinai_spans.load(stacked)
    tagger = detector.to_flair()
    tagger.save(tmp_path / "tagger.pt")
    for candidate in (tagger, SequenceTagger.load(tmp_path / "tagger.pt")):
        sentence = Sentence(
            [
                Token(word, start_position=at)
                for word, at in [("You", 0), ("are", 4), ("an", 8), ("idiot", 11), (".", 16)]
            ]
        )
        candidate.predict(sentence)
        assert type(candidate) is SequenceTagger
        assert [(span.start_position, span.end_position) for span in sentence.get_spans("toxic")] == [(11, 16)]


def test_missing_newer_and_damaged_folders(any_model, tmp_path):
    with pytest.raises(InputError, match="no model folder"):
        sinai_spans.load("flair/ner-english")
    with pytest.raises(InputError, match="not a model folder"):
        sinai_spans.load(tmp_path)
    folder = shutil.copytree(any_model, tmp_path / "model")
    for path in [*folder.rglob("*.safetensors"), *folder.glob("*.onnx"), *folder.glob("lexicon.json")]:
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="whole"):
        sinai_spans.load(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        sinai_spans.load(folder)


def test_without_the_training_extra(lexicon, stacked):
    code = (
        "import sys; sys.modules.update(dict.fromkeys('torch flair nltk gensim transformers pandas'.split()));"
        "from sinai_spans.cli.main import main; main()"
    )
    light, heavy = (
        subprocess.run(
            [sys.executable, "-c", code, "detect", "You idiot", "--model", model], capture_output=True, text=True
        )
        for model in (lexicon, stacked)
    )
    assert light.stdout == "You [[idiot]]\n"
    assert heavy.returncode == 2
    assert 'pip install ".[train]"' in heavy.stderr
