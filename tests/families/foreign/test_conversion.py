"""Flair's taggers and embeddings as ours, and ours as Flair's, each against the other side's own answers."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny_encoders import write_encoder

import sinai_spans
from sinai_spans import InputError, load
from sinai_spans.corpus.task import sample_posts
from sinai_spans.embeddings import exchange
from sinai_spans.families.loading import convert_flair, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.quiet_flair import (
    Dictionary,
    FlairEmbeddings,
    LanguageModel,
    SequenceTagger,
    StackedEmbeddings,
    TokenClassifier,
    TokenEmbeddings,
    TransformerWordEmbeddings,
    WordEmbeddings,
    flair,
    to_sentence,
)
from sinai_spans.text.tags import TagCodec
from sinai_spans.text.words import split_regex

POSTS = [[word.text for word in split_regex(post.text)] for post in sample_posts()[:24]]
CORPUS = [
    (
        ["the", "stupid", "idiot", "is", "in", "the", "city", "council"],
        ["O", "B-fool", "I-fool", "O", "O", "O", "B-place", "I-place"],
    ),
    (["a", "fool", ",", "an", "idiot"], ["O", "B-fool", "O", "O", "B-fool"]),
]

IN_A_NEW_PROCESS = """
import json, logging, sys
from pathlib import Path

folder = Path(sys.argv[1])
logging.getLogger().addHandler(host := logging.FileHandler(folder / "host.log", "w"))
import sinai_spans
sentences = sinai_spans.read_corpus([(["a", "fool"], ["O", "B-fool"])]).to_flair()
ours = {name: module for name, module in sys.modules.items() if name.startswith("sinai_spans")}
sys.modules.update(dict.fromkeys([*ours, "sinai_spans.embeddings.stack"]))

import flair
found = {}
for file in sorted(folder.glob("*.pt")):
    tagger = flair.models.SequenceTagger.load(file)
    tagger.predict(sentence := flair.data.Sentence(sys.argv[2].split()))
    found[file.stem] = [[span.text, span.tag.lower()] for span in sentence.get_spans(tagger.label_type)]
corpus = flair.data.Corpus(sentences, sample_missing_splits=False)
flair.trainers.ModelTrainer(tagger, corpus).train(folder / "flair", max_epochs=1, save_final_model=False)
logging.warning("still open")

sys.modules.update(ours)
del sys.modules["sinai_spans.embeddings.stack"]
detector = sinai_spans.load(folder / "pickled", trust_pickle=True)
found["folder"] = [[span.text, span.label] for span in detector.detect(sys.argv[2]).spans]
(folder / "found.json").write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def make(sample, tmp_path_factory):
    """A function that makes Flair's embeddings of a kind."""
    texts = [post.text for post in sample_posts()[:40]]
    roberta = write_encoder("roberta", tmp_path_factory.mktemp("encoder") / "roberta", texts)
    letters = Dictionary()
    for letter in "abcdefghijklmnopqrstuvwxyz \n":
        letters.add_item(letter)

    def embeddings(kind, **options):
        if kind == "vectors":
            return WordEmbeddings(str(sample.vectors), no_header=True, **options)
        if kind == "language model":
            return FlairEmbeddings(LanguageModel(letters, is_forward_lm=True, hidden_size=8, nlayers=1), **options)
        if kind == "stack":
            parts = [embeddings("vectors", stable=True), embeddings("bert", layers="-1,-2"), embeddings("vectors")]
            return StackedEmbeddings(parts)
        return TransformerWordEmbeddings(str(roberta if kind == "roberta" else sample.bert), **options)

    return embeddings


def random_tagger(embeddings, labels=("fool", "place"), *, of_spans=True, kind=SequenceTagger, **options):
    tags = Dictionary(add_unk=False)
    for label in labels:
        tags.add_item(label)
    tags.span_labels = of_spans
    torch.manual_seed(1)
    tagger = kind(embeddings, tags, "ner", **options)
    with torch.no_grad():
        for name, weight in tagger.named_parameters():
            if name in ("linear.weight", "decoder.weight"):
                weight *= 10  # so that the tags vary
            if name == "embeddings.embedding.weight":
                weight[-1] = 1  # as fine-tuning moves the vector of unknown words
    return tagger.eval()


def flairs_spans(tagger):
    """From Flair's own tag for each word. Its rule for tags that are out of order is not conlleval's."""
    codec = TagCodec(dict.fromkeys(["O", *tagger.label_dictionary.get_items()]), span_per_token=True)
    found = []
    for words in POSTS:
        sentence = to_sentence(words)
        if isinstance(tagger, SequenceTagger):
            tagger.predict(sentence, force_token_predictions=True)
            names = [token.get_label(tagger.label_type).value for token in sentence]
        else:
            logits = tagger.decoder(tagger._encode_data_points([sentence], sentence.tokens))
            names = [tagger.label_dictionary.get_item_for_index(best) for best in logits.argmax(1)]
        spans = codec.decode_names(names)
        found.append([(" ".join(words[first:stop]), label.lower()) for first, stop, label in spans])
    return found


