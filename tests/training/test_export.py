"""Exported models, and detectors among threads and processes."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import onnx
import pytest
import torch
from tiny_encoders import KINDS, write_encoder

import sinai_spans
from sinai_spans import InputError
from sinai_spans.corpus.task import sample_posts
from sinai_spans.families.word_classifier.network import WordClassifierNetwork
from sinai_spans.networks.onnx_export import write_one_graph
from sinai_spans.runtime.onnx import OnnxScorer
from sinai_spans.training.export import export_model

TEXTS = [post.text for post in sample_posts()[:40]]
TEXTS += ["", "[SEP] <pad> \ud800 idiot", "The pool opens on Monday. " * 30 + "You are an idiot."]


@pytest.fixture(scope="module", params=["classifier", "rater_model", "stacked"])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    export_model(request.getfixturevalue(request.param), folder, TEXTS, "tests")
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_every_encoder_keeps_its_scores_at_any_length(kind, sample, tmp_path):
    encoder = write_encoder(kind, tmp_path / kind, TEXTS[:40])
    network = WordClassifierNetwork.create(sample.recipe("youngsheldon-bert", f"encoder={encoder}").settings, tmp_path)
    with torch.no_grad():
        for weight in network.module.parameters():  # as made, attention is flat and every bias is zero
            weight += 0.1 * torch.randn_like(weight)
        scorer = OnnxScorer(tmp_path, write_one_graph(network, tmp_path), stages=1, threads=1)
        for words in (["idiot"], TEXTS[0].split(), TEXTS[-2].split(), TEXTS[-1].split()):
            assert scorer.subwords.windows(words) == network.encoder.subwords.windows(words)
            (expected,) = network.word_scores([words])
            assert scorer.word_scores([words])[0] == pytest.approx(expected, abs=0.08)
    assert expected.std() > 0.25
    graph = onnx.load(tmp_path / "stage-0.onnx").graph
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    kinds = ("DynamicQuantizeMatMul", "MatMulIntegerToFloat")
    products = [weights[node.input[1]] for node in graph.node if node.op_type in kinds]
    assert products and all(2 * 255 * int(np.abs(weight).max()) < 2**15 for weight in products)


def test_the_answers_stay_close_and_are_recorded(exported):
    distance = json.loads((exported / "config.json").read_text())["export"]["distance"]
    assert (distance["posts"], distance["kept_spans"] > 0.9 * distance["spans"]) == (len(TEXTS), True)
    assert 0 < distance["mean_change"] < 0.01
    assert "of tests" in (exported / "README.md").read_text()


def test_the_same_answer_alone_in_a_batch_and_on_any_cores(exported):
    alone = list(map(sinai_spans.load(exported).detect, TEXTS))
    assert alone[-1].spans[-1].text == "idiot"
    for threads in (1, 3):
        assert list(sinai_spans.load(exported, threads=threads).detect_many(TEXTS[::-1])) == alone[::-1]


def test_it_runs_without_torch(exported):
    code = (
        "import sys; sys.modules.update(dict.fromkeys('torch flair nltk onnx transformers pandas'.split()));"
        "from sinai_spans.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "detect", "You are an idiot.", "--model", exported]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "You are an [[idiot]].\n"


def test_another_process_gives_the_same_answer(exported):
    detector = sinai_spans.load(exported)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert list(pool.map(detector.detect, TEXTS[:2])) == list(detector.detect_many(TEXTS[:2]))


def test_threads_share_a_detector_and_a_copy_is_equal(any_model):
    detector = sinai_spans.load(any_model)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(detector.detect, TEXTS))
    assert found == list(map(pickle.loads(pickle.dumps(detector)).detect, TEXTS))


def test_the_command_and_its_refusals(cli, sample, lexicon, classifier, tmp_path):
    output = "--output", tmp_path / "int8"
    assert "is a lexicon, which has no network" in cli("export", lexicon, *output).err
    assert "On 45 posts of trial.csv" in cli("export", classifier, *output, "--input", sample.trial).out
    assert "is in use" in cli("export", classifier, *output).err
    assert "already exported" in cli("export", tmp_path / "int8", "--output", tmp_path / "again").err
    assert [path.name for path in tmp_path.iterdir()] == ["int8"]


def test_a_damaged_export(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "model")
    (folder / "stage-0.onnx").write_bytes(b"cut")
    with pytest.raises(InputError, match="whole folder"):
        sinai_spans.load(folder)
