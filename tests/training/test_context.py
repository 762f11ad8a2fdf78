"""A sentence of a document is read with its neighbours."""

import random

import pytest

import sinai_spans
from sinai_spans.corpus.reading import read_posts
from sinai_spans.text.analyzer import Context
from sinai_spans.text.subwords import Layout, Subwords
from sinai_spans.training.run import train


def write_documents(path, seed):
    """Only the sentence before it tells whether `idiot` is a fool or a place."""
    kinds = random.Random(seed).choices([("stupid", "fool"), ("city", "place")], k=80)
    path.write_text("".join(f"-DOCSTART- O\n\n{word} O\n\na O\nidiot B-{label}\n\n" for word, label in kinds))
    return path


def test_neighbours_end_with_their_document(tmp_path):
    first = "".join(f"w{number} O\n\n" for number in range(12))
    (tmp_path / "two.conll").write_text(f"-DOCSTART- O\n\n{first}-DOCSTART- O\n\nalone B-name\n")
    *sentences, alone = read_posts(tmp_path / "two.conll")
    texts = tuple(post.text for post in sentences)
    assert len(texts) == 12
    for index, post in enumerate(sentences):
        assert post.neighbours == (texts[:index][-5:], texts[index + 1 :][:5])
    assert alone.neighbours == ((), ())


def test_a_window_takes_the_nearest_words_that_fit():
    subwords = Subwords(Layout([0], [1], [0, 1], 2, 9), lambda texts: [list(map(int, text.strip())) for text in texts])
    (window,) = subwords.parts(["5", "66"], context=Context(["3", "44"], ["7", "88"]))
    assert window == ((0, 4, 4, 5, 6, 6, 7, 1), 0, [3, 4])


@pytest.mark.parametrize("name", ["youngsheldon-bert", "litbank-roberta"])
def test_a_tagger_learns_from_context_and_detect_gives_it_too(name, sample, cli, tmp_path):
    train_file, dev = (write_documents(tmp_path / f"{seed}.conll", seed) for seed in (1, 2))
    recipe = sample.recipe(name, "context=8", "batch_size=8", "epochs=6")
    train(recipe, [train_file], tmp_path / "model", cache=sample.cache, dev_file=dev)
    assert sinai_spans.evaluate(dev, model=tmp_path / "model")["span_f1"] == 1
    tagged = cli("detect", "--model", tmp_path / "model", "--input", dev, "--format=conll").out
    rows = [line.split() for line in tagged.splitlines() if line]
    assert len(rows) == 320
    assert all(gold == predicted for _, gold, predicted in rows)
