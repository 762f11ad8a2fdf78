"""Taggers that Flair and transformers trained, against those libraries' own answers."""

import json
import os
import pickle
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from sinai_spans import InputError, Policy, load
from sinai_spans.detector import model_of
from sinai_spans.quiet_flair import Dictionary, SequenceTagger, TokenClassifier, flair, to_sentence
from sinai_spans.spans import Post
from sinai_spans.text.tags import TagCodec
from sinai_spans.text.words import split_regex

TEXT = "\u2764\ufe0f You  are a stupid\nidiot, and the city council is full of fools."
PLAIN = "You are a stupid idiot and the city council is full of fools"


@pytest.fixture(scope="module")
def token_classifier(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("token-classifier")
    torch.manual_seed(0)
    names = dict(enumerate(["B-PER", "O", "I-PER", "B-LOC", "I-LOC"]))
    transformers.AutoModelForTokenClassification.from_pretrained(sample.bert, id2label=names).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(sample.bert).save_pretrained(folder)
    return folder


def test_a_token_classifier_gives_the_pipelines_spans(token_classifier):
    theirs = transformers.pipeline("ner", str(token_classifier), aggregation_strategy="first")(PLAIN)
    detector = load(f"hf:{token_classifier}")
    ours = [(span.start, span.end, span.label) for span in detector.detect(PLAIN).spans]
    assert ours == [(span["start"], span["end"], span["entity_group"]) for span in theirs]
    assert (detector.labels, len(ours) > 2) == (("PER", "LOC"), True)
    assert detector.detect(f"{PLAIN}. " * 100).spans[-1].end > 99 * len(PLAIN)
    assert pickle.loads(pickle.dumps(detector)).detect(TEXT) == detector.detect(TEXT)


@pytest.mark.parametrize(
    ("text", "words"), [("Zoë's cat", ["Zoë", "'s", "cat"]), ("去北京，好", ["去", "北", "京", "，", "好"])]
)
def test_a_clitic_is_a_word_and_so_is_a_chinese_character(text, words, token_classifier):
    _, model = model_of(load(f"hf:{token_classifier}"))
    (tagging,) = model.tag([Post(text)], Policy())
    assert [word.text for word in tagging.words] == words


def test_the_hub_gives_token_classifiers_and_our_own_folders(token_classifier, lexicon, hub_cache):
    hub_cache("someone/ner", token_classifier)
    hub_cache("someone/words", lexicon, "v2")
    assert load("hf:someone/ner").detect(TEXT) == load(f"hf:{token_classifier}").detect(TEXT)
    assert load("hf:someone/words@v2").detect(TEXT) == load(lexicon).detect(TEXT)
    with pytest.raises(InputError, match="cannot be fetched"):
        load("hf:someone/nothing")


def test_what_is_not_a_token_classifier(sample, token_classifier, tmp_path):
    for model, message in [
        (f"hf:{sample.bert}", "BertModel, not a token classifier"),
        (token_classifier, "as hf:"),
        (f"hf:{tmp_path}/absent", "no model folder"),
        ("hf:", "no model folder"),
    ]:
        with pytest.raises(InputError, match=message):
            load(model)


def test_a_head_without_weights_is_refused(token_classifier, tmp_path):
    folder = shutil.copytree(token_classifier, tmp_path / "headless")
    weights = load_file(token_classifier / "model.safetensors")
    kept = {name: weight for name, weight in weights.items() if not name.startswith("classifier.")}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match=r"no weights for classifier\.bias, classifier\.weight"):
        load(f"hf:{folder}")


@pytest.mark.parametrize("label", ["Noun", "E-MAIL"])
def test_a_flair_tagger_of_tokens_keeps_a_span_for_each(label, tmp_path):
    tags = Dictionary()
    for name in ("O", label, "Verb"):
        tags.add_item(name)
    embeddings = flair.embeddings.OneHotEmbeddings(Dictionary(), embedding_length=4)
    tagger = SequenceTagger(embeddings, tags, "pos", hidden_size=4, use_crf=False)
    with torch.no_grad():
        tagger.linear.bias[tags.get_idx_for_item(label)] = 100
    tagger.save(tmp_path / "pos.pt")
    spans = load(tmp_path / "pos.pt", trust_pickle=True).detect("city council").spans
    assert [(span.text, span.label) for span in spans] == [("city", label), ("council", label)]


