"""What release 0.3.0 stored still opens, and gives the results that it gave."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sinai_spans

V1 = Path(__file__).parent / "v1"
V3 = Path(__file__).parent / "v3"
EXPECTED = json.loads((V3 / "expected.json").read_text())
NEAR = 0.02  # processors differ in their int8 arithmetic
WITH_CORRECTED_SENTENCE = "Hello all. another zorblat at the gate"

LOAD_IN_FLAIR = """
import json, sys
import sinai_spans.embeddings.stack
from flair.data import Sentence, Token
from flair.models import SequenceTagger

words = {"You": 0, "are": 4, "an": 8, "idiot": 11, ".": 16}
sentence = Sentence([Token(word, start_position=start) for word, start in words.items()])
SequenceTagger.load(sys.argv[1]).predict(sentence)
print(json.dumps([[span.start_position, span.end_position, span.tag] for span in sentence.get_spans("toxic")]))
"""


@pytest.mark.parametrize("mode", ["moderation", "benchmark"])
@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_folder(name, mode):
    detector, expected = sinai_spans.load(V3 / "models" / name), EXPECTED["models"][name]
    assert (list(detector.labels), detector.threshold) == (expected["labels"], expected["threshold"])
    for found, then in zip(detector.detect_many(EXPECTED["texts"], mode=mode), expected[mode], strict=True):
        assert found.toxic == then["toxic"], found.text
        assert [[span.start, span.end, span.label] for span in found.spans] == then["spans"]
        assert found.score == pytest.approx(then["score"], abs=NEAR)
        assert found.label_scores == pytest.approx(then["label_scores"], abs=NEAR)


def test_an_adapted_model_keeps_its_corrections_of_sentences():
    assert sinai_spans.load(V3 / "models/adapted").detect(WITH_CORRECTED_SENTENCE).score == 1


def test_an_adapted_model_keeps_its_slang_but_not_those_corrections_when_adapted_again(tmp_path, caplog):
    posts = [(f"{word} at gate {number}", word == "frandle") for word in ("frandle", "wagon") for number in range(15)]
    detector = sinai_spans.adapt(posts, tmp_path, model=V3 / "models/adapted")
    assert [detector.detect(f"{word} on the hill").toxic for word in ("zorblat", "wagon")] == [True, False]
    assert detector.detect(WITH_CORRECTED_SENTENCE).score < 1 and "are not kept" in caplog.text


@pytest.mark.parametrize("recipe", EXPECTED["checkpoints"])
def test_a_checkpoint_resumes_with_the_command_that_began_it(recipe, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(V1)
    expected, output = EXPECTED["checkpoints"][recipe], shutil.copytree(V3 / "checkpoints" / recipe, tmp_path / "run")
    files = "--train", "train.conll", "--dev", "dev.csv", "--output", output, "--cache", tmp_path
    reply = cli("train", recipe, *files, "--resume", *(f"--set={item}" for item in expected["set"]))
    assert (reply.code, "Resuming at epoch 2" in reply.err) == (0, True), reply.err
    history = json.loads((output / "config.json").read_text())["outcome"]["history"]
    assert [epoch["loss"] for epoch in history] == pytest.approx(expected["losses"], rel=0.01)


def test_a_saved_flair_tagger_loads_in_a_new_process():
    printed = subprocess.check_output([sys.executable, "-c", LOAD_IN_FLAIR, V3 / "flair-tagger.pt"], text=True)
    assert json.loads(printed.splitlines()[-1]) == EXPECTED["flair"]