def our_spans(detector):
    return [[(span.text, span.label.lower()) for span in found.spans] for found in detector.detect_many(POSTS)]


FINE_TUNING = {"use_rnn": False, "use_crf": False, "reproject_embeddings": False}
TAGGERS = {
    "the default": ("bilstm-crf", "vectors", {}, {"hidden_size": 8}),
    "two layers on a stack": ("bilstm-crf", "stack", {}, {"hidden_size": 8, "rnn_layers": 2, "tag_format": "BIO"}),
    "parts of speech": ("bilstm-crf", "vectors", {}, {"labels": ("NOUN", "VERB"), "of_spans": False, **FINE_TUNING}),
    "FLERT": ("word-classifier", "roberta", {"use_context": True}, FINE_TUNING),
    "a transformer and a CRF": ("word-classifier", "bert", {}, {"use_rnn": False}),
    "a TokenClassifier": ("word-classifier", "bert", {}, {"kind": TokenClassifier}),
}


@pytest.mark.parametrize("name", TAGGERS)
def test_a_converted_tagger_has_flairs_answers_and_its_export_a_true_figure(name, make, cli, tmp_path):
    family, kind, options, tagger_options = TAGGERS[name]
    tagger = random_tagger(make(kind, **options), **tagger_options)
    theirs = flairs_spans(tagger)
    converted = convert_flair(ModelChoice.of(tagger), tmp_path / "converted")
    assert read_config(converted.path).settings.family == family
    assert our_spans(load(converted.path)) == our_spans(load(tagger)) == theirs
    assert len({label for spans in theirs for _, label in spans}) == 2

    tagger.save(tmp_path / "best-model.pt")
    (posts := tmp_path / "posts.conll").write_text("\n".join(" O\n".join([*words, ""]) for words in POSTS))
    reply = cli("export", tmp_path / "best-model.pt", "--trust-pickle", "--output", tmp_path / "int8", "--input", posts)
    gold = [(found.text, [[s.start, s.end, s.label] for s in found.spans]) for found in load(tagger).detect_many(POSTS)]
    real = sinai_spans.evaluate(gold, predictions=load(tmp_path / "int8").detect_many(POSTS))["span_f1"]
    assert f"exact-span F1 of {real:.4f}" in reply.out and real > 0.9
    assert "toxic" not in (tmp_path / "int8/README.md").read_text()


def test_what_cannot_be_converted_is_named(make, cli, tmp_path):
    unusual = StackedEmbeddings([make("language model"), make("bert", subtoken_pooling="mean")])
    for tagger, trust, message in [
        (random_tagger(unusual), True, "FlairEmbeddings, TransformerWordEmbeddings with subtoken_pooling='mean'"),
        (random_tagger(make("vectors"), rnn_type="GRU", hidden_size=4), True, "the layer GRU"),
        (random_tagger(make("vectors"), hidden_size=4), False, "--trust-pickle"),
    ]:
        tagger.save(tmp_path / "a.pt")
        reply = cli("export", tmp_path / "a.pt", "--output", tmp_path / "int8", *["--trust-pickle"] * trust)
        assert (reply.code, message in reply.err, reply.out) == (2, True, ""), reply.err
        assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


@pytest.mark.parametrize(("name", "recipe"), [("the default", "sinai-glove"), ("FLERT", "youngsheldon-bert")])
def test_training_goes_on_from_a_flair_tagger(name, recipe, make, sample, tmp_path):
    _, kind, options, tagger_options = TAGGERS[name]
    tagger = random_tagger(make(kind, **options), **tagger_options)
    tagger.save(tmp_path / "a.pt")
    theirs = flairs_spans(tagger)
    arguments = {"train": CORPUS, "dev": CORPUS, "cache": sample.cache, "output": tmp_path / "run", "resume": True}
    settings = {"epochs": 30, "learning_rate": 0.1 if kind == "vectors" else 0.01, "keep": "last"}
    trained = sinai_spans.train(recipe, start_from=tmp_path / "a.pt", trust_pickle=True, settings=settings, **arguments)
    assert sinai_spans.evaluate(CORPUS, trained)["span_f1"] > sinai_spans.evaluate(CORPUS, tagger)["span_f1"] + 0.3

    corpus = [(words, ["B-fool", "B-place"] + ["O"] * (len(words) - 2)) for words in POSTS]
    arguments |= {"train": corpus, "output": tmp_path / "still", "settings": {"epochs": 1, "learning_rate": 1e-9}}
    ours = our_spans(sinai_spans.train(recipe, start_from=tagger.train(), **arguments))
    assert tagger.training
    assert sum(len({*one} & {*other}) for one, other in zip(ours, theirs, strict=True)) > 0.9 * sum(map(len, theirs))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("vectors", {"stable": True}),
        ("language model", {}),
        ("roberta", {"layers": "all"}),
        ("bert", {"layers": "0,-1"}),
    ],
)
def test_our_features_are_flairs_and_come_back_the_same(kind, options, make):
    embeddings = make(kind, **options)
    theirs = exchange.PickledEmbeddings(embeddings).features(POSTS)
    features, _ = exchange.from_flair(embeddings, torch.device("cpu"))
    assert not isinstance(features, exchange.PickledEmbeddings)
    torch.testing.assert_close(features.features(POSTS), theirs, atol=1e-4, rtol=0)
    back = exchange.PickledEmbeddings(exchange.to_flair(features, "back"))
    torch.testing.assert_close(back.features(POSTS), theirs, atol=1e-4, rtol=0)


