"""A format is named, and whatever is left unread or unmasked is named too. The samples are invented."""

import csv
import gzip
import io
import json
import re
import shutil
import tracemalloc
from pathlib import Path

import pytest
from corpora import write_rater_folder

import sinai_spans
from sinai_spans import Detection, Detector, InputError, Span
from sinai_spans.io import text as text_files
from sinai_spans.server.uploads import Upload, for_the_page
from sinai_spans.spans import Post
from sinai_spans.tables.reading import read_texts

EXPORTS = Path(__file__).with_name("exports")
CORPORA = Path(__file__).parents[1] / "corpus/cases"
ABUSE = "(?i)idiot|moron|stupid|fucking"


@pytest.fixture
def run(cli, lexicon, monkeypatch):
    """Runs a command on a sample, with a stand-in for the model that marks a few words."""

    def detect(text):
        spans = tuple(Span(*word.span(), word[0], 1.0, "toxic") for word in re.finditer(ABUSE, text))
        return Detection(text, bool(spans), float(bool(spans)), spans)

    monkeypatch.setattr(Detector, "detect_many", lambda _, texts: map(detect, texts))
    return lambda command, name, *more: cli(command, "--model", lexicon, "--input", EXPORTS / name, *more)


def hidden(text):
    return re.sub(ABUSE, lambda word: "*" * len(word[0]), text)


def page(name, content=None, **answers):
    return for_the_page(Upload(content or (EXPORTS / name).read_bytes(), name, **answers))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("upper_header.tsv", []),
        ("upper_header.tsv", ["--column", "TEXT"]),
        ("tweets.tsv", ["--column", "tweet"]),
        ("gender.tsv", ["--column", "tweet"]),
        ("chat_log.txt", []),
        ("log.txt", []),
    ],
)
def test_rows_and_lines_are_never_taken_for_a_column_file(run, name, options):
    reply = run("mask", name, "--verbatim", *options)
    assert reply.out == hidden((EXPORTS / name).read_text()) and "Warning" not in reply.err
    opened = page(name, column=options[1] if options else None)
    assert any("idiot" in post["text"] for post in opened["posts"])


def test_a_column_file_under_another_name_is_read_as_named_and_gets_a_hint(run, tmp_path):
    (tmp_path / "a.txt").write_text("You O\nidiot B-X\n")
    reply = run("detect", tmp_path / "a.txt")
    assert reply.out == "You O\n[[idiot]] B-X\n" and "--input-format conll" in reply.err
    assert run("detect", tmp_path / "a.txt", "--input-format", "conll").out == "You [[idiot]]\n"
    assert "name it .conll" in page("a.txt", b"You O\nidiot B-X\n")["warnings"][0]


def test_a_table_in_a_txt_file_is_lines_until_its_columns_are_asked_for(run, tmp_path):
    content = b"id\ttext\n1\tYou idiot\n"
    (tmp_path / "a.txt").write_bytes(content)
    reply = run("detect", tmp_path / "a.txt")
    assert len(reply.out.splitlines()) == 2 and "--input-format csv" in reply.err
    assert run("detect", tmp_path / "a.txt", "--column", "text").out == "You [[idiot]]\n"
    assert page("a.txt", content)["layouts"] == ("lines", "header")
    assert [post["text"] for post in page("a.txt", content, layout="header")["posts"]] == ["You idiot"]


def test_the_option_wins_over_a_signature(run, tmp_path):
    for first in ("%PDF-1 is old", "<html> is a tag", "7|t|A title", '{"a": 1}'):
        (tmp_path / "a").write_text(f"{first}\nidiot\n")
        assert run("detect", tmp_path / "a", "--input-format", "lines").out == f"{first}\n[[idiot]]\n"


def test_tokens_do_not_become_formulas_in_a_tsv(run, tmp_path):
    assert run("detect", "formula_tokens.tsv", "--input-format", "conll", "--output", tmp_path / "a.tsv").code == 0
    rows = list(csv.reader(io.StringIO((tmp_path / "a.tsv").read_text()), delimiter="\t"))
    assert [row[0][:5] for row in rows] == ["text", "'=HYP", "'@SUM"]


@pytest.mark.parametrize("content", [None, b"ann,idiot,comment\nbob,hello,comment\n", b"7,comment\n8,You idiot\n"])
def test_a_first_row_whose_type_is_comment_is_not_taken_for_the_header(run, tmp_path, content):
    content = content or (EXPORTS / "no_header_type_column.csv").read_bytes()
    (tmp_path / "a.csv").write_bytes(content)
    assert "may have no header" in run("mask", tmp_path / "a.csv").err
    assert page("a.csv", content)["problem"].startswith("Is the first row")
    assert len(page("a.csv", content, layout="no-header", column="Column 2")["posts"]) == content.count(b"\n")
    assert len(page("a.csv", content, layout="header")["posts"]) == content.count(b"\n") - 1


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "export"])
def test_a_header_over_64_kb_is_read(tmp_path, name):
    headings = [f"{'x' * 400}{number}" for number in range(400)]
    content = f"A title\n\n{','.join(headings)},text\n{',' * 400}idiot\n".encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert read_texts(tmp_path / name, None) == ["idiot"]


