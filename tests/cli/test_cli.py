import io
import json
import sys

import pytest

from sinai_spans.families.loading import read_config


def test_jsonl(cli, lexicon):
    reply = cli("detect", "\U0001f600 idiot", "Hello", "--model", lexicon, "--format", "jsonl")
    span = {"start": 2, "end": 7, "text": "idiot", "score": 1.0, "label": "toxic"}
    assert list(map(json.loads, reply.out.splitlines())) == [
        {"text": "\U0001f600 idiot", "toxic": True, "score": 1.0, "spans": [span]},
        {"text": "Hello", "toxic": False, "score": 0.0, "spans": []},
    ]


def test_a_terminal_gets_colour_and_no_command_from_the_text(cli, lexicon, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("detect", "\x1b[2J[red]\n idiot", "--model", lexicon).out == "\\x1b[2J[red]\\n \x1b[1;7midiot\x1b[0m\n"


def test_stdin_and_another_column(cli, lexicon, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'id,body\n1,"a\r\nidiot"\n2,NA\n')))
    reply = cli("detect", "--input", "-", "--column", "body", "--model", lexicon, "--format", "semeval")
    assert reply.out == "0\t[3, 4, 5, 6, 7]\n1\t[]\n"


def test_a_model_and_its_predictions_score_the_same(cli, any_model, sample, tmp_path):
    name = "submission.zip" if any_model.name == "lexicon" else "spans-pred.txt"
    model = "--model", any_model, "--mode", "benchmark"
    assert cli("detect", "--input", sample.trial, *model, "--output", tmp_path / name).code == 0
    by_file = json.loads(cli("evaluate", sample.trial, "--predictions", tmp_path / name, "--json").out)
    by_model = json.loads(cli("evaluate", sample.trial, "--model", any_model, "--json").out)
    # A submission holds characters, and so none of the spans that lie inside others.
    keys = ["f1", "precision", "recall"] if any_model.name == "nested" else by_model
    assert [by_file[key] for key in keys] == [by_model[key] for key in keys]
    config = read_config(any_model)
    tolerance = 0.02 if config.export else 1e-6  # the dev figure is from before the weights were int8
    assert (by_file["f1"], by_file["posts"]) == (pytest.approx(config.outcome.dev_f1, abs=tolerance), 45)


def test_gold_that_is_scored_against_itself_says_so(cli, sample):
    assert "against its own spans" in cli("evaluate", sample.trial, "--predictions", sample.trial).err


def test_the_threshold_reaches_the_decoder(cli, lexicon):
    assert cli("detect", "Hello there", "--model", lexicon, "--threshold", "0").out == "[[Hello there]]\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect --model MODEL", "Give texts"),
        ("detect hi --address auto", "goes with --engine ray"),
        ("detect hi --model MODEL --output a.csv --rejects a.csv", "the same file"),
        ("detect --model MODEL --input GOLD --rejects GOLD", "also an input"),
        ("detect --model MODEL --input GOLD --format semeval --rejects bad.csv", "cannot leave out rows"),
        ("detect hi --model MODEL --output out.xlsx.gz", "compressed already"),
        ("mask hi --model MODEL --label insult", "no label 'insult'"),
        ("mask hi --model MODEL --replacement XX", "one character"),
        ("mask hi --model MODEL --output out.html", "does not write html"),
        ("corpus convert GOLD", "Name a target"),
        ("detect --model MODEL --input absent.csv", "Cannot read absent.csv"),
        ("detect --model MODEL --input GOLD --column body", "'spans', 'text'"),
        ("detect --model MODEL --input GOLD --output GOLD --format text", "also an input"),
        ("detect hi --model MODEL --output out.zip --format jsonl", "Only --format semeval"),
        ("detect hi --model MODEL --output out.docx", "No format goes with .docx"),
        ("detect hi --model MODEL --output MODEL", "is a folder"),
        ("evaluate GOLD --model MODEL --predictions GOLD", "not both"),
        ("evaluate GOLD --predictions GOLD --threshold 0.5", "needs --model"),
        ("evaluate GOLD --model MODEL --report GOLD", "also an input"),
        ("compare GOLD MODEL", "two or more"),
        ("combine MODEL MODEL", "--input FILE"),
        ("corpus export GOLD --output GOLD", "also an input"),
        ("train sinai --train GOLD --dev GOLD --output out", "Unknown recipe"),
        ("train lexicon --train GOLD --dev GOLD --replay x --output out", "--dev FILE"),
        ("train lexicon --train GOLD --dev GOLD --output out --grid", "does not do"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(
    cli, lexicon, sample, tmp_path, monkeypatch, line, message
):
    monkeypatch.chdir(tmp_path)
    before = sample.trial.read_bytes()
    reply = cli(*({"MODEL": lexicon, "GOLD": sample.trial}.get(word, word) for word in line.split()))
    assert (reply.code, reply.out) == (2, "")
    assert message in reply.err
    assert sample.trial.read_bytes() == before
    assert not list(tmp_path.iterdir())


def test_help_sets_the_moderators_options_apart(cli):
    general, moderators = cli("evaluate", "--help").out.split("For moderators:")
    assert "--predictions" in general and "--policy" not in general
    assert "--policy" in moderators and "--early-exit" in moderators
