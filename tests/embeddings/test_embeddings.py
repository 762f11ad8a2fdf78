import gzip
import pickle
import shutil
import socket

import pytest
import torch
from gensim.models import KeyedVectors

from sinai_spans import InputError
from sinai_spans.embeddings.encoder import Encoder, FrozenEncoder, locate
from sinai_spans.embeddings.stack import SinaiSpansCharacters
from sinai_spans.embeddings.vectors import open_vectors
from sinai_spans.families.loading import load_model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.quiet_flair import to_dictionary

GLOVE = "idiot 1 2\nParis 3 4\n## 5 6\n"
POSTS = [["you", "idiot"], ["a", "moron", "!"], [], ["you", "idiot"]]


def write_binary(path):
    vectors = KeyedVectors(2)
    vectors.add_vectors(["idiot", "Paris", "##"], [[1, 2], [3, 4], [5, 6]])
    vectors.save_word2vec_format(str(path), binary=True)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("glove.txt", lambda path: path.write_text(GLOVE)),
        ("repeated.txt", lambda path: path.write_text(GLOVE + "idiot 9 9\n")),
        ("word2vec.vec", lambda path: path.write_text("3 2\n" + GLOVE)),
        ("glove.txt.gz", lambda path: path.write_bytes(gzip.compress(GLOVE.encode()))),
        ("word2vec.bin", write_binary),
    ],
)
def test_vector_files(tmp_path, name, write):
    write(tmp_path / name)
    (found,) = open_vectors(str(tmp_path / name), tmp_path).features([["IDIOT", "Paris", "42", "unknown"]])
    assert found.tolist() == [[1, 2], [3, 4], [5, 6], [0, 0]]


@pytest.mark.parametrize("data", [b"", b"a 1 2\nb 3\n", b"a 1 nan\n", b"5 2\na 1 2\n", pickle.dumps({"a": [1.0]})])
def test_bad_vector_files_and_pickles_are_refused(tmp_path, data):
    (tmp_path / "vectors.gensim").write_bytes(data)
    with pytest.raises(InputError, match="--set vectors=FILE"):
        open_vectors(str(tmp_path / "vectors.gensim"), tmp_path)


def test_a_name_goes_to_gensims_downloader(tmp_path, monkeypatch):
    (tmp_path / "set.gz").write_bytes(gzip.compress(f"3 2\n{GLOVE}".encode()))
    known = {("glove-wiki-gigaword-100", True): str(tmp_path / "set.gz")}
    monkeypatch.setattr("gensim.downloader.load", lambda name, return_path: known[name, return_path])
    assert open_vectors("glove-wiki-gigaword-100", tmp_path).width == 2
    with pytest.raises(InputError, match=r"cannot download .* --set vectors=FILE"):
        open_vectors("glove-unheard-of", tmp_path)
    with pytest.raises(InputError, match="no file of word vectors"):
        open_vectors("glove.txt", tmp_path)


def test_downloaded_vectors_need_no_network_and_a_download_cannot_hang(tmp_path, monkeypatch):
    timeouts = []

    def load(name, return_path):
        timeouts.append(socket.getdefaulttimeout())
        raise TimeoutError("timed out")

    monkeypatch.setattr("gensim.downloader.BASE_DIR", str(tmp_path))
    monkeypatch.setattr("gensim.downloader.load", load)
    with pytest.raises(InputError, match="timed out"):
        open_vectors("glove-tiny-2", tmp_path)
    (tmp_path / "glove-tiny-2").mkdir()
    (tmp_path / "glove-tiny-2/glove-tiny-2.gz").write_bytes(gzip.compress(GLOVE.encode()))
    assert open_vectors("glove-tiny-2", tmp_path).width == 2
    assert (timeouts, socket.getdefaulttimeout()) == ([30], None)


def test_a_revision_may_have_slashes_and_a_half_cached_encoder_says_so(sample, hub_cache):
    snapshot = hub_cache("someone/tiny", sample.bert, "refs/pr/1")
    source = locate("someone/tiny@refs/pr/1", "encoder")
    assert (source.name, source.revision, source.local) == ("someone/tiny", snapshot.name, False)
    for name in ("tokenizer.json", "vocab.txt", "model.safetensors"):
        (snapshot / name).unlink()
        if name != "tokenizer.json":
            with pytest.raises(InputError, match=r"someone/tiny: (?!.*NoneType).*(missing|cache|does not appear)"):
                Encoder(source, 32)


def test_one_of_our_own_folders_stands_for_its_encoder(classifier, stacked):
    source = locate(str(classifier), "encoder")
    assert (source.name, source.label) == (str(classifier / "encoder"), "classifier")
    with pytest.raises(InputError, match="no fine-tuned encoder"):
        locate(str(stacked), "encoder")


def test_character_embeddings_depend_on_the_word_alone():
    characters = SinaiSpansCharacters(to_dictionary("abc", add_unk=True), name="characters")
    words = ["a", "cab", "a", "\ud83d", "bb" * 100]
    with torch.no_grad():
        for word, vector in zip(words, characters.word_vectors(words), strict=True):
            spelling = torch.tensor([" abc".find(letter) if letter in "abc" else 0 for letter in word[:32]])
            _, (last_states, _) = characters.char_rnn(characters.char_embedding(spelling))
            torch.testing.assert_close(vector, last_states.flatten())


def test_an_unreachable_encoder_shows_the_setting_to_change(cli, sample, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path / "hub"))
    reply = cli("train", "sinai-xlm", "--train", sample.train_file, "--dev", sample.trial, "--output", tmp_path / "run")
    assert reply.code == 2
    assert "FacebookAI/xlm-mlm-en-2048" in reply.err
    assert "--set encoders.xlm=NAME_OR_FOLDER" in reply.err


def test_the_cache_is_keyed_by_revision_layers_and_words(sample, tmp_path, monkeypatch):
    encoded, original = [], Encoder.word_states

    def counting(self, posts, *layers):
        encoded.extend(posts)
        return original(self, posts, *layers)

    def features(posts, folder=sample.bert, layers="mean"):
        encoded.clear()
        return FrozenEncoder(locate(str(folder), "x"), layers, torch.device("cpu")).features(posts, cache=tmp_path)

    monkeypatch.setattr(Encoder, "word_states", counting)
    first = features(POSTS)
    assert len(encoded) == 3
    again = features([["new"], *POSTS])
    assert encoded == [["new"]]
    assert all(torch.equal(one, other) for one, other in zip(first, again[1:], strict=True))
    assert not torch.equal(features(POSTS, layers="last")[0], first[0])
    changed = shutil.copytree(sample.bert, tmp_path / "changed")
    (changed / "config.json").write_text((changed / "config.json").read_text() + "\n")
    features(POSTS, changed)
    assert len(encoded) == 3


def test_a_frozen_encoder_has_no_dropout_even_in_a_training_tagger(stacked):
    model = load_model(ModelChoice.of(stacked)).scorer
    before = model.parts["encoders.bert"].features(POSTS)
    model.module.train()
    assert torch.equal(model.parts["encoders.bert"].features(POSTS)[0], before[0])
    assert not [name for name in model.module.state_dict() if "transformer" in name]
