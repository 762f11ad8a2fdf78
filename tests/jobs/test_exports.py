"""Sites' real exports: no abuse passes in silence, and `mask` changes nothing else. The samples are invented."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import Detection, Detector, Span
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import read_table
from sinai_spans.text.edits import Edit

EXPORTS = Path(__file__).with_name("exports")
ABUSE = "idiot|moron"


@pytest.fixture
def run(cli, lexicon, monkeypatch):
    """Runs a command on a sample, with a stand-in for the model that marks two words."""

    def detect(text):
        spans = tuple(Span(*word.span(), word[0], 1.0, "toxic") for word in re.finditer(ABUSE, text))
        return Detection(text, bool(spans), float(bool(spans)), spans)

    monkeypatch.setattr(Detector, "detect_many", lambda _, texts: map(detect, texts))
    return lambda command, name, *more: cli(command, "--model", lexicon, "--input", EXPORTS / name, *more)


def hidden(content):
    return re.sub(ABUSE.encode(), b"*****", content)


def columns(*names):
    return [f"--column={name}" for name in names]


def texts(reply):
    return [json.loads(line)["text"] for line in reply.out.splitlines()]


def test_a_row_of_data_is_not_taken_for_the_header(run):
    reply = run("detect", "type_column.csv")
    assert reply.code == 2 and "Its columns are 'id', 'type', 'Post Text'" in reply.err
    assert run("detect", "type_column.csv", "--column", "comment").code == 2
    assert len(texts(run("detect", "type_column.csv", "--column", "post text", "--format", "jsonl"))) == 3


def test_lines_with_commas_are_not_taken_for_csv(run):
    reply = run("detect", "lines_taken_for_csv.txt", "--format", "jsonl")
    assert texts(reply) == (EXPORTS / "lines_taken_for_csv.txt").read_text().splitlines()


def test_a_stray_quote_merges_no_posts(run):
    reply = run("detect", "rawq.tsv", "--format", "jsonl")
    assert texts(reply) == ['"you idiot', "good morning", 'the pipe is 5"', "bye"] and "line 2: a quote" in reply.err


def test_content_does_not_win_in_silence(run, tmp_path):
    (tmp_path / "a.csv").write_text("content,user_comment\nCats,You idiot\n")
    reply = run("mask", tmp_path / "a.csv")
    assert reply.code == 2 and "'content', 'user_comment'" in reply.err
    (tmp_path / "a.csv").write_text("body,user_comment\nCats,You idiot\n")
    assert "give --column body --column user_comment" in run("mask", tmp_path / "a.csv").err


def test_the_sheet_and_column_are_named_and_so_are_the_other_sheets(run, tmp_path):
    book = openpyxl.Workbook()
    for title, comment in {"March": "Hello", "April": "You idiot"}.items():
        sheet = book.create_sheet(title)
        sheet.append(["Comment"])
        sheet.append([comment])
    book.save(path := tmp_path / "a.xlsx")
    reply = run("detect", path)
    assert "the column 'Comment' of the sheet 'March'" in reply.err and "posts in 'April' too" in reply.err
    assert run("detect", path, "--sheet", "april").out == "You [[idiot]]\n"


# The options are those that docs/files.md gives for each site.
@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("discord.json", []),
        ("telegram.json", ["text", "text_entities"]),
        ("slack.json", ["text", "blocks.elements.text", "attachments.text", "attachments.fallback"]),
        ("youtube_api.json", ["textOriginal", "textDisplay"]),
        ("reddit.json", ["title", "selftext", "body", "body_html"]),
        ("nested_replies.json", ["text", "replies.text"]),
        ("numbers.jsonl", []),
    ],
)
def test_mask_changes_only_the_spans_of_json(run, tmp_path, name, names):
    reply = run("mask", name, *columns(*names), "--output", tmp_path / name)
    assert (tmp_path / name).read_bytes() == hidden((EXPORTS / name).read_bytes()) != (EXPORTS / name).read_bytes()
    assert "Warning" not in reply.err


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("nested_replies.json", []),
        ("telegram.json", []),
        ("youtube_api.json", ["snippet.topLevelComment.snippet.textOriginal"]),
        ("reddit.json", ["body"]),
    ],
)
def test_following_the_warnings_leaves_no_abuse(run, name, names):
    first = run("mask", name, *columns(*names))
    advised = [word for options in re.findall(r"give (--column .*)\.", first.err) for word in shlex.split(options)]
    assert re.search(ABUSE, first.out) and advised
    assert run("mask", name, *advised).out.encode() == hidden((EXPORTS / name).read_bytes())


def test_replies_under_replies_are_posts_with_their_paths(run, tmp_path):
    thread = {"text": "a", "replies": [{"text": "b"}, {"text": "c", "replies": [{"id": 7, "text": "idiot"}]}]}
    (tmp_path / "a.jsonl").write_text(json.dumps(thread))
    reply = run("detect", tmp_path / "a.jsonl", *columns("text", "replies.text"), "--format", "jsonl")
    *_, last = map(json.loads, reply.out.splitlines())
    assert texts(reply) == ["a", "b", "c", "idiot"]
    assert (last["id"], last["path"], last["toxic"]) == (7, "replies[1].replies[0].text", True)


def test_a_text_in_pieces_is_one_post_and_is_masked_across_them(run, tmp_path):
    assert texts(run("detect", "telegram.json", "--format", "jsonl"))[2] == "@bob Shut up you pathetic moron"
    (tmp_path / "a.json").write_text('[{"text": ["You id", {"type": "bold", "text": "iot!"}]}]')
    assert run("mask", tmp_path / "a.json").out == '[{"text": ["You **", {"type": "bold", "text": "***!"}]}]'


@pytest.mark.parametrize("name", ["discord.csv", "semi.csv", "rawq.tsv", "lines_taken_for_csv.txt", "discord.json"])
def test_verbatim_keeps_every_other_byte(run, tmp_path, name):
    assert run("mask", name, "--verbatim", "--output", tmp_path / name).code == 0
    assert (tmp_path / name).read_bytes() == hidden((EXPORTS / name).read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251", "cp932", "gb18030"])
def test_verbatim_keeps_the_encoding(run, tmp_path, encoding):
    content = 'Export\r\n\r\nid;text\r\n1;"Привет, ""idiot""\nпока"\r\n\r\n2;moron'
    (tmp_path / "a.csv").write_bytes(content.encode(encoding))
    run("mask", tmp_path / "a.csv", "--verbatim", "--encoding", encoding, "--output", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == re.sub(ABUSE, "*****", content).encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "spellings"), [("cp932", b"\xee\xe0\xfb\xfc\x87\x90\x81\xe0"), ("cp950", b"\xa2\xcc\xa4\x51")]
)
@pytest.mark.parametrize("row", [b'1,"%s idiot %s"\r\n', b'{"text": "%s idiot %s"}\n'], ids=["csv", "jsonl"])
def test_verbatim_keeps_both_spellings_of_a_character(run, tmp_path, encoding, spellings, row):
    is_csv = row.startswith(b"1")
    content = b"id,text\r\n" * is_csv + row % (spellings * 301, spellings) * 99  # several blocks
    source = tmp_path / ("a.csv" if is_csv else "a.jsonl")
    source.write_bytes(content)
    assert run("mask", source, "--verbatim", "--encoding", encoding, "--output", tmp_path / "b").code == 0
    assert (tmp_path / "b").read_bytes() == hidden(content)
    with read_table(io.BytesIO(content), source.name, has_text(), encoding=encoding, verbatim=True) as table:
        assert next(table.rows).cells["text"].endswith(spellings.decode(encoding))


def as_meta_writes(value):
    return json.dumps(json.loads(json.dumps(value, ensure_ascii=False).encode().decode("latin-1")), indent=1)


def test_metas_export_is_read_as_typed_and_masked_in_its_own_spelling(run, tmp_path):
    def export(word):
        messages = [{"timestamp_ms": 1, "réponse": f"ты 😊 {word} là"}, {"timestamp_ms": 2, "réponse": "ok é"}]
        return as_meta_writes({"participants": [{"name": "Zoë"}], "messages": messages})

    (tmp_path / "a.json").write_text(export("idiot"))
    column = columns("messages.réponse")
    assert texts(run("detect", tmp_path / "a.json", *column, "--format", "jsonl")) == ["ты 😊 idiot là", "ok é"]
    assert run("mask", tmp_path / "a.json", *column, "--replacement", "█").out == export("█████")


def test_another_garbled_text_stays_as_it_is_and_the_cause_is_named(run, tmp_path):
    (tmp_path / "a.json").write_text(as_meta_writes([{"text": "café"}]))
    reply = run("detect", tmp_path / "a.json", "--format", "jsonl")
    assert texts(reply) == ["cafÃ©"] and "garbled" in reply.err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "ok"}\n{"text": "idiot", "text": "hello"}\n'),
        ("a.json", '[{"text": "ok"}, {"text": "a", "reply": {"text": "idiot", "t\\u0065xt": "hello"}}]'),
    ],
)
def test_a_repeated_key_makes_a_bad_row(run, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    reply = run("mask", tmp_path / name)
    assert reply.code == 2 and "row 2" in reply.err and "the key 'text' twice" in reply.err
    reply = run("mask", tmp_path / name, "--rejects", tmp_path / "bad.jsonl")
    assert reply.code == 0 and "ok" in reply.out and "idiot" not in reply.out


def test_a_repeated_list_of_posts_is_refused(run, tmp_path):
    (tmp_path / "a.json").write_text('{"posts": [{"text": "ok"}], "posts": [{"text": "idiot"}]}')
    reply = run("mask", tmp_path / "a.json")
    assert reply.code == 2 and "the key 'posts' twice" in reply.err


@pytest.mark.parametrize("title", ["Forum posts, April\n\n", "Export,April\n\n", "Posts, April\nBy Ann, 3 May\n"])
def test_a_title_with_a_comma_is_not_the_header(run, tmp_path, title):
    (tmp_path / "a.csv").write_text(f'{title}id,text\n1,You idiot.\n2,"Thanks, that helps."\n')
    assert texts(run("detect", tmp_path / "a.csv", "--format", "jsonl")) == ["You idiot.", "Thanks, that helps."]


def test_an_empty_row_does_not_make_data_a_header(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,type,remark\n\nbob,comment,You idiot\n\nann,post,Hello\n")
    assert "Its columns are 'user', 'type', 'remark'" in run("detect", tmp_path / "a.csv").err


@given(st.data(), st.sampled_from(["csv", "jsonl"]), *[st.text("a,\"\\\n'é\U0001f600", min_size=1)] * 2)
def test_a_row_that_is_rewritten_reads_as_the_edited_text(data, form, text, replacement):
    def table(content):
        with read_table(io.BytesIO(content.encode()), f"a.{form}", has_text(None)) as opened:
            return opened.original, list(opened.good_rows())

    text = f"x{text}"
    csv.writer(file := io.StringIO()).writerows([("id", "text", "n"), ("a", text, "1.10")])
    original, (row,) = table(file.getvalue() if form == "csv" else json.dumps({"id": "a", "text": text, "n": "1.10"}))
    start, end = sorted(data.draw(st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True)))
    _, (edited,) = table(original.opening + original.rewrite(row, {("text",): [Edit(start, end, f"{replacement}*")]}))
    assert edited.cells == row.cells | {"text": f"{text[:start]}{replacement}*{text[end:]}"}


def test_without_verbatim_excel_shows_the_accents_and_runs_no_formula(run, tmp_path):
    run("mask", "semi.csv", "--output", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8").startswith("\ufeffid,")
    assert ",'@anna,Café *****" in (tmp_path / "a.csv").read_text("utf-8")


def test_reddits_dump_is_unpacked(run):
    bodies = [json.loads(line)["body"] for line in run("mask", "RC_2024-01.zst").out.splitlines()]
    assert len(bodies) == 8 and bodies[0] == "You are a stupid *****"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ((EXPORTS / "disqus.xml").read_bytes(), "is XML. Save the posts in a format that is read: csv, "),
        (b"%PDF-1.7\nidiot\n", "is a PDF"),
        (b"\x89PNG\r\n\x1a\nidiot\n", "is a PNG image"),
        (b"<!DOCTYPE html>\n<p>idiot", "is an HTML page"),
        (b"\x7fELF" + bytes(range(256)), "is not text"),
    ],
    ids=["xml", "pdf", "png", "html", "program"],
)
def test_other_kinds_of_file_are_refused_even_with_rejects(run, tmp_path, content, kind):
    (tmp_path / "export").write_bytes(content)
    reply = run("mask", tmp_path / "export", "--rejects", tmp_path / "bad.jsonl")
    assert (reply.code, reply.out) == (2, "") and f"export {kind}" in reply.err
