"""Every format and every way of saving it gives the same texts, and bad input its cause."""

import gzip
import io
import json
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from strategies import texts

from sinai_spans import InputError
from sinai_spans.io.files import MAX_JSON_DEPTH, MAX_POST, MAX_ROW
from sinai_spans.io.text import TextStream
from sinai_spans.tables import json as json_document
from sinai_spans.tables.columns import has_text, replaced, strings_in
from sinai_spans.tables.json import parse_json
from sinai_spans.tables.reading import STDIN, column_names, read_table, read_texts, text_column
from sinai_spans.tables.rows import BadRow, Request
from sinai_spans.text.edits import Edit

TEXTS = ["You idiot; café “no”", "NA", "007", "null"]
CSV = "id,text\n" + "".join(f'{number},"{text}"\n' for number, text in enumerate(TEXTS))
RECORDS = [{"id": number, "Comment Text": text} for number, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


FILES = {
    "plain.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "wide.csv": CSV.encode("utf-16"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r").encode(),
    "semicolons.csv": ("sep=;\n" + CSV.replace(",", ";")).encode(),
    "titled.csv": ("Export of Monday,\n\n" + CSV.replace("id,text", "ID , BODY ") + ",\n\n").encode(),
    "tabs.tsv": CSV.replace(",", "\t").encode(),
    "unicode-text.tab": CSV.replace(",", "\t").encode("utf-16"),
    "packed.CSV.gz": gzip.compress(CSV.encode()),
    "lines.txt": "\r\n".join(TEXTS).encode(),
    "records.jsonl": ("\n" + JSONL).encode(),
    "records.jsonl.gz": gzip.compress(JSONL.encode()),
    "lines-misnamed.json": JSONL.encode(),
    "list.json": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "strings.json": json.dumps(TEXTS).encode(),
    "wrapped.json": json.dumps({"count": 4, "comments": RECORDS}).encode(),
    "tasks.json": json.dumps([{"id": 1, "data": {"text": text}} for text in TEXTS]).encode(),
    "book.xlsx": workbook([["Notes"]], [["A title"], [], ["id", "Message"], *enumerate(TEXTS), [None]]),
    "table.parquet": parquet(RECORDS),
}


def read(tmp_path, name, data, column=None):
    (tmp_path / name).write_bytes(data)
    return read_texts(tmp_path / name, column)


def rows_of(data, name):
    with read_table(io.BytesIO(data), name, has_text(None)) as table:
        return list(table.rows)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("name", FILES)
def test_from_a_file_and_from_a_pipe(name, tmp_path, monkeypatch):
    assert read(tmp_path, name, FILES[name]) == TEXTS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(FILES[name])))
    assert read_texts(STDIN, None) == TEXTS


@pytest.mark.parametrize(
    "lines", [["text", "hello"], ["[deleted]", "", "{oops"], ["Nice, message, bye", "Two words"], ['"Quoted', "a,b"]]
)
def test_plain_lines_that_look_like_something_else(lines, tmp_path):
    assert read(tmp_path, "a.txt", "\n".join(lines).encode()) == lines


def test_windows_1252_that_shows_only_far_into_the_file(tmp_path):
    assert read(tmp_path, "a.csv", ("text\n" + "plain\n" * 20_000 + "café\n").encode("cp1252"))[-1] == "café"


def test_quotes_in_a_tsv_that_gives_them_no_meaning(tmp_path):
    assert read(tmp_path, "a.tsv", b'id\ttext\n1\t"No" he said\n2\t"open\n3\tok\n') == ['"No" he said', '"open', "ok"]


def test_a_sheets_numbers_and_accidental_formulas(tmp_path):
    assert read(tmp_path, "a.xlsx", workbook([["text"], [7], ["=you idiot"]])) == ["7", "=you idiot"]


@pytest.mark.parametrize(
    ("name", "data", "numbers"),
    [
        ("a.csv", b'Title,\n\nid,text\n1,"a\nb"\n,\n\n2,c\n3,d,e\n', [4, 7, 8]),
        ("a.csv", b"sep=;\nid;text\n1;a\n", [2]),
        ("a.xlsx", workbook([["Title"], [], ["id", "text"], [1, "a"], [], [2, "c"], [3, "d", "e"]]), [4, 6, 7]),
        ("a.txt", b"a\n\nb\n", [1, 2, 3]),
    ],
    ids=["csv", "sep", "xlsx", "lines"],
)
def test_rows_are_numbered_as_a_spreadsheet_numbers_them(name, data, numbers):
    assert [row.sheet_row for row in rows_of(data, name)] == numbers


def test_a_workbook_names_its_sheets_and_reads_the_one_asked_for():
    data = workbook([["Notes"]], [["id", "text"], [1, "a"]], [["by", "Body"], ["x", "b"]])
    for wanted, sheet, column, names in [
        (None, "Sheet2", "text", ["id", "text"]),
        ("sheet3", "Sheet3", "Body", ["by", "Body"]),
    ]:
        with read_table(io.BytesIO(data), "a.xlsx", has_text(None), sheet=wanted) as table:
            assert (table.sheet, table.sheets) == (sheet, ["Sheet1", "Sheet2", "Sheet3"])
            assert (text_column(table, None).name, column_names(table)) == (column, names)
    with pytest.raises(InputError, match=r"no sheet 'May' .* 'Sheet1', 'Sheet2'"):
        read_table(io.BytesIO(data), "a.xlsx", has_text(None), sheet="May").__enter__()


