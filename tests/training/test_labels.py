"""Corpora with labels of their own, and runs that start from a saved model."""

import random

import pytest
import torch
from transformers import pipeline

from sinai_spans import InputError, load
from sinai_spans.corpus.objects import label_type_for
from sinai_spans.corpus.reading import read_posts
from sinai_spans.families.loading import open_scorer, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.quiet_flair import Dictionary, FlairEmbeddings, LanguageModel, SequenceTagger, to_sentence
from sinai_spans.spans import LabelledSpan, Post
from sinai_spans.training.data import warn_of_cut_words, with_labels
from sinai_spans.training.export import export_for_transformers, export_model
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

PHRASES = {"idiot": "fool", "stupid": "fool", "the council": "body", "city": "place", "is": "", "and": "", "a": ""}
TEXT = "a idiot idiot is the council city"
SPANS = [("idiot", "fool"), ("idiot", "fool"), ("the council", "body"), ("city", "place")]
QUICK = {
    "sinai-glove": ["optimizer=adamw", "learning_rate=0.03", "characters=true", "epochs=5", "locked_dropout=0.1"],
    "youngsheldon-bert": ["epochs=6", "batch_size=16"],
}


def write_corpus(path, seed, phrases=PHRASES):
    rows, choose = [], random.Random(seed).choices
    for _ in range(120):
        for phrase in choose(list(phrases), k=5):
            label = phrases[phrase]
            rows += [f"{word} {'BI'[at]}-{label}" if label else f"{word} O" for at, word in enumerate(phrase.split())]
        rows.append("")
    path.write_text("\n".join(rows))
    return path


def fit(sample, name, output, *more, phrases=PHRASES, **options):
    train_file, dev = (write_corpus(output.with_suffix(f".{seed}.conll"), seed, phrases) for seed in (1, 2))
    recipe = sample.recipe(name, *QUICK.get(name, []), *more)
    return train(recipe, [train_file], output, cache=sample.cache, dev_file=dev, **options)


def found(folder, **options):
    return [(span.text, span.label) for span in load(folder).detect(TEXT, **options).spans]


def weights(folder):
    return open_scorer(ModelChoice.of(folder), read_config(folder)).module.state_dict()


@pytest.fixture(scope="module", params=QUICK)
def labelled(request, sample, tmp_path_factory):
    fit(sample, request.param, folder := tmp_path_factory.mktemp("labelled") / "model")
    return folder


def test_labels_are_learnt_and_touching_spans_stay_apart(labelled, tmp_path):
    config = read_config(labelled)
    assert (load(labelled).labels, config.settings.metric) == (("body", "fool", "place"), "span_f1")
    assert found(labelled) == found(labelled, threshold=0.5) == SPANS
    export_model(labelled, tmp_path / "int8", [TEXT], "one post")
    assert found(tmp_path / "int8") == SPANS
    if config.settings.family == "bilstm-crf":
        load(labelled).to_flair().save(tmp_path / "tagger.pt")
        SequenceTagger.load(tmp_path / "tagger.pt").predict(sentence := to_sentence(TEXT.split()))
        assert [(span.text, span.tag) for span in sentence.get_spans("ner")] == SPANS
        return
    assert export_for_transformers(labelled, tmp_path / "hf", [TEXT], "one post").kept_spans == len(SPANS)
    tagger = pipeline("token-classification", str(tmp_path / "hf"), aggregation_strategy="first")
    assert [(entity["word"], entity["entity_group"]) for entity in tagger(TEXT)] == SPANS


def test_a_threshold_keeps_or_drops_whole_entities(labelled):
    detector = load(labelled)
    text = "the the council council city stupid is"
    spans = detector.detect(text).spans
    assert len({span.score for span in spans}) > 2
    for threshold in sorted(span.score for span in spans):
        kept = [span for span in spans if span.score >= threshold]
        assert list(detector.detect(text, threshold=threshold).spans) == kept


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["toxic"], "toxic"), (["insult", "other"], "toxic"), (["LOC", "PER"], "ner"), (["ADJ", "NOUN", "X"], "pos")],
)
def test_flairs_label_type_suits_the_corpus(labels, expected):
    assert label_type_for(labels) == expected


