import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import posts

from sinai_spans import InputError
from sinai_spans.corpus import spans
from sinai_spans.corpus.reading import read_posts
from sinai_spans.spans import Post
from sinai_spans.tables.reading import read_texts

CLEAN = 'spans,text\n"[0, 1]","ox, café"\n[],NA\n'
EXPECTED = [Post("ox, café", frozenset({0, 1})), Post("NA")]


def read(tmp_path, data):
    (tmp_path / "posts.csv").write_bytes(data)
    return read_posts(tmp_path / "posts.csv")


@given(st.lists(posts(), min_size=1, max_size=4))
def test_round_trip(tmp_path_factory, corpus):
    assert read(tmp_path_factory.getbasetemp(), spans.render_semeval(corpus).encode()) == corpus


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n").encode(),
        ("My export\n\n" + CLEAN + ",\n\n").encode(),
        "sep=;\n Text ;id;SPANS\nox, café;1;[0, 1]\nNA;2;[]".encode(),
        'spans, text\n"[0, 1]", "ox, café"\n[], NA\n'.encode(),
        "spans\ttext\n[0,1]\tox, café\n[]\tNA\n".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    assert read(tmp_path, data) == EXPECTED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"spans,text\n", "holds no posts"),
        (b"id,body\n1,hi\n", "no column of spans. Its columns are 'id', 'body'"),
        (b"spans,text,text\n[],a,b\n", "two columns named 'text'"),
        (b'spans,text\n[],"a\nb"\n[1.5],c\n', r"row 3 \(line 4\): '\[1.5\]' is not a list"),
        (b"spans,text\n,no list\n", "row 2 .* is not a list"),
        (b"spans,text\n[],one, two\n", "row 2 .* 3 cell"),
        (b"spans,text\n[]\n", "row 2 .* 1 cell"),
        (b'spans,text\n[],"open\n[],b\n', r"line 2\): .*quote"),
        (b"spans,text\n[],caf\xc3\xa9\n[],\xff\n", r"line 3\): the bytes are not valid"),
        (CLEAN.encode("utf-16-le"), "UTF-16 with no byte order mark"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"posts\.csv.*{message}"):
        read(tmp_path, data)


def test_empty_and_very_long_texts_are_posts(tmp_path):
    long, path = "x" * 200_000, tmp_path / "a.csv"
    for content, texts in ((f'text\n""\n{long}\n', ["", long]), ("id,text\n1,\n2,null\n", ["", "null"])):
        path.write_text(content)
        assert read_texts(path, None) == texts


def test_offsets_outside_the_text_warn(tmp_path, caplog):
    assert read(tmp_path, b"spans,text\n[9],hi\n") == [Post("hi", frozenset({9}))]
    assert "outside their text" in caplog.text