def test_the_column_by_name(tmp_path):
    assert read(tmp_path, "a.csv", b"Title\nbody;User Text;text\na;b;c\n", "user text") == ["b"]
    assert read(tmp_path, "a.jsonl", b'{"post": {"raw": "a"}}', "post.raw") == ["a"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"id,body,Message\n1,a,b\n", "more than one .* 'id', 'body', 'Message'. Use --column"),
        ("a.csv", b"id;tweet\n1;a, b, c\n", "no column with a usual name .* 'id', 'tweet'. Use --column"),
        ("a.csv", b"id,tweet\n1,hi\n2,message\n3,bye\n", "no column with a usual name .* 'id', 'tweet'"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": \n', r"row 2 \(line 3\): it is not valid JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text": []}\n', "row 2 .* not a string"),
        ("a.json", b'[{"text": "a"},\n 5]', r"row 2 \(line 2\): it is neither"),
        ("a.json", b'[{"text": "a"}', "closing bracket is missing"),
        ("a.json", b'[{"text": "a"}] x', "more after"),
        ("a.json", b"[" * 100_000, "nested deeper"),
        ("a.jsonl", b'{"text": "a", "n": ' + b"9" * 9000 + b"}", "thousands of digits"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "Use a whole copy"),
        ("a.csv", CSV.encode("utf-16")[:-1], "middle of a character"),
        ("a.xlsx", FILES["book.xlsx"][:900], "as a workbook"),
        ("a.xlsx", workbook([["text"], ["a", "stray"]]), "row 2 .* under no heading"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "old or password-protected"),
        ("a.parquet", FILES["table.parquet"][:-20], "as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, name, data, message):
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        read(tmp_path, name, data)


def test_the_limits_are_where_they_are_said_to_be(tmp_path):
    assert read(tmp_path, "a.txt", b"x" * MAX_POST) == ["x" * MAX_POST]
    with pytest.raises(InputError, match=r"row 1 .* over the limit"):
        read(tmp_path, "a.txt", b"x" * (MAX_POST + 1))
    assert parse_json("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH)
    with pytest.raises(ValueError, match="deeper"):
        parse_json("[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1))


class Endless(io.RawIOBase):
    def __init__(self, head, filler):
        self.head, self.filler, self.given = head, filler, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        data = (b"" if self.given else self.head) + self.filler * len(buffer)
        buffer[:], self.given = data[: len(buffer)], self.given + len(buffer)
        assert self.given < 3 * MAX_ROW
        return len(buffer)


@pytest.mark.parametrize(
    ("name", "head", "filler"),
    [("a.txt", b"", b"x"), ("a.jsonl", b'"', b"x"), ("a.json", b'["', b"x"), ("a.csv", b'text\n"', b"x" * 63 + b"\n")],
)
def test_an_endless_row_is_refused_before_it_is_read_whole(name, head, filler):
    file = io.BufferedReader(Endless(head, filler))
    with pytest.raises(InputError, match="longer than the limit"), read_table(file, name, has_text(None)) as table:
        next(table.good_rows())


def test_a_workbook_that_unpacks_to_too_much():
    with zipfile.ZipFile(file := io.BytesIO(FILES["book.xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**21))
    file.seek(0)
    with pytest.raises(InputError, match="unpacks to over"), read_table(file, "a.xlsx", has_text(None), limit=2**20):
        pass


def test_the_rows_after_an_unclosed_quote_are_read():
    rows = rows_of(b'id,text\n1,"open\n2,fine\n3,"a\nb"\n4,a,b\n5,caf\xc3\xa9\n6,\xff\n', "a.csv")
    assert [(row.line, row.raw if isinstance(row, BadRow) else row.cells["text"]) for row in rows] == [
        *[(2, '1,"open\n'), (3, "fine"), (4, "a\nb"), (6, "4,a,b\n"), (7, "café"), (8, "6,\udcff\n")]
    ]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.fixed_dictionaries({"text": texts, "more": values}), max_size=4), st.integers(1, 9), st.booleans())
def test_a_json_list_is_read_the_same_wherever_its_pieces_are_cut(records, piece, escaped):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_document, "BLOCK_BYTES", piece)
        stream = TextStream(iter([json.dumps(records, indent=1, ensure_ascii=escaped).encode()]), "a")
        assert [row.cells for row in json_document.read(stream, Request("a", has_text(None))).rows] == records


@given(values, st.sampled_from([None, 1]), st.booleans())
def test_an_edit_reaches_its_own_string_in_a_record_and_no_other(more, indent, escaped):
    record = {"more": more, "text": "a", "after": [more, {"text": "b"}]}
    (row,) = rows_of(json.dumps([record], indent=indent, ensure_ascii=escaped).encode(), "a.json")
    for location, _, text in strings_in(record):
        edited = json_document.rewrite(row, {location: [Edit(0, len(text), '"*')]})
        assert json.loads(edited) == replaced(record, location, '"*')


def test_a_sheets_shared_strings_are_unescaped_once(tmp_path):
    """Excel spells a carriage return as _x000D_, and those seven characters as _x005F_x000D_."""
    original, changed = zipfile.ZipFile(io.BytesIO(workbook([["text"], [0]]))), io.BytesIO()
    listed = f'<Override PartName="/xl/strings.xml" ContentType="{SHARED_STRINGS}"/></Types>'.encode()
    with zipfile.ZipFile(changed, "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b't="n"', b't="s"').replace(b"</Types>", listed))
        strings = f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>a_x000D_b _x005F_x000D_ x005F_</t></si></sst>'
        archive.writestr("xl/strings.xml", strings)
    assert read(tmp_path, "a.xlsx", changed.getvalue()) == ["a\rb _x000D_ x005F_"]
