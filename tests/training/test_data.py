"""Which of a corpus's columns and spans reach the trainer."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.io.files import sha256
from sinai_spans.spans import LabelledSpan
from sinai_spans.text.tags import TagScheme, overlapped_spans
from sinai_spans.text.words import spaced_words
from sinai_spans.training.data import describe_corpus, describe_file

CASES = Path(__file__).parents[1] / "corpus/cases"


@pytest.mark.parametrize("name", ["nested.jsonl", "brat"])
def test_training_says_which_spans_it_leaves_out(cli, tmp_path, name):
    reply = cli("train", "lexicon", "--train", CASES / name, "--dev", CASES / name, "--output", tmp_path / "run")
    assert reply.code == 0
    assert "1 of the" in reply.err and "inside or overlap another (LOC 1)" in reply.err


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 4)), max_size=5, unique=True))
def test_a_span_is_overlapped_if_an_earlier_or_outer_one_shares_a_character(pairs):
    spans = [LabelledSpan(start, start + length) for start, length in pairs]
    expected = {
        span
        for span in spans
        for other in spans
        if (other.start, -other.end) < (span.start, -span.end) and span.start < other.end
    }
    assert set(overlapped_spans(spans)) == expected


def test_a_model_of_the_inner_label_alone_learns_the_inner_spans():
    (post,) = sinai_spans.read_corpus(CASES / "nested.jsonl")
    assert TagScheme(["LOC"]).gold_spans(post, spaced_words(post.text.split())) == [(3, 4, "LOC")]


def test_a_run_cannot_be_resumed_on_another_column(tmp_path):
    path = CASES / "two_levels.tsv"
    options = {"train": path, "dev": path, "output": tmp_path / "run", "resume": True}
    sinai_spans.train("lexicon", tag_column=3, **options)
    with pytest.raises(sinai_spans.InputError, match="a different run"):
        sinai_spans.train("lexicon", tag_column=4, **options)
    assert describe_corpus(sinai_spans.read_corpus(path, tag_column=4)).sha256 == sha256(path)


def test_the_hash_of_a_brat_folder_covers_its_texts(tmp_path):
    folder = shutil.copytree(CASES / "brat", tmp_path / "brat")
    assert describe_file(folder, []) == describe_file(CASES / "brat", [])
    (folder / "one.txt").write_text("Another text.")
    assert describe_file(folder, []) != describe_file(CASES / "brat", [])
