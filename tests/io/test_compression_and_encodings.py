"""Compressed files, and text that is not UTF-8."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinai_spans import InputError
from sinai_spans.io.bytes import COMPRESSIONS, read_blocks
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import read_table, table_texts
from sinai_spans.tables.writing import open_output


def read(content, name="a.csv", **options):
    with read_table(io.BytesIO(content), name, has_text(None), **options) as table:
        return list(table_texts(table, None))


def packed(path, content):
    with open_output(path, "csv") as file:
        file.write(content)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_every_compression_has_the_same_limits(tmp_path, suffix):
    content = packed(tmp_path / f"a{suffix}", b"id,text\n" + b"1,%s\n" % (b"idiot" * 200) * 1100)
    assert len(content) < 10_000 and read(content, "misnamed") == ["idiot" * 200] * 1100
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read(content, limit=2**20)
    with pytest.raises(InputError, match=r"Cannot read a\.csv"):
        read(content[:-12])
    with pytest.raises(InputError, match="is a PDF"):
        read(packed(tmp_path / f"b{suffix}", b"%PDF-1.7\n"))
    assert read(packed(tmp_path / f"c{suffix}", b"text\na\n") + packed(tmp_path / f"d{suffix}", b"b\n")) == ["a", "b"]


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_no_stream_is_dropped(tmp_path, suffix):
    first = packed(tmp_path / f"a{suffix}", b"text\na\n")
    second = packed(tmp_path / f"b{suffix}", b"b\n")
    for padding in (bytes(4), bytes(200_000)):
        assert read(first + padding + second + padding) == ["a", "b"]
    for damaged in (b"?" + second[1:], second[:5] + b"?" * 9 + second[14:], second[:3], second[:-1]):
        with pytest.raises(InputError, match="is damaged"):
            read(first + damaged)


@pytest.mark.parametrize("suffix", COMPRESSIONS)
@settings(max_examples=20)
@given(st.lists(st.tuples(st.binary(max_size=40), st.integers(0, 9)), min_size=1, max_size=3), st.integers(1, 9))
def test_streams_are_read_the_same_wherever_their_blocks_are_cut(tmp_path_factory, suffix, streams, block):
    path = tmp_path_factory.getbasetemp() / f"a{suffix}"
    content = b"".join(packed(path, b"\n" * 30 + data) + bytes(padding) for data, padding in streams)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sinai_spans.io.bytes.BLOCK_BYTES", block)
        patch.setattr("sinai_spans.io.bytes.MAX_ROW", 12)  # which ends the head just past the signature
        patch.setattr("sinai_spans.io.bytes.HEAD_LINES", 99)
        assert b"".join(read_blocks(io.BytesIO(content), "a")) == b"".join(b"\n" * 30 + data for data, _ in streams)


def test_damage_after_a_whole_json_object_is_not_taken_for_its_end(tmp_path):
    whole = packed(tmp_path / "a.gz", b'{"posts": [\n' + b'"a",\n' * 30 + b'"b"]}' + b" " * 300_000)
    assert len(read(whole, "a.json")) == 31
    with pytest.raises(InputError, match="is damaged"):
        read(whole + b"more", "a.json")


@pytest.mark.parametrize(
    ("encoding", "posts"),
    [
        ("cp1252", ["Café"]),
        ("cp1252", ["It’s “fine”", "£5 – really…"]),
        ("cp1252", ["Größe zählt", "¿Qué año?", "Ça été très bête", "Não há opção"]),
        ("cp1252", ["Il suo libro è rosso.", "Tom è solo nervoso."]),
        ("cp1251", ["Ты полный идиот", "Спасибо за статью"]),
        ("cp932", ["お前は馬鹿だ", "記事をありがとう"]),
        ("gb18030", ["你这个白痴", "谢谢你的文章"]),
        ("cp949", ["오늘 날씨가 정말 좋네요", "자세한 답변 감사합니다"]),
        ("cp1254", ["Bugün hava çok güzel değil mi", "Şu adama bakın"]),
        ("cp1256", ["أنت غبي جدا", "شكرا على المقال الجميل"]),
        ("cp1250", ["Dziękuję za odpowiedź", "Jesteś głupi"]),
        ("cp1253", ["Είσαι ηλίθιος", "Ευχαριστώ πολύ"]),
        ("big5", ["你這個白痴", "謝謝你的文章"]),
        ("utf-8", ["é"]),
        ("utf-8", ["\U0001f600", "Ã"]),
    ],
)
def test_the_encoding_is_found_and_named(caplog, encoding, posts):
    assert read("\n".join(["text", *posts]).encode(encoding)) == posts
    assert ("give --encoding" in caplog.text) == (encoding != "utf-8")


def test_a_doubtful_encoding_is_asked_for():
    content = "text\nお前は馬鹿だ\n記事をありがとう\n".encode("cp932") + b"cut \x81\nfine\n"
    with pytest.raises(InputError, match=r"does not show which encoding.*--encoding"):
        read(content)


def test_an_early_accent_does_not_settle_the_encoding():
    posts = ["çok", *["plain"] * 20_000, "Bugün hava güzel değil mi", "Ayrıntılı yanıtınız için teşekkürler"]
    assert read("\n".join(["text", *posts]).encode("cp1254")) == posts


def test_a_damaged_line_does_not_change_how_the_others_are_read():
    content = "text\nCafé crème\nGröße\n".encode() + b"bad \xff\n"
    with pytest.raises(InputError, match=r"row 4 .*not valid text"):
        read(content)


def test_an_encoding_by_name():
    assert read("text\nZażółć".encode("cp1250"), encoding="windows-1250") == ["Zażółć"]
    assert read("text\nidiot".encode("utf-16-be"), encoding="utf-16-be") == ["idiot"]
    for name in ("klingon", "base64"):
        with pytest.raises(InputError, match=f"Unknown encoding '{name}'"):
            read(b"text\na", encoding=name)
