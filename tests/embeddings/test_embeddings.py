import gzip
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from gensim.models import KeyedVectors

from sinai_spans import InputError
from sinai_spans.embeddings.encoder import Encoder, locate
from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.vectors import open_vectors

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


def test_an_unreachable_encoder_shows_the_setting_to_change(cli, sample, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path / "hub"))
    reply = cli("train", "sinai-xlm", "--train", sample.train_file, "--dev", sample.trial, "--output", tmp_path / "run")
    assert reply.code == 2
    assert "FacebookAI/xlm-mlm-en-2048" in reply.err
    assert "--set encoders.xlm=NAME_OR_FOLDER" in reply.err


def test_the_cache_is_keyed_by_revision_layers_and_words(sample, tmp_path, monkeypatch):
    encoded, original = [], Encoder.word_states

    def counting(self, posts, **options):
        encoded.extend(posts)
        return original(self, posts, **options)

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
    from sinai_spans.models.loading import load_model

    model = load_model(stacked)
    before = model.parts["encoders.bert"].features(POSTS)
    model.network.train()
    assert torch.equal(model.parts["encoders.bert"].features(POSTS)[0], before[0])
    assert not [name for name in model.network.state_dict() if "transformer" in name]


def test_importing_flair_leaves_the_hosts_logging_alone(tmp_path):
    code = (
        "import logging; logging.basicConfig(filename='log', filemode='w', level='INFO');"
        "import sinai_spans.embeddings.quiet_flair; logging.info('kept'); logging.getLogger('flair').warning('noise')"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout == b""
    assert "kept" in (tmp_path / "log").read_text()