def flair_tagger(kind):
    words, labels = Dictionary(), Dictionary(add_unk=False)
    for word in PLAIN.split():
        words.add_item(word)
    for label in ("PER", "LOC"):
        labels.add_item(label)
    labels.span_labels = True
    torch.manual_seed(1)
    embeddings = flair.embeddings.OneHotEmbeddings(words, embedding_length=8)
    if kind == "classifier":
        return TokenClassifier(embeddings, labels, "ner", span_encoding="BIO").eval()
    return SequenceTagger(embeddings, labels, "ner", hidden_size=8, tag_format="BIO", use_crf=kind == "crf").eval()


@pytest.mark.parametrize("kind", ["crf", "softmax", "classifier"])
def test_a_flair_tagger_gives_flairs_spans_at_exact_offsets(kind, tmp_path):
    tagger, words = flair_tagger(kind), split_regex(TEXT)
    with torch.no_grad():
        for weight in (tagger.decoder if kind == "classifier" else tagger.linear).parameters():
            weight *= 30 * (weight.dim() - 1)  # so that the tags vary
    tagger.save(tmp_path / "tagger.pt")
    tagger.predict(sentence := to_sentence([word.text for word in words]))
    theirs = [(words[s[0].idx - 1].start, words[s[-1].idx - 1].end, s.tag) for s in sentence.get_spans("ner")]
    found = list(load(tmp_path / "tagger.pt", trust_pickle=True).detect_many([TEXT, "", PLAIN]))
    assert [(span.start, span.end, span.label) for span in found[0].spans] == theirs
    assert len(theirs) > 2


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_is_opened_only_on_trust(cli, tmp_path):
    torch.save(Planted(tmp_path / "ran"), tmp_path / "model.pt")
    reply = cli("detect", "--model", tmp_path / "model.pt", "You idiot.")
    assert (reply.code, "--trust-pickle" in reply.err, (tmp_path / "ran").exists()) == (2, True, False)
    reply = cli("detect", "--model", tmp_path / "model.pt", "--trust-pickle", "You idiot.")
    assert (reply.code, "neither a SequenceTagger" in reply.err, (tmp_path / "ran").exists()) == (2, True, True)


def test_evaluate_and_compare_take_any_tagger(cli, sample, stacked, token_classifier, tmp_path):
    load(stacked).to_flair().save(saved := tmp_path / "tagger.pt")
    ours, theirs = (
        json.loads(cli("evaluate", sample.trial.with_suffix(".conll"), "--json", "--model", *model).out)
        for model in ([stacked], [saved, "--trust-pickle"])
    )
    assert theirs["f1"] == pytest.approx(ours["f1"], abs=0.03)  # the two cut a few words differently
    reply = cli("compare", sample.trial, saved, f"hf:{token_classifier}", "--trust-pickle")
    assert (reply.code, f"hf:{token_classifier}" in reply.out) == (0, True)


@pytest.mark.parametrize(
    ("names", "spans"),
    [
        (["O", "PER", "LOC"], [(1, 3, "PER"), (3, 4, "LOC")]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], [(1, 3, "LABEL_1"), (3, 4, "LABEL_2")]),
        (["<unk>", "NOUN", "VERB"], [(1, 2, "NOUN"), (2, 3, "NOUN"), (3, 4, "VERB")]),
        (["O", "U-PER", "L-PER"], [(1, 2, "PER"), (2, 3, "PER"), (3, 4, "PER")]),
    ],
)
def test_tags_of_any_scheme(names, spans):
    assert TagCodec(names).decode([0, 1, 1, 2]) == spans