class Capitals(TokenEmbeddings):
    """A user's own class, which Flair's registry does not know."""

    embedding_length = 1

    def _add_embeddings_internal(self, sentences):
        for token in (token for sentence in sentences for token in sentence):
            token.set_embedding(self.name, torch.tensor([float(token.text.istitle())]))


def test_a_users_own_class_is_trained_on_and_cannot_be_exported(cli, sample, tmp_path):
    corpus = [(["Ada", "met", "Bo"], ["B-PER", "O", "B-PER"]), (["we", "met", "Cy"], ["O", "O", "B-PER"])]
    settings = {"rnn_layers": 0, "epochs": 5, "locked_dropout": 0, "crf": False}
    arguments = {"train": corpus, "dev": corpus, "settings": settings, "cache": sample.cache}
    sinai_spans.train("sinai-glove", output=tmp_path / "own", embeddings=Capitals(), **arguments)
    assert [span.text for span in load(tmp_path / "own", trust_pickle=True).detect("so Di left").spans] == ["Di"]
    reply = cli("export", tmp_path / "own", "--trust-pickle", "--output", tmp_path / "int8")
    assert "cannot be exported: Capitals" in reply.err


def test_a_detector_of_a_tagger_in_memory_can_be_sent_to_another_process(make):
    detector = load(random_tagger(make("vectors"), hidden_size=4))
    assert our_spans(pickle.loads(pickle.dumps(detector))) == our_spans(detector)


def test_embeddings_that_do_not_fit_are_refused(make, tmp_path):
    for recipe, embeddings, message in [
        ("sinai-glove", make("bert"), "fine_tune=False"),
        ("sinai-glove", "glove", "A str is not one of Flair's token embeddings"),
        ("sinai-glove", flair.embeddings.DocumentPoolEmbeddings([make("vectors")]), "token embeddings"),
        ("youngsheldon-bert", make("vectors"), "for a new BiLSTM-CRF"),
    ]:
        with pytest.raises(InputError, match=message):
            sinai_spans.train(recipe, train=CORPUS, output=tmp_path, embeddings=embeddings)


def test_each_way_in_and_out_holds_in_a_new_process(make, sample, classifier, tmp_path):
    def train(name, recipe, settings, **arguments):
        options = {"train": CORPUS * 8, "dev": CORPUS, "cache": sample.cache, "output": tmp_path / name}
        return sinai_spans.train(recipe, settings={"batch_size": 4, **settings}, **options, **arguments)

    small = {"epochs": 6, "hidden_size": 8, "optimizer": "adamw", "learning_rate": 0.03, "locked_dropout": 0}
    tuned = {"encoder": sample.bert, "epochs": 6, "learning_rate": 5e-3, "crf": True, "tag_format": "BIOES"}
    plain = StackedEmbeddings([make("vectors"), make("language model"), make("bert", fine_tune=False)])
    pooled = make("bert", fine_tune=False, subtoken_pooling="first_last")
    detectors = {
        "plain": train("plain", "sinai-stacked", small, embeddings=plain),
        "pickled": train("pickled", "sinai-glove", small, embeddings=pooled),
        "tuned": train("tuned", "youngsheldon-bert", tuned | {"splitter": "regex"}),
        "toxic": load(classifier),
    }
    text = " ".join(CORPUS[0][0])
    assert load(tmp_path / "plain").detect(text) == detectors["plain"].detect(text)
    assert (tmp_path / "tuned/README.md").read_text().startswith("# A tagger of fool, place\n")
    with pytest.raises(InputError, match="subtoken_pooling='first_last', which is a pickle"):
        load(tmp_path / "pickled")
    assert train("pickled", "sinai-glove", small, embeddings=pooled, resume=True, trust_pickle=True).labels
    for name, detector in detectors.items():
        assert flairs_spans(detector.to_flair()) == our_spans(detector)
        detector.to_flair().save(tmp_path / f"{name}.pt")

    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path, text], check=True)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("toxic") == [[span.text, "toxic"] for span in detectors["toxic"].detect(text).spans]
    entities = [["stupid idiot", "fool"], ["city council", "place"]]
    assert found == dict.fromkeys(["plain", "pickled", "tuned", "folder"], entities)
    assert "EPOCH 1 done" in Path(tmp_path, "flair/training.log").read_text()
    assert "still open" in (tmp_path / "host.log").read_text()
