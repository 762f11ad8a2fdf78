"""What the review page is given of a file, and the whole file that it gets back."""

import hashlib
import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import read_judged

from sinai_spans import InputError
from sinai_spans.corpus.reading import read_posts
from sinai_spans.server.page import PostDecisions, whole_file
from sinai_spans.server.replies import Refusal
from sinai_spans.server.uploads import Upload, for_the_page

RELEASED = Path(__file__).parents[1] / "release/v1/download.jsonl"
INSULT = {"flagged": True, "score": 0.9, "decision": "toxic", "spans": [[4, 9, "insult"]]}


def upload(name, content, **answers):
    return Upload(content.encode() if isinstance(content, str) else content, name, **answers)


def given_back(name, content):
    return whole_file(upload(name, content), PostDecisions(style="character", posts=[INSULT]), "plain")


def downloaded(name, content, **state):
    """The line that the page makes of a file's one post, when it is judged toxic."""
    opened = for_the_page(upload(name, content))
    (post,) = opened["posts"]
    state = {"version": 2, **opened["origin"], "row": post["row"], "renamed": post.get("renamed", {})} | state
    return json.dumps(json.loads(post["json"]) | {"label": "toxic", "spans": INSULT["spans"], "sinai_review": state})


@pytest.mark.parametrize(
    "cells",
    [
        {"id": 2**63 + 1, "text": "You idiot", "author": {"name": "ann"}},
        {"body": "You idiot", "Label": "spam", "label": 0, "original_label": 1, "spans": "none"},
        {"data": {"text": "You idiot"}, "rater": "x"},
        {"text": "You idiot", "toxic": False, "score": 0.1, "threat": 0.9, "insult": "n/a"},
    ],
)
def test_a_files_own_cells_pass_through_the_download_and_are_no_labels(tmp_path, cells):
    path = tmp_path / "a-reviewed.jsonl"
    path.write_text(line := downloaded("a.jsonl", json.dumps(cells) + "\n"))
    for (post,) in (read_judged(path), read_posts(path)):
        assert (post.text, post.spans, getattr(post, "kinds", {})) == ("You idiot", ((4, 9, "insult"),), {})
    assert downloaded(path.name, line) == line
    content, form = given_back(path.name, line)
    assert (content, form) == given_back("a.jsonl", json.dumps(cells) + "\n")
    assert list(json.loads(content).items())[: len(cells)] == list(cells.items())


def test_the_released_download_resumes():
    posts = for_the_page(upload("a-reviewed.jsonl", RELEASED.read_bytes()))["posts"]
    assert [post["judgement"] for post in posts] == [
        {"decision": "toxic", "spans": [{"start": 6, "end": 11, "label": "insult"}]},
        {"decision": "clean", "spans": None},
    ]
    assert posts[0]["cells"] == [("id", "2")]


@pytest.mark.parametrize(("state", "cause"), [({"version": 3}, "newer review page"), ({"row": None}, "is damaged")])
def test_a_download_that_cannot_be_trusted_is_refused(state, cause):
    with pytest.raises(InputError, match=cause):
        for_the_page(upload("a-reviewed.jsonl", downloaded("a.txt", "You idiot", **state)))


def test_replies_that_the_queue_leaves_out_are_named():
    line = json.dumps({"text": "Hello", "replies": [{"text": "You idiot"}]})
    assert for_the_page(upload("a.jsonl", line))["warnings"] == [
        "a.jsonl, row 1: the text at 'replies.text' is not read."
    ]


def test_who_wrote_a_post_is_shown_first():
    line = json.dumps({"likes": 3, "note": "x" * 300, "text": "a", "empty": None, "author": {"name": "ann"}, "id": 7})
    (post,) = for_the_page(upload("a.jsonl", line))["posts"]
    assert post["cells"] == [("id", "7"), ("author.name", "ann"), ("likes", "3"), ("note", "x" * 200 + "…")]


def test_the_whole_file_keeps_its_format_and_its_cells_stay_text():
    pq.write_table(pa.table({"id": pa.array([7], pa.int8()), "text": ["You idiot"]}), file := io.BytesIO())
    table = pq.read_table(io.BytesIO(given_back("a.parquet", file.getvalue())[0]))
    added = {"decision": "toxic", "flagged": True, "score": 0.9, "masked": "You *****"}
    assert table.to_pylist() == [{"id": 7, "text": "You idiot"} | added] and table.schema.types[0] == pa.int8()
    assert given_back("a.txt", "You idiot")[1] == "csv"
    content, form = given_back("a-reviewed.jsonl", downloaded("a.txt", "=1+ idiot", file="a.xlsx"))
    row = openpyxl.load_workbook(io.BytesIO(content)).active[2]
    assert (form, row[-1].value, row[-1].data_type) == ("xlsx", "=1+ *****", "s")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF", "is a JPEG image"),
        (b"GIF89a\x01\x00\x01\x00\x80", "is a GIF image"),
        (b"\x00\x00\x00\x18ftypheic", "is a photo"),
        (b"\x00\x00\x00\x18ftypmp42", "video or sound file"),
        (b"a\n" * 20_001, "over 20,000 posts"),
    ],
    ids=range(6),
)
def test_a_file_that_is_not_for_review_is_told_what_it_is(content, cause):
    with pytest.raises((InputError, Refusal)) as refused:
        for_the_page(upload("mine.txt", content))
    message = getattr(refused.value, "message", str(refused.value))
    assert message.startswith("mine.txt ") and cause in message


