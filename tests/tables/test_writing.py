"""What `detect` and `mask` give back."""

import csv
import datetime
import gzip
import io
import json
import re
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import write_csv
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import texts

import sinai_spans
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import open_table, read_table, read_texts
from sinai_spans.tables.rows import TABLE_FORMATS, Shape
from sinai_spans.tables.writing import write_table

POSTS = ["=1+1 \U0001f600 idiot", "NA", "@you\r\n\x10fine ", "'-idiot", "<b>idiot</b> _x000D_", ""]


@pytest.fixture
def run(cli, lexicon):
    def checked(*arguments):
        reply = cli(*arguments, "--model", lexicon)
        assert reply.code == 0, reply.err
        return reply.out

    return checked


@pytest.fixture
def export(tmp_path):
    records = [{"id": f"00{number}", "Score": "-5", "body": text} for number, text in enumerate(POSTS)]
    (tmp_path / "in.json").write_text(json.dumps(records))
    return tmp_path / "in.json"


def cells_of(path):
    with open_table(path, has_text(None)) as table:
        return [row.cells for row in table.good_rows()]


@pytest.mark.parametrize("suffix", [*TABLE_FORMATS, "csv.gz", "jsonl.gz"])
def test_rows_and_columns_stay_and_ours_overwrite_none(run, export, tmp_path, suffix):
    run("detect", "--input", export, "--output", output := tmp_path / f"out.{suffix}")
    rows = cells_of(output)
    assert [(row["id"], row["Score"]) for row in rows] == [(f"00{number}", "-5") for number in range(len(POSTS))]
    assert list(rows[0])[:3] == ["id", "Score", "body"]
    assert read_texts(output, None) == POSTS
    spans = rows[0]["sinai_spans"]
    assert [(span["start"], span["end"]) for span in (json.loads(spans) if isinstance(spans, str) else spans)] == [
        (7, 12)
    ]
    assert {path.name for path in tmp_path.iterdir()} == {"in.json", output.name}


def test_no_cell_becomes_a_formula(run, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["=head", "text"], *[["+cmd|x", text] for text in [*POSTS, " =idiot"]]])
    for name in ("out.csv.gz", "out.xlsx"):
        run("detect", "--input", source, "--output", tmp_path / name, "--threshold", 0)
    with gzip.open(tmp_path / "out.csv.gz", "rt", newline="", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if re.match(r"\s*[=+@-]", cell)]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert sheet["B2"].value == POSTS[0]
    assert "f" not in {cell.data_type for row in sheet for cell in row}


@pytest.mark.parametrize("form", TABLE_FORMATS)
@settings(max_examples=25)
@given(st.lists(texts, min_size=1, max_size=4))
def test_any_text_comes_back_as_it_went(form, posts):
    rows = [{"id": "x", "text": text} for text in posts]
    write_table(file := io.BytesIO(), form, Shape(None), [(row, {}) for row in rows])
    with read_table(io.BytesIO(file.getvalue()), f"a.{form}", has_text(None)) as table:
        assert [row.cells["text"] or "" for row in table.good_rows()] == posts


def test_blank_and_repeated_headings_stay(run, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["", "note", "note", "text"], [0, "a", "b", "Hi"]])
    assert run("detect", "--input", source, "--format", "csv").splitlines() == [
        ",note,note,text,toxic,score,span_texts,span_labels,spans",
        "0,a,b,Hi,false,0.0,,,[]",
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_records_that_differ_in_keys_and_types(run, tmp_path, suffix):
    records = [{"text": "\ud83d idiot", "n": 1}, {"text": None, "n": "two", "spans": [1], "id": 2**60 + 1}]
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("detect", "--input", source, "--output", output := tmp_path / f"out.{suffix}")
    first, last = cells_of(output)
    assert first["text"][1:] == " idiot"
    assert [str(last[key]) for key in ("n", "spans", "id")] == ["two", "[1]", str(2**60 + 1)]


def test_parquet_keeps_its_types(run, tmp_path):
    columns = {
        "text": pa.array(["idiot", None]).dictionary_encode(),
        "at": pa.array([10**18 + 1, None], pa.timestamp("ns", "Europe/Madrid")),
        "day": [datetime.date(2020, 1, 2), None],
        "price": [Decimal("1.10"), None],
        "more": [{"tags": ["a"], "raw": b"\xff"}, None],
    }
    pq.write_table(pa.table(columns), source := tmp_path / "in.parquet")
    run("detect", "--input", source, "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").select(list(columns)).equals(pq.read_table(source))
    assert json.loads(run("detect", "--input", source, "--format", "json"))[0]["day"] == "2020-01-02"


def test_the_tasks_gold_does_not_pass_for_the_answer(run, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["spans", "text"], ["[0]", "Hi"]])
    found = json.loads(run("detect", "--input", source, "--format", "jsonl"))
    assert found == {"text": "Hi", "gold_spans": "[0]", "toxic": False, "score": 0, "spans": []}


def test_the_review_page_is_worst_first_and_inert(run, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["<i>", "text"], ["<img src=x>", "Hello"], ["", "<script>idiot"]])
    page = run("detect", "--input", source, "--format", "html")
    assert page.index("Row 3") < page.index("Row 2")
    assert re.search(r"&lt;script&gt;.*</mark>", page)
    assert not re.search("<(script|img|i>)|https?:", page)


def test_mask_changes_nothing_else(run, lexicon, tmp_path):
    (lines := tmp_path / "in.txt").write_bytes(b"\x10 idiot\t\r\n\r\n=fine\r\n")
    assert run("mask", "--input", lines) == "\x10 *****\t\r\n\r\n=fine\r\n"
    (tasks := tmp_path / "tasks.jsonl").write_text('{"id": 1, "data": {"text": "idiot", "by": 7}}\n')
    assert run("mask", "--input", tasks) == tasks.read_text().replace("idiot", "*****")
    assert sinai_spans.load(lexicon).mask("You idiot", style="first-letter") == "You i****"