def test_going_on_with_a_new_label_keeps_the_old_ones(labelled, sample, tmp_path):
    name, phrases = read_config(labelled).recipe, PHRASES | {"dog": "animal"}
    still = "epochs=1", "learning_rate=1e-9"
    config = fit(sample, name, tmp_path / "still", *still, phrases=phrases, start_from=labelled)
    assert (config.settings.labels, config.started_from.name) == (("animal", "body", "fool", "place"), "model")
    assert found(tmp_path / "still") == SPANS
    fit(sample, name, tmp_path / "more", phrases=phrases, start_from=labelled)
    assert [span.label for span in load(tmp_path / "more").detect("a dog and a city").spans] == ["animal", "place"]


def test_a_rater_model_starts_from_another_familys_encoder(sample, classifier, tmp_path):
    sample.train("raters-minilm", tmp_path, "epochs=1", "learning_rate=1e-9", start_from=classifier)
    before, after = weights(classifier), weights(tmp_path)
    shared = [name for name in before if name.startswith("encoder.")]
    torch.testing.assert_close([after[name] for name in shared], [before[name] for name in shared])


def test_what_cannot_be_started_from(sample, stacked, lexicon, exported_classifier, tmp_path):
    for name, start, override, message in [
        ("youngsheldon-bert", stacked, "seed=1", "such as sinai-stacked"),
        ("sinai-stacked", stacked, "hidden_size=8", "hidden_size=16, which --from keeps"),
        ("sinai-glove", lexicon, "seed=1", "no weights of its own"),
        ("youngsheldon-bert", exported_classifier, "seed=1", "is exported"),
        ("youngsheldon-bert", tmp_path / "absent", "seed=1", "no model folder"),
    ]:
        with pytest.raises(InputError, match=message):
            sample.train(name, tmp_path / "run", override, start_from=start)


def test_a_flair_language_model_needs_trust_once(sample, tmp_path):
    letters = Dictionary()
    for letter in "abcdefghijklmnopqrstuvwxyz \n":
        letters.add_item(letter)
    LanguageModel(letters, is_forward_lm=False, hidden_size=12, nlayers=1).save(pickled := tmp_path / "lm.pt")
    arguments = sample, "sinai-glove", tmp_path / "model", f"flair.backward={pickled}", "crf=false"
    with pytest.raises(InputError, match="--trust-pickle"):
        fit(*arguments)
    config = fit(*arguments, trust_pickle=True)
    (sentence,) = FlairEmbeddings(str(pickled)).embed(to_sentence(TEXT.split()))
    pickled.unlink()
    ours = open_scorer(ModelChoice.of(tmp_path / "model"), config).parts["flair.backward"]
    torch.testing.assert_close(ours.features([TEXT.split()])[0], torch.stack([word.embedding for word in sentence]))
    assert found(tmp_path / "model") == SPANS
    load(tmp_path / "model").to_flair().save(tmp_path / "tagger.pt")
    SequenceTagger.load(tmp_path / "tagger.pt").predict(sentence := to_sentence(TEXT.split()))
    assert [(span.text, span.tag) for span in sentence.get_spans("ner")] == SPANS
    with pytest.raises(InputError, match="cannot be exported: lm"):
        export_model(tmp_path / "model", tmp_path / "int8", [TEXT], "one post")


@pytest.mark.parametrize(
    ("post", "labels", "metric"),
    [
        (Post("you stupid idiot", frozenset([*range(4, 10), *range(11, 16)])), (), "f1"),
        (Post("you stupid idiot", raters=((LabelledSpan(4, 16, "Toxic"),),)), (), "f1"),
        (Post("you stupid idiot", raters=((LabelledSpan(4, 10), LabelledSpan(11, 16)),)), ("toxic",), "f1"),
        (Post("you stupid idiot", raters=((LabelledSpan(4, 16, "insult"),),)), ("insult",), "span_f1"),
    ],
)
def test_which_corpora_have_labels(post, labels, metric):
    settings = with_labels(load_recipe("sinai-glove").settings, [post], frozenset())
    assert (settings.labels, settings.metric) == (labels, metric)


def test_a_splitter_that_cannot_carry_the_spans_is_warned_of(sample, caplog):
    posts = [Post("你这个白痴真烦人", frozenset({3, 4}))]
    warn_of_cut_words(load_recipe("sinai-glove", ["language=zh"]).settings, posts)
    warn_of_cut_words(load_recipe("youngsheldon-bert").settings, read_posts(sample.train_file))
    assert not caplog.text
    warn_of_cut_words(load_recipe("youngsheldon-bert").settings, posts)
    assert "100% of the training spans begin or end inside a word of the whitespace splitter" in caplog.text
