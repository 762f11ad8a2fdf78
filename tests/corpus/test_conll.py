import pytest
from corpora import parse_conll
from hypothesis import given
from hypothesis import strategies as st
from strategies import posts

from sinai_spans import Detection, InputError, Span, evaluate
from sinai_spans.corpus import conll
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.task import marked_to_post
from sinai_spans.metrics import f1_by_post
from sinai_spans.spans import Post
from sinai_spans.tables.rows import Listing, Marked, Row

ROWS = "How\t0\t3\tO\nfucking\t4\t11\tB-Toxic\nstupid\t12\t18\tI-Toxic\nare\t19\t22\tO\nyou\t23\t26\tO\n?\t26\t27\tO\n"


def test_the_papers_example_gives_its_six_rows():
    assert conll.render([marked_to_post("How [[fucking]] [[stupid]] are you?")]) == ROWS


@pytest.mark.parametrize("content", [ROWS, ROWS.replace("\t", " "), "\n" + ROWS.replace("\n", " \r\n") + "\r\n\r\n"])
def test_reading_by_content_whatever_the_name(tmp_path, content):
    (tmp_path / "train.txt").write_bytes(content.encode())
    assert read_posts(tmp_path / "train.txt") == [marked_to_post("How [[fucking stupid]] are you?")]


@given(st.lists(posts(), max_size=4))
def test_round_trip_keeps_every_post_word_and_tag(corpus):
    exported = conll.render(corpus)
    read_back = parse_conll(exported)
    assert len(read_back) == len(corpus)
    assert conll.render(read_back) == exported


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\t0\t1\tO\nb\t2\tO\n", "line 2: .* has 3 columns"),
        ("a\t0\t1\tPER\nb\t2\t3\tI-PER\n", "line 1: unknown tag"),
        ("abc\t0\t2\tO\n", "line 1: .* end is exclusive"),
        ("a\t0\t1\tO\nb\t0\t1\tO\n", "line 2: .* blank line"),
        ("a\t999999999\t1000000000\tO\n", "line 1: the word starts over"),
        ("# sinai-spans conll 2\n", "Upgrade"),
    ],
)
def test_bad_rows(content, message):
    with pytest.raises(InputError, match=message):
        parse_conll(content)


def test_flairs_column_corpus_reads_an_export(tmp_path):
    from flair.datasets import ColumnCorpus

    corpus = [marked_to_post("# 1\xa0fan, [[total  idiot]]"), Post(""), marked_to_post("\u2764\ufe0f a [[moron]]")]
    (tmp_path / "train.conll").write_text(conll.render(corpus), encoding="utf-8")
    columns = {0: "text", 3: "toxic"}
    options = {"column_delimiter": "\t", "comment_symbol": None, "sample_missing_splits": False}
    sentences = ColumnCorpus(tmp_path, columns, train_file="train.conll", **options).train
    assert [[span.text for span in sentence.get_spans("toxic")] for sentence in sentences] == [
        ["total idiot"],
        [],
        ["moron"],
    ]
    assert sentences[0][0].text == "#"


def test_detections_keep_their_labels_and_edges(tmp_path):
    spans = Span(2, 5, "Ada", 1, "PER"), Span(6, 9, "Bob", 1, "PER"), Span(10, 13, "New", 1, "LOC")
    found = [Detection("\U0001f600 Ada Bob\nNewtown", True, 1, spans), Detection("", False, 0, ())]
    with (tmp_path / "found.conll").open("wb") as file:
        conll.write_detections(file, Listing("in.csv", [Marked(Row(1, 1, {}), {}, each) for each in found]))
    first, second = read_posts(tmp_path / "found.conll")
    assert first.spans == ((2, 5, "PER"), (6, 9, "PER"), (10, 13, "LOC"))
    assert (first.text, second) == ("\U0001f600 Ada Bob Newtown", Post(""))


def test_what_detect_writes_scores_as_its_model_does(cli, sample, lexicon, tmp_path):
    cli("detect", "--input", sample.trial, "--model", lexicon, "--output", tmp_path / "found.conll")
    by_file = evaluate(sample.trial, predictions=tmp_path / "found.conll")
    assert by_file["f1"] == evaluate(sample.trial, lexicon)["f1"] > 0


def test_the_exported_test_set_decodes_to_its_gold(task):
    gold = read_posts(task / "tsd_test.csv")
    decoded = parse_conll(conll.render(gold))
    assert f1_by_post(gold, [post.offsets for post in decoded]).mean() >= 0.995
