"""Labelled corpora from other tools, and `corpus convert`."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from strategies import texts

import sinai_spans
from sinai_spans import InputError
from sinai_spans.corpus.labelled import ParsedPosts, ReadOptions
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.tools import convert_corpus
from sinai_spans.spans import LabelledSpan, offsets_to_ranges, rated_post

TEXT = "\U0001f600 You idiot"
IDIOT, BOTH = (LabelledSpan(6, 11, "Insult"),), (LabelledSpan(2, 11, "Threat"),)


def write(tmp_path, name, records):
    (tmp_path / name).write_text(json.dumps(records) if name.endswith(".json") else "\n".join(map(json.dumps, records)))
    return tmp_path / name


def annotation(annotation, **more):
    results = [{"type": "labels", "value": {"start": a, "end": b, "labels": [label]}} for a, b, label in annotation]
    return {"result": [{"type": "choices", "value": {"choices": ["x"]}}, *results], **more}


@pytest.fixture
def tasks(tmp_path):
    annotations = [annotation(IDIOT), annotation(BOTH), annotation(()), annotation(BOTH, was_cancelled=True)]
    records = [{"id": 1, "data": {"text": TEXT}, "annotations": [*annotations, annotation(IDIOT)]}]
    return write(tmp_path, "tasks.json", [*records, {"id": 2, "data": {"text": "Unseen"}, "annotations": []}])


def test_label_studios_annotations_are_raters(tasks, caplog):
    (post,) = read_posts(tasks)
    assert (post.raters, post.offsets) == ((IDIOT, BOTH, (), IDIOT), set(range(6, 11)))
    assert "1 post(s) that nobody has annotated" in caplog.text


def test_label_studios_short_export_names_the_spans_after_their_control(tmp_path):
    spans = {"abuse": [{"start": 6, "end": 11, "text": "idiot", "labels": ["Insult"]}]}
    rows = [{"id": 1, "body": TEXT, "annotation_id": 1}, {"id": 1, "body": TEXT, "annotation_id": 2} | spans]
    assert [post.raters for post in read_posts(write(tmp_path, "a.json", rows))] == [((), IDIOT)]


@pytest.mark.parametrize(
    "spans",
    [
        {"label": [[6, 11, "Insult"]], "Comments": []},
        {"entities": [{"id": 3, "start_offset": 6, "end_offset": 11, "label": "Insult"}], "relations": []},
        {"spans": [{"start": 6, "end": 11, "text": "idiot", "label": "Insult"}]},
    ],
)
def test_doccanos_spellings_and_repeated_ids(tmp_path, spans):
    records = [{"id": 1, "text": TEXT} | spans, {"id": 2, "text": TEXT} | spans]
    assert [post.raters for post in read_posts(write(tmp_path, "a.jsonl", records))] == [(IDIOT,)] * 2
    if "spans" not in spans:
        assert [post.raters for post in read_posts(write(tmp_path, "a.jsonl", records[:1] * 2))] == [(IDIOT, IDIOT)]


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ({"label": [[6, 12, "Insult"]]}, "not inside the text's 11"),
        ({"label": [{"start": 3, "end": 6, "text": "You"}]}, "holds 'ou ', not 'You'"),
        ({"spans": ["toxic"]}, "is not a span"),
        ({"spans": 1}, "not a list of spans"),
        ({"label": [1]}, "numbers, not spans"),
        ({"annotations": [{"result": 5}]}, "not as Label Studio writes"),
    ],
)
def test_bad_spans(tmp_path, spans, message):
    with pytest.raises(InputError, match=rf"a\.jsonl, row 1 .*{message}"):
        read_posts(write(tmp_path, "a.jsonl", [{"text": TEXT} | spans]))


def test_offsets_that_are_written_with_a_point(tmp_path):
    (post,) = read_posts(write(tmp_path, "a.jsonl", [{"text": "You idiot", "label": [[4.0, 9.0, "insult"]]}]))
    assert post.spans == ((4, 9, "insult"),)


@st.composite
def rated_posts(draw):
    text = draw(texts) + "xy"
    bounds = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    marks = st.builds(lambda span, label: LabelledSpan(*span, label), bounds, st.sampled_from(["Insult", "a b"]))
    return rated_post(text, draw(st.lists(st.sets(marks, max_size=3).map(sorted).map(tuple), min_size=1, max_size=3)))


@pytest.mark.parametrize(("target", "name"), [("doccano", "a.jsonl"), ("label-studio", "a.json"), ("csv", "a.csv")])
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(rated_posts(), min_size=1, max_size=3))
def test_a_conversion_loses_nothing_that_it_does_not_name(tmp_path_factory, caplog, target, name, posts):
    caplog.clear()
    losses = convert_corpus(ParsedPosts(posts, []), path := tmp_path_factory.getbasetemp() / name, target)
    is_advised = "--input-offsets code-points" in caplog.text
    back = read_posts(path, ReadOptions(offsets="code-points" if is_advised else None))
    assert [(post.text, len(post.annotations)) for post in back] == [
        (post.text, len(post.annotations)) for post in posts
    ]
    assert ([post.annotations for post in back] == [post.annotations for post in posts]) == (not losses)
    assert target == "csv" or all("white space" in loss for loss in losses)


def test_convert_says_what_is_lost(cli, tasks, tmp_path):
    reply = cli("corpus", "convert", tasks, "--format", "semeval")
    assert reply.out.splitlines() == ["spans,text", f'"[6, 7, 8, 9, 10]",{TEXT}']
    assert all(words in reply.err for words in ("'Insult', 'Threat'", "several raters", "'id'"))
    for name in ("a.xlsx", "a.parquet", "a.tsv.gz"):
        assert "several raters" not in cli("corpus", "convert", tasks, "--output", tmp_path / name).err
        assert len(read_posts(tmp_path / name)[0].raters) == 4
    cut = write(tmp_path, "cut.jsonl", [{"text": "You\nidiot", "label": [[4, 8, "TOXIC"]]}])
    lost = cli("corpus", "convert", cut, "--output", tmp_path / "a.conll").err
    assert "line breaks" in lost and "whole words" in lost and "labels" not in lost


def test_a_corpus_with_several_labels_trains_a_tagger_that_keeps_them(cli, sample, tmp_path):
    def label(word):
        return "Name calling" if "idiot" in word.lower() else "Other"

    records = [
        {"text": post.text, "label": [[a, b, label(post.text[a:b])] for a, b in offsets_to_ranges(post.offsets)]}
        for post in read_posts(sample.train_file)
    ]
    files = "--train", write(tmp_path, "own.jsonl", records), "--dev", sample.trial
    small = [f"--set={item}" for item in [*sample.overrides("raters-minilm"), "epochs=12", "keep=last"]]
    assert cli("train", "raters-minilm", *files, *small, "--output", tmp_path / "model").code == 0
    assert cli("export", tmp_path / "model", "--output", tmp_path / "int8").code == 0
    detector = sinai_spans.load(tmp_path / "int8")
    found = detector.detect_many(["You are an idiot.", "What a stupid plan."])
    assert [span.label for detection in found for span in detection.spans] == ["Name calling", "Other"]
    assert detector.mask("You are an idiot.", labels=["Other"]) == "You are an idiot."
    assert "without labels" in cli("train", "lexicon", *files, "--output", tmp_path / "lexicon").err
