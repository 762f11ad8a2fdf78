"""Word classifiers in the transformers library's own pipeline."""

import numpy as np
import pytest
import torch
from tiny_encoders import PAPER_KINDS, write_encoder
from transformers import pipeline
from transformers.pipelines import AggregationStrategy

import sinai_spans
from sinai_spans.corpus.task import sample_posts
from sinai_spans.families.loading import open_scorer, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.spans import Post
from sinai_spans.training.export import export_for_transformers

TEXT = "You are an idiot"


def train_on(kind, sample, tmp_path, *more):
    encoder = write_encoder(kind, tmp_path / kind, [post.text for post in sample_posts()[:40]])
    sample.train("youngsheldon-bert", tmp_path / "model", f"encoder={encoder}", "epochs=1", *more)
    return tmp_path / "model"


@pytest.mark.parametrize("kind", PAPER_KINDS)
def test_the_pipeline_gives_each_word_our_probability(kind, sample, tmp_path):
    model = train_on(kind, sample, tmp_path, "lowercase=true")
    export_for_transformers(model, tmp_path / "hf", [TEXT], "one post")
    tagger = pipeline("token-classification", str(tmp_path / "hf"), ignore_labels=[])
    first = tagger("You")[0]
    toxic = first["score"] if first["entity"] == "toxic" else 1 - first["score"]
    assert toxic == pytest.approx(sinai_spans.load(model).detect("You").score, abs=1e-4)


def test_the_command_and_the_models_own_threshold(cli, sample, tmp_path):
    sample.train("youngsheldon-bert", tmp_path / "model", "threshold=0.2")
    reply = cli("export", tmp_path / "model", "--format", "transformers", "--output", tmp_path / "hf")
    assert "an exact-span F1 of" in reply.out
    tagger = pipeline("token-classification", str(tmp_path / "hf"), ignore_labels=[])
    logits = tagger.model(**tagger.tokenizer(TEXT, return_tensors="pt")).logits[0, 1:-1].detach()
    assert logits[:, 0].sigmoid().tolist() == pytest.approx([0.2] * len(logits))
    ours = sinai_spans.load(tmp_path / "model").detect(TEXT)
    assert float(torch.sigmoid(logits[:, 1]).max()) == pytest.approx(ours.score, abs=1e-4)
    assert sinai_spans.load(f"hf:{tmp_path / 'hf'}").detect(TEXT).spans[0].text == ours.spans[0].text


def test_what_transformers_cannot_run_is_refused(cli, sample, rater_model, tmp_path):
    for model, cause in [(rater_model, "the raters family"), (train_on("modernbert", sample, tmp_path), "linear head")]:
        reply = cli("export", model, "--format", "transformers", "--output", tmp_path / "hf")
        assert (reply.code, cause in reply.err, (tmp_path / "hf").exists()) == (2, True, False)


@pytest.mark.parametrize("splitter", ["regex", "unicode", "whitespace"])
def test_robertas_pipeline_reads_our_words_as_we_do(splitter, sample, tmp_path):
    model = train_on("roberta", sample, tmp_path, f"splitter={splitter}", "max_subwords=128")
    export_for_transformers(model, tmp_path / "hf", [TEXT], "one post")
    tagger = pipeline("token-classification", str(tmp_path / "hf"), aggregation_strategy="first", stride=16)
    network = open_scorer(ModelChoice.of(model), read_config(model))
    text = "Jonas's flat isn't in (Zyxquil), you  idiot.\nf*ck 42!"
    words = network.settings.analyzer().words(Post(text))
    encoded = tagger.tokenizer(text, return_offsets_mapping=True, return_special_tokens_mask=True)
    assert tuple(encoded["input_ids"]) == network.encoder.subwords.head([word.text for word in words]).ids
    scores = np.zeros((len(encoded["input_ids"]), 2))
    parts = (encoded[key] for key in ("offset_mapping", "special_tokens_mask"))
    pieces = tagger.gather_pre_entities(text, encoded["input_ids"], scores, *parts, AggregationStrategy.FIRST)
    found = tagger.aggregate_words(pieces, AggregationStrategy.FIRST)
    assert [(word["start"], word["end"]) for word in found] == [(word.start, word.end) for word in words]


@pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")
def test_sentencepiece_keeps_the_words_that_it_is_given(sample, tmp_path):
    export_for_transformers(train_on("xlm-roberta", sample, tmp_path), tmp_path / "hf", [TEXT], "one post")
    tagger = pipeline("token-classification", str(tmp_path / "hf"), aggregation_strategy="first", ignore_labels=[])
    tagger.group_entities = lambda words: words
    (found,) = tagger(["an", "idiot", "here"], is_split_into_words=True)
    assert [word["end"] for word in found] == [2, 8, 13]


def test_too_few_spans_give_no_figure(cli, classifier, tmp_path):
    (posts := tmp_path / "posts.txt").write_text("The pool opens on Monday.\n" * 60)
    for form in ("onnx", "transformers"):
        printed = cli("export", classifier, "--format", form, "--input", posts, "--output", tmp_path / form).out
        assert "marks 0 span(s)" in printed and "too few" in printed and "--input" in printed and "F1" not in printed
