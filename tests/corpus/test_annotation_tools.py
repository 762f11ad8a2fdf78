"""What doccano and Label Studio really write."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import InputError, read_corpus
from sinai_spans.corpus import annotation_tools
from sinai_spans.corpus.corpus import open_corpus
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.spans import LabelledSpan

EMOJI = "\U0001f600" * 2


def write(tmp_path, *records):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path / "a.jsonl"


def marked(path, **options):
    posts = open_corpus(path, ReadOptions(**options)).posts
    return [[post.text[start:end] for start, end, _ in post.spans] for post in posts]


@given(st.text("a \U0001f600", min_size=1, max_size=8), st.data())
def test_utf16_offsets_are_those_of_the_encoded_text(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    spans = (LabelledSpan(start, data.draw(st.integers(start + 1, len(text)))),)
    ((first, stop, _),) = in_utf16 = annotation_tools.to_utf16(spans, text)
    assert text.encode("utf-16-le")[2 * first : 2 * stop].decode("utf-16-le") == text[start : spans[0].end]
    assert annotation_tools.from_utf16(in_utf16, text) == spans


@pytest.mark.parametrize("ending", ["", " here"])
@pytest.mark.parametrize(("start", "is_utf16"), [(3, False), (5, True)])
def test_the_unit_is_told_from_the_words(tmp_path, caplog, ending, start, is_utf16):
    path = write(tmp_path, {"text": f"{EMOJI} moron{ending}", "label": [[start, start + 5, "TOXIC"]]})
    assert marked(path) == [["moron"]]
    assert len(caplog.records) == is_utf16


def test_where_both_units_fit_a_warning_names_the_option(tmp_path, caplog):
    path = write(tmp_path, {"text": f"{EMOJI} a b", "label": [[5, 6, "TOXIC"]]})
    assert marked(path) == [["b"]]
    assert "--input-offsets" in caplog.text
    caplog.clear()
    assert (marked(path, offsets="utf-16"), marked(path, offsets="code-points"), caplog.text) == ([["a"]], [["b"]], "")


def test_writing_for_doccano(cli, tmp_path):
    path = write(tmp_path, {"text": f"{EMOJI} moron", "label": [[3, 8, "TOXIC"]]})
    plain = cli("corpus", "convert", path, "--format", "doccano")
    assert json.loads(plain.out)["label"] == [[3, 8, "TOXIC"]] and "--output-offsets utf-16" in plain.err
    asked = cli("corpus", "convert", path, "--format", "doccano", "--output-offsets", "utf-16")
    assert (json.loads(asked.out)["label"], asked.err) == ([[5, 10, "TOXIC"]], "")


def test_idle_members_are_warned_of_and_can_be_left_out(tmp_path, caplog):
    rude = [{"id": 1, "text": "idiot", "label": spans} for spans in ([[0, 5, "TOXIC"]], [], [])]
    path = write(tmp_path, *rude, *[{"id": 2, "text": "fine", "label": []}] * 3)
    assert marked(path) == [[], []]
    assert "gold spans from 1 of them" in caplog.text and "--drop-empty-raters" in caplog.text
    assert marked(path, drop_empty_raters=True) == [["idiot"], []]


def tasks(kind, value):
    """One result, as in the full export and in the short one."""
    annotations = [{"result": [{"type": kind, "value": value}]}]
    return {"data": {"text": "You idiot"}, "annotations": annotations}, {
        "text": "You idiot",
        "annotation_id": 1,
        "control": [value],
    }


@pytest.mark.parametrize(("kind", "labels"), [("taxonomy", [["Abuse", "Insult"]]), ("hypertextlabels", ["Insult"])])
def test_label_studios_other_spans_in_plain_text_are_read(tmp_path, kind, labels):
    for task in tasks(kind, {"start": 4, "end": 9, "text": "idiot", kind: labels}):
        assert read_corpus(write(tmp_path, task, task)).posts[0].spans == ((4, 9, "Insult"),)


@pytest.mark.parametrize(("kind", "start"), [("hypertextlabels", "/p[1]/text()[1]"), ("paragraphlabels", "0")])
def test_spans_that_count_from_an_element_are_refused(tmp_path, kind, start):
    for task in tasks(kind, {"start": start, "end": start, "startOffset": 4, "endOffset": 9, kind: ["Insult"]}):
        with pytest.raises(InputError, match=f"'{kind}' spans count from an element"):
            read_corpus(write(tmp_path, task, task))


def test_a_choice_about_a_region_or_a_whole_post_adds_no_span(tmp_path):
    region = {"start": 4, "end": 9}
    values = [region | {"labels": ["Insult"]}, region | {"choices": ["mild"]}, {"taxonomy": [["Sport"]]}]
    task = {"data": {"text": "You idiot"}, "annotations": [{"result": [{"value": value} for value in values]}]}
    assert read_corpus(write(tmp_path, task, task)).posts[0].raters == (((4, 9, "Insult"),),)
