"""`detect` on tokens, and what it shows of a tagger that gives no verdict on a post."""

import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import InputError, detector, load
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.reading import read_posts
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.spans import Post
from sinai_spans.tables.column_file import looks_like_column_file, sentences
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import WordSpan

CASES = Path(__file__).parents[1] / "corpus/cases"


class Capitals:
    """A tagger that calls each word with a capital a name."""

    labels = ("NAME",)
    threshold = None

    def tag(self, posts, policy):
        return list(map(self.tag_one, posts))

    def tag_one(self, post):
        words = Analyzer("regex").words(post)
        spans = [WordSpan(index, index + 1, "NAME") for index, word in enumerate(words) if word.text[0].isupper()]
        return Tagging(post.text, words, [1.0] * len(words), spans)


@pytest.fixture
def capitals(monkeypatch):
    monkeypatch.setattr(detector, "load_model", lambda choice: Capitals())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.txt",
            "-DOCSTART- -X- O\r\n\r\n# a note here too\r\nanti-EU JJ O\r\nU.S. NNP B-LOC\r\n\r\n\r\n",
            "-DOCSTART- -X- O O\r\n\r\n# a note here too\r\nanti-EU JJ O O\r\nU.S. NNP B-LOC B-NAME\r\n\r\n\r\n",
        ),
        (
            "a.tsv",
            "1\tNew York\tB-LOC\tO\n2\tnow\tO\tO",
            "1\tNew York\tB-LOC\tO\tB-NAME\n2\tnow\tO\tO\tO",
        ),
        ("a.conll", "Ann\nleft\n\n#\n", "Ann\tB-NAME\nleft\tO\n\n#\tO\n"),
        (
            "a.conll",
            "Ann\t2\t5\tB-Toxic\n\n-EMPTY-\t0\t0\tO\n",
            "Ann\t2\t5\tB-Toxic\tB-NAME\n\n-EMPTY-\t0\t0\tO\tO\n",
        ),
    ],
)
def test_a_column_file_gains_one_column(cli, capitals, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    options = {"a.txt": ["--input-format=conll"], "a.tsv": ["--input-format=conll", "--format=conll"]}.get(name, [])
    assert cli("detect", "--input", tmp_path / name, "--output", tmp_path / f"new-{name}", *options).code == 0
    assert (tmp_path / f"new-{name}").read_bytes().decode() == expected


def test_a_tagged_treebank_reads_back_with_its_gold_and_its_predictions(cli, capitals, tmp_path):
    cli("detect", "--input", CASES / "treebank.conllu", "--output", output := tmp_path / "a.conllu")
    assert read_posts(output, ReadOptions(tag_column=10)) == read_posts(CASES / "treebank.conllu")
    assert read_posts(output, ReadOptions(tag_column=11))[0].spans == ((0, 3, "NAME"), (10, 14, "NAME"))


@given(st.lists(st.sampled_from(["a\tO\n", "#\tB-X\r\n", "b c\tI-X\n", "\n", "-DOCSTART-\tO\n", "\n# a b c\n"])))
def test_the_sentences_hold_every_line_once(pieces):
    lines = "".join(["a\tO\n", *pieces]).splitlines(keepends=True)
    assert "".join(row.raw for row in sentences(lines, "a.conll")) == "".join(lines)


@pytest.mark.parametrize(
    "content",
    [
        "shut UP\nstupid IDIOT\n",
        "ann\tyou idiot\ncy\tgo away\nbob\tO\n",
        "text\tlabel\nidiot\tO\n",
        "you idiot\n\ngo away\n",
    ],
)
def test_comments_are_not_taken_for_tokens_with_bare_tags(content):
    assert not looks_like_column_file(content)


def test_a_sentence_keeps_its_tokens_on_the_way_to_another_process():
    (row,) = pickle.loads(pickle.dumps(list(sentences(["New York\tO\n"], "a.conll"))))
    assert row.tokens == ((0, 8),)


def test_a_detector_takes_tokens(capitals):
    tagger = load()
    found = tagger.detect(["see", "New York", "anti-EU"])
    assert (found.text, [span.text for span in found.spans]) == ("see New York anti-EU", ["New York"])
    assert [len(each.spans) for each in tagger.detect_many([("New York",), "New York", []])] == [1, 2, 0]
    with pytest.raises(InputError, match="empty"):
        tagger.detect(["a", ""])
    with pytest.raises(TypeError, match="token"):
        tagger.detect(["a", 1])


def test_a_disguise_is_undone_within_a_token():
    post = Post("1d10t New York", tokens=((0, 5), (6, 14)))
    assert Analyzer("regex", disguisable=["idiot"]).words(post) == [("idiot", 0, 5), ("New York", 6, 14)]
    assert Analyzer("regex").word_texts(post) == ["1d10t", "New York"]


def test_a_tagger_without_a_post_score_shows_spans_and_no_verdict(cli, capitals):
    assert cli("detect", "ask Ann", "no").out == "ask [[Ann]]\t(labels: NAME)\nno\n"
    page = cli("detect", "--format", "html", "ask Ann", "no").out
    assert "1 of 2 posts have a span" in page and 'data-label="NAME' in page
    assert not any(word in page for word in ("toxic", "flagged", "worst"))