def test_a_bad_row_is_named_and_the_columns_are_still_offered():
    opened = for_the_page(upload("a.jsonl", '{"id": 1, "text": "a"}\n{"id": 2\n'))
    assert opened["columns"] == ["id", "text"] and opened["problem"].startswith("a.jsonl, row 2")
    assert "no posts" in for_the_page(upload("a.csv", "id,text\n"))["problem"]


def test_outcomes_must_fit_the_file():
    with pytest.raises(InputError, match="no longer reads"):
        given_back("a.txt", "You idiot\nHello")


def rows_and_texts(opened):
    return [(post["row"], post["text"]) for post in opened["posts"]]


@pytest.mark.parametrize("first", ["You idiot", "Idiot", "Stupid comment", "Not this time", "你好", "=1+1", "42"])
def test_a_lone_column_without_a_header_keeps_its_first_post(first):
    opened = for_the_page(upload("a.csv", f'{first}\n"Good, morning"\nSee you soon\n'))
    assert rows_and_texts(opened) == [(1, first), (2, "Good, morning"), (3, "See you soon")]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("1,You idiot\n2,Hello\n", ["You idiot", "Hello"]),
        ("ann;idiot\nbob;hello\n", ["idiot", "hello"]),
        ('1,"You\nare an\nidiot"\n2,Hello\n', ["You\nare an\nidiot", "Hello"]),
        (",You idiot,\n2,Hello,x\n3,Bye,y\n", ["You idiot", "Hello", "Bye"]),
        ("1,You idiot\n2,comment\n3,Hello\n", ["You idiot", "comment", "Hello"]),
        ("ann,2 idiots\nbob,Hello\ncy,Bye\n", ["2 idiots", "Hello", "Bye"]),
    ],
)
def test_a_first_row_that_may_be_a_post_is_asked_about(content, texts):
    asked = for_the_page(upload("a.csv", content))
    assert asked["problem"].startswith("Is the first row of a.csv a header, or a post?")
    assert (asked["layout"], asked["columns"]) == ("", ())
    assert "Column 2" in for_the_page(upload("a.csv", content, layout="no-header"))["columns"]
    opened = for_the_page(upload("a.csv", content, layout="no-header", column="Column 2"))
    assert rows_and_texts(opened) == list(enumerate(texts, 1))


@pytest.mark.parametrize("header", ["id,said", "Post ID,What was said", ",tweet", "user_name,feedback"])
def test_a_plain_header_is_not_asked_about(header):
    opened = for_the_page(upload("a.csv", f"{header}\n1,You idiot\n"))
    assert opened["layout"] == "header" and len(opened["columns"]) == 2


def test_lines_with_bare_commas_can_be_read_as_lines():
    content = "Well, you idiot\nHello\nYes, no, maybe\n"
    assert "lines" in for_the_page(upload("a.csv", content))["layouts"]
    opened = for_the_page(upload("a.csv", content, layout="lines"))
    assert rows_and_texts(opened) == list(enumerate(content.splitlines(), 1))


def test_a_sheet_without_a_header_is_given_back_whole():
    book = openpyxl.Workbook()
    book.active.append(["You idiot"])
    content = io.BytesIO()
    book.save(content)
    assert rows_and_texts(for_the_page(upload("a.xlsx", content.getvalue()))) == [(1, "You idiot")]
    sent = upload("a.xlsx", content.getvalue(), layout="no-header", column="text")
    whole, _ = whole_file(sent, PostDecisions(style="character", posts=[INSULT]), "plain")
    rows = list(openpyxl.load_workbook(io.BytesIO(whole)).active.values)
    assert rows[1:] == [("You idiot", "toxic", True, 0.9, "You *****")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp949", "너는 정말 바보 같은 사람이야"),
        ("cp949", "바보"),
        ("cp1254", "Sen aptals\u0131n, ba\u015fka bir \u015fey de\u011fil"),
        ("cp1256", "أنت شخص غبي ولا تفهم شيئا"),
        ("cp1256", "غبي"),
    ],
)
def test_a_windows_encoding_is_read_rightly_or_asked_for(encoding, text):
    content = f'id,text\r\n1,"{text}"\r\n'.encode(encoding)
    opened = for_the_page(upload("a.csv", content))
    assert opened["offers_encoding"]
    if "problem" in opened:
        assert opened["problem"].endswith("or choose its encoding from the list.")
    else:
        assert rows_and_texts(opened) == [(2, text)]
    assert rows_and_texts(for_the_page(upload("a.csv", content, encoding=encoding))) == [(2, text)]


def test_a_review_that_a_browser_saved_is_found_under_its_id():
    content = b"id,text\n1,You idiot\n"
    opened = for_the_page(upload("a.csv", content))
    assert opened["id"] == hashlib.sha256(content + b'[null, "text"]').hexdigest()
    assert not opened["offers_encoding"]
