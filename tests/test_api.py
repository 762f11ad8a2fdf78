"""Training from Python."""

import json
import logging
import sys

import pytest

import sinai_spans
from sinai_spans.families.loading import read_config

RECORDS = [
    {
        "tokens": ["the", "idiot", "is", "in", "the", "city"],
        "ner_tags": ["O", "B-fool", "O", "O", "B-place", "I-place"],
    },
    {"tokens": ["a", "stupid", "idiot"], "ner_tags": ["O", "B-fool", "B-fool"]},
]


def test_posts_in_memory_train_quietly(sample, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"encoder": sample.bert, "epochs": 8, "learning_rate": 5e-3, "batch_size": 8, "precision": "fp32"}
    options = {"dev": RECORDS, "output": "model", "settings": settings}
    detector = sinai_spans.train("youngsheldon-bert", train=RECORDS * 16, **options)
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (detector.labels, sinai_spans.evaluate(RECORDS, model=detector)["span_f1"]) == (("fool", "place"), 1)
    assert sinai_spans.train("youngsheldon-bert", train=iter(RECORDS * 16), resume=True, **options).labels
    with pytest.raises(sinai_spans.InputError, match="training data's hash"):
        sinai_spans.train("youngsheldon-bert", train=RECORDS * 15, resume=True, **options)


def test_files_train_the_model_that_the_command_does(sample, lexicon, tmp_path):
    sinai_spans.train("lexicon", train=[str(sample.train_file)], dev=sample.trial, output=tmp_path)
    assert json.loads((tmp_path / "lexicon.json").read_text()) == json.loads((lexicon / "lexicon.json").read_text())
    assert read_config(tmp_path).train == read_config(lexicon).train


@pytest.mark.parametrize(
    ("recipe", "posts", "settings", "message"),
    [
        ("lexicon", [], {}, "no posts"),
        ("lexicon", RECORDS, {"epoch": 1}, "no setting 'epoch'"),
        ("default", RECORDS, {}, "the folder that holds"),
    ],
)
def test_bad_arguments(recipe, posts, settings, message, tmp_path):
    with pytest.raises(sinai_spans.InputError, match=message):
        sinai_spans.train(recipe, train=posts, dev=RECORDS, output=tmp_path, settings=settings)


def test_a_notebook_shows_each_epoch(sample, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    settings = {"vectors": sample.vectors, "epochs": 2, "hidden_size": 4}
    sinai_spans.train("sinai-glove", train=RECORDS, output=tmp_path, settings=settings, cache=sample.cache)
    assert "Epoch 2 of 2" in capsys.readouterr().out
    assert not logging.getLogger("sinai_spans").handlers
