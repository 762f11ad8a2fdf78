"""A tiny nested tagger, from its corpus to each way in which its spans are shown."""

import csv
import io
import json
import random
import re
from unittest.mock import Mock

import pytest
from serving import serving

import sinai_spans
from sinai_spans import Policy
from sinai_spans.spans import LabelledSpan, Post, offsets_of
from sinai_spans.training.data import with_labels
from sinai_spans.training.export import export_model
from sinai_spans.training.loop import Loop
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

TEXT = "a city council is a idiot"
SPANS = [("city council", "body"), ("city", "place"), ("idiot", "fool")]
PATTERNS = {"body": "city council", "place": "city", "fool": "idiot"}


def write_corpus(path, seed):
    choose = random.Random(seed).choices
    lines = []
    for _ in range(100):
        text = " ".join(choose(["city council", "city", "idiot", "is", "and", "a"], k=6))
        found = [(match, label) for label, pattern in PATTERNS.items() for match in re.finditer(pattern, text)]
        spans = [{"start": match.start(), "end": match.end(), "label": label} for match, label in found]
        lines.append(json.dumps({"text": text, "spans": spans}) + "\n")
    path.write_text("".join(lines))


@pytest.fixture(scope="module")
def experiment(sample, tmp_path_factory):
    """The arguments of `run_experiments.py`, and the folder that they name."""
    folder = tmp_path_factory.mktemp("nested")
    for seed, split in enumerate(["train", "dev", "test"]):
        write_corpus(folder / f"{split}.jsonl", seed)
    settings = [f"--set={item}" for item in sample.overrides("litbank-roberta")]
    return ["litbank", "--data", folder, "--runs", folder, *settings], folder


@pytest.fixture(scope="module")
def tagger(sample, experiment):
    _, folder = experiment
    files = {"train": folder / "train.jsonl", "dev": folder / "dev.jsonl", "output": folder / "litbank-roberta"}
    settings = dict(item.split("=") for item in sample.overrides("litbank-roberta"))
    sinai_spans.train("litbank-roberta", **files, settings=settings, cache=sample.cache)
    return files["output"]


def found(detection):
    return [(span.text, span.label) for span in detection.spans]


def test_it_learns_nested_spans_and_so_does_its_export(tagger, tmp_path):
    export_model(tagger, tmp_path / "int8", [TEXT], "one post")
    in_torch, exported = (sinai_spans.load(folder).detect(TEXT) for folder in (tagger, tmp_path / "int8"))
    assert found(in_torch) == found(exported) == SPANS
    assert [span.score for span in exported.spans] == pytest.approx([span.score for span in in_torch.spans], abs=0.05)


def test_a_threshold_keeps_or_drops_whole_spans(tagger):
    detector = sinai_spans.load(tagger)
    spans = detector.detect(TEXT).spans
    assert len({span.score for span in spans}) == 3
    for span in spans:
        assert detector.detect(TEXT, threshold=span.score).spans == tuple(s for s in spans if s.score >= span.score)


def test_a_policy_leaves_nested_spans_whole(tagger):
    def detect(text, **policy):
        return sinai_spans.load(tagger, policy=Policy(**policy)).detect(text)

    assert found(detect(TEXT, thresholds={"place": 0.5})) == SPANS
    assert found(detect(TEXT, thresholds={"body": 1.0})) == SPANS[1:]
    assert found(detect(TEXT, block=["council"])) == [*SPANS[:2], ("council", "toxic"), SPANS[2]]
    marked_up = detect("a <b>city council</b> is a idiot", markup="html")
    assert found(marked_up) == SPANS
    assert [span.score for span in marked_up.spans] == [span.score for span in detect(TEXT).spans]


def test_every_output_keeps_them(tagger, cli, tmp_path):
    def output(command, *options):
        return cli(command, "--model", tagger, TEXT, *options)

    assert output("detect").out == "a [[[[city]] council]] is a [[idiot]]\t(labels: body, place, fool)\n"
    as_json = json.loads(output("detect", "--format=jsonl").out)["spans"]
    assert [(span["text"], span["label"]) for span in as_json] == SPANS
    (row,) = csv.DictReader(io.StringIO(output("detect", "--format=csv").out))
    assert row["span_texts"] == "city council | city | idiot"
    page = output("detect", "--format=html").out
    assert re.search(
        r'a <mark data-label="body [\d.]+"><mark data-label="place [\d.]+">city</mark> council</mark>', page
    )
    as_tags = output("detect", "--format=conll")
    assert "B-body" in as_tags.out
    assert "leaves out spans inside others" in as_tags.err
    assert output("mask", "--style=placeholder").out == "a [removed] is a [removed]\n"
    assert output("mask", "--label=place").out == "a **** council is a idiot\n"


def test_a_stopped_run_resumes_to_the_same_weights(sample, tagger, experiment, tmp_path, monkeypatch):
    _, folder = experiment
    recipe = sample.recipe("litbank-roberta")
    arguments = {"cache": sample.cache, "dev_file": folder / "dev.jsonl", "resume": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_report_epoch", Mock(side_effect=KeyboardInterrupt))
        train(recipe, [folder / "train.jsonl"], tmp_path / "model", **arguments)
    train(recipe, [folder / "train.jsonl"], tmp_path / "model", **arguments)
    assert (tmp_path / "model/head.safetensors").read_bytes() == (tagger / "head.safetensors").read_bytes()


def test_it_is_served(tagger, tmp_path):
    export_model(tagger, tmp_path / "int8", [TEXT], "one post")
    with serving("--model", str(tmp_path / "int8")) as server:
        reply = server.http.post("/v1/mask", json={"text": TEXT}).json()
    assert [(span["text"], span["label"]) for span in reply["spans"]] == SPANS
    assert reply["masked"] == "a **** ******* is a *****"


def test_an_experiment_keeps_its_predictions(tagger, experiment, run_experiments):
    arguments, folder = experiment
    assert run_experiments(*arguments).code == 0
    results = folder / "results/litbank-roberta"
    scores = sinai_spans.evaluate(folder / "test.jsonl", predictions=results / "test.jsonl")
    assert scores["span_f1"] == json.loads((results / "result.json").read_text())["test_f1"] > 0.95


@pytest.mark.parametrize(
    ("spans", "crossing"),
    [([(0, 3), (2, 3)], False), ([(0, 3), (2, 5)], True), ([(0, 3, "insult"), (0, 3, "threat")], True)],
)
def test_the_corpus_decides_whether_spans_may_cross(spans, crossing):
    annotation = tuple(LabelledSpan(*span) for span in spans)
    post = Post("a b c", offsets_of(annotation), (annotation,))
    settings = with_labels(load_recipe("litbank-roberta").settings, [post], frozenset())
    assert settings.crossing == crossing
    assert set(settings.labels) == {span.label for span in annotation}
