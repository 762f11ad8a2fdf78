"""The SINAI tagger without torch."""

import subprocess
import sys

import pytest
import torch
from tokenizers import Tokenizer

import sinai_spans
from sinai_spans.embeddings.encoder import Encoder, locate
from sinai_spans.families.loading import load_model, open_scorer, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.networks.onnx_export import write_tokenizer
from sinai_spans.training.export import export_model

POSTS = [["idiot"], ["You", "are", "an", "IDIOT", "in", "2021", "zzyzx", "!"], ["The", "pool", "opens"] * 200]


def scorer_of(folder):
    return open_scorer(ModelChoice.of(folder), read_config(folder))


@pytest.mark.parametrize(
    "settings",
    [(), ("characters=true", "rnn_layers=2", "reproject=true", "layers=last", "crf=false", "encoders.xlm=")],
    ids=["the paper's stack", "every other setting"],
)
def test_the_copy_has_the_originals_emissions_and_transitions(sample, stacked, tmp_path, settings):
    source = tmp_path / "torch" if settings else stacked
    if settings:
        sample.train("sinai-stacked", source, "epochs=2", *settings)
    export_model(source, tmp_path / "int8", ["You are an idiot."], "one post")
    original, copy = scorer_of(source), scorer_of(tmp_path / "int8")
    for expected, found in zip(original.word_scores(POSTS), copy.word_scores(POSTS), strict=True):
        assert found == pytest.approx(expected, abs=0.05 * float(expected.std()))
    ours, theirs = (load_model(ModelChoice.of(folder)).transitions for folder in (tmp_path / "int8", source))
    torch.testing.assert_close(ours, theirs, check_dtype=False)


def test_it_runs_without_torch_and_is_no_flair_tagger(stacked, tmp_path):
    export_model(stacked, tmp_path / "int8", ["You are an idiot.", ""], "two posts")
    code = (
        "import sys; sys.modules.update(dict.fromkeys('torch flair nltk onnx transformers gensim sacremoses'.split()));"
        "from sinai_spans.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "detect", "You are an idiot.", "--model", tmp_path / "int8"]
    assert subprocess.check_output(command, text=True) == "You are an [[idiot]].\n"
    with pytest.raises(sinai_spans.InputError, match="that is not exported"):
        sinai_spans.load(tmp_path / "int8").to_flair()


def test_xlms_tokenizer_gives_the_same_sub_words(sample, tmp_path):
    encoder = Encoder(locate(str(sample.xlm), "encoder"), 64)
    write_tokenizer(encoder, tmp_path)
    converted = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    words = "Idiot idiots n't 's anti-pool f*ck 1,000 3.5 ... … a/b Café don’t “so” $5 pool.com !!"
    for word in words.split():
        expected = encoder.tokenizer.encode(f" {word}", add_special_tokens=False)
        assert converted.encode(f" {word}", add_special_tokens=False).ids == expected, word