@pytest.mark.parametrize(("name", "top"), [("a.conll", "a\tB-X\n"), ("a.csv", "text\na\n"), ("a.jsonl", '"a"\n')])
def test_blank_lines_take_little_memory_and_have_a_limit(tmp_path, monkeypatch, name, top):
    (tmp_path / name).write_bytes(top.encode() + b"\r\n" * 30_000)
    if name == "a.conll":
        tracemalloc.start()
        assert read_texts(tmp_path / name, None) == ["a"]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 3_000_000
    monkeypatch.setattr(text_files, "MAX_ROW", 1000)
    with pytest.raises(InputError, match="between two posts"):
        read_texts(tmp_path / name, None)


@pytest.mark.parametrize(
    "name",
    ["abstracts.txt", "brat", "brat/one.ann", "brat/one.txt", "treebank.conllu", "prodigy.jsonl", "apostrophe.csv"],
)
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_detect_reads_a_corpus_as_evaluate_does(run, tmp_path, name, suffix):
    output = tmp_path / f"found.{suffix}"
    assert run("detect", CORPORA / name, "--output", output).code == 0
    assert sinai_spans.evaluate(CORPORA / name, predictions=output)["f1"] == pytest.approx(
        {"abstracts.txt": 0.5, "prodigy.jsonl": 0.5, "apostrophe.csv": 1}.get(name, 0)
    )


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "conll"])
def test_detect_reads_token_records_and_rater_files(run, tmp_path, suffix):
    (tmp_path / "a.jsonl").write_text(json.dumps({"tokens": ["U.S.", "idiot"], "ner_tags": ["O", "B-toxic"]}) + "\n")
    write_rater_folder(tmp_path / "raters", [Post("an idiot", frozenset(range(3, 8)))])
    for name in ("a.jsonl", "raters"):
        assert run("detect", tmp_path / name, "--output", tmp_path / f"found.{suffix}").code == 0
        assert sinai_spans.evaluate(tmp_path / name, predictions=tmp_path / f"found.{suffix}")["f1"] == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_mask_hides_what_detect_has_quoted(run, tmp_path, suffix):
    (tmp_path / "a.csv").write_text('score,body\n1,"You ""stupid"" idiot"\n2,Hello\n')
    run("detect", tmp_path / "a.csv", "--output", tmp_path / f"found.{suffix}")
    reply = run("mask", tmp_path / f"found.{suffix}", "--format", "jsonl")
    assert reply.code == 0 and not re.search(ABUSE, reply.out) and "Warning" not in reply.err


def test_quotations_are_hidden_even_where_the_post_is_no_longer_flagged(run, tmp_path):
    assert run("mask", "marked.csv", "--verbatim").out == hidden((EXPORTS / "marked.csv").read_bytes().decode())
    (tmp_path / "a.csv").write_text("text,span_texts,reasons\nez *****,scrub | n00b,allow: ez | block: scrub\n")
    assert run("mask", tmp_path / "a.csv").out.endswith("***** | ****,allow: ez | block: *****\r\n")


def test_another_column_with_abuse_is_named_once(run, tmp_path):
    reply = run("mask", "title_col.csv")
    assert reply.err.count("'title' is flagged") == 1 and "--column body --column title" in reply.err
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text('{"text": "Hi", "by": {"name": "moron7"}}\n')
    assert "'by.name' is flagged" in run("mask", tmp_path / "in", "--output", tmp_path / "out").err


@pytest.mark.parametrize("options", [[], ["--column", "messages.content"]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_message_with_no_text_passes_through(run, tmp_path, options, step):
    messages = [{"timestamp_ms": 1, "content": "You idiot"}, {"timestamp_ms": 2, "photos": []}][::step]
    (tmp_path / "a.json").write_text(json.dumps({"messages": messages}))
    reply = run("mask", tmp_path / "a.json", *options)
    assert reply.out == hidden((tmp_path / "a.json").read_text()) and "1 row(s) have no text" in reply.err
    assert len(run("detect", tmp_path / "a.json", "--format", "jsonl", *options).out.splitlines()) == 2
    assert len(page("a.json", (tmp_path / "a.json").read_bytes())["posts"]) == 2


def test_a_folder_job_names_what_it_leaves_out(run, tmp_path):
    for name in ("in/a.txt", "in/_chat.txt", "in/.git/config", "elsewhere/b.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("idiot\n")
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    reply = run("mask", tmp_path / "in", "--output", tmp_path / "out")
    assert reply.code == 0 and "'.git', '_chat.txt', 'linked'" in reply.err
    for name in ("review.html", "found.txt", "found.conll", "found.gz"):
        assert run("detect", tmp_path / "in", "--output", tmp_path / name).code == 2
        assert not (tmp_path / name).exists()


def test_a_folder_with_a_corpus_names_its_other_files(run, tmp_path):
    folder = shutil.copytree(CORPORA / "brat", tmp_path / "in")
    (folder / "more.csv").write_text("text\nidiot\n")
    assert "leaves out 'more.csv'" in run("detect", folder).err


def test_the_page_gets_the_readers_warnings_in_its_own_words():
    (warning,) = page("a.csv", "id,text\n1,Un café très chaud\n".encode("cp1252"))["warnings"]
    assert "Windows-1252" in warning and "--" not in warning
    assert "a quote runs over" in page("rawq.tsv")["warnings"][0]


def test_a_post_that_is_one_of_the_usual_names_does_not_become_the_header(run, tmp_path):
    content = b"user,tweet\nann,hi\nbob,message\ncy,You idiot\n"
    (tmp_path / "a.csv").write_bytes(content)
    assert "Its columns are 'user', 'tweet'" in run("mask", tmp_path / "a.csv").err
    assert page("a.csv", content)["columns"] == ["user", "tweet"]
