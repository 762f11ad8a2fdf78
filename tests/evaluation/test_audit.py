"""The audit of a corpus's labels."""

import csv
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.evaluation.audit import rank_suspects
from sinai_spans.spans import LabelledSpan, Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import WordSpan, word_spans_to_annotation

COLUMNS = ["post", "start", "end", "text", "kind", "gold_label", "suggested_label", "score", "context"]


def case(text, gold, predicted, *, may_overlap=False):
    """A post with gold spans on its words, and the answer of a model that is 90% sure."""
    words = Analyzer("regex").words(Post(text))
    spans = [WordSpan(*span) for span in predicted]
    probabilities = [0.9 if any(first <= at < stop for first, stop, _ in spans) else 0.1 for at in range(len(words))]
    tagging = Tagging(text, words, probabilities, spans, confidences=dict.fromkeys(spans, 0.9), may_overlap=may_overlap)
    return Post(text, raters=(word_spans_to_annotation(gold, words),)), tagging


def suspects(*cases, labels=("PER", "LOC")):
    return rank_suspects(*zip(*cases, strict=True), labels)


def test_each_kind_of_error_has_its_row():
    found = suspects(
        case("We met Ada.", [], [(2, 3, "PER")]),
        case("It rained.", [(1, 2, "LOC")], []),
        case("Off to Oslo.", [(2, 3, "PER")], [(2, 3, "LOC")]),
        case("Mira Holt left.", [(0, 1, "PER")], [(0, 2, "PER")]),
        case("Jonas stayed.", [(0, 1, "PER")], [(0, 1, "PER")]),
    )
    assert sorted(row[:7] + row[8:] for row in found) == [
        (1, 7, 10, "Ada", "unmarked", "", "PER", "We met [Ada]."),
        (2, 3, 9, "rained", "not an entity", "LOC", "", "It [rained]."),
        (3, 7, 11, "Oslo", "label", "PER", "LOC", "Off to [Oslo]."),
        (4, 0, 4, "Mira", "boundary", "PER", "PER", "[Mira] Holt left. (suggested: Mira Holt)"),
    ]


def test_the_rest_of_the_corpus_has_a_say():
    marked = [case("Ada wrote", [(0, 1, "PER")], [(0, 1, "PER")])] * 3
    unmarked = [case("May is warm", [], [])] * 3
    doubtful = [case(f"{name} came", [], [(0, 1, "PER")]) for name in ("May", "Zed", "Ada")]
    found = suspects(*doubtful, case("ask Ada", [], []), *marked, *unmarked)
    assert [(row.post, row.text) for row in found] == [(3, "Ada"), (2, "Zed"), (4, "Ada"), (1, "May")]


@pytest.mark.parametrize("may_overlap", [False, True])
def test_only_a_nested_tagger_finds_an_unmarked_span_inside_another(may_overlap):
    found = suspects(case("king of Spain", [(0, 3, "PER")], [(0, 3, "PER"), (2, 3, "LOC")], may_overlap=may_overlap))
    assert [row.text for row in found] == ["Spain"] * may_overlap


def test_what_a_model_cannot_say_is_no_suspect():
    post, tagging = case("Adas friend", [], [(0, 1, "PER")])
    assert not suspects((replace(post, raters=((LabelledSpan(0, 3, "PER"), LabelledSpan(5, 11, "KIN")),)), tagging))


spans = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 2), st.sampled_from(["PER", "LOC"])), max_size=3).map(
    lambda rows: sorted({(first, first + width, label) for first, width, label in rows})
)
texts = st.lists(st.sampled_from(["a", "b", "é"]), min_size=5, max_size=5).map(" \n".join)


@given(st.lists(st.builds(case, texts, spans, spans, may_overlap=st.booleans()), min_size=1, max_size=5))
def test_suspects_are_ranked_and_lie_at_their_offsets(cases):
    found = suspects(*cases)
    assert [row.score for row in found] == sorted((row.score for row in found), reverse=True)
    for row in found:
        post = cases[row.post - 1][0]
        assert post.text[row.start : row.end] == row.text
        assert 0 <= row.score <= 1
        assert row.kind == "unmarked" or (row.start, row.end, row.gold_label) in post.spans


def test_an_erased_entity_is_the_first_suspect(cli, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("SINAI_SPANS_CACHE", str(tmp_path / "cache"))
    rows = [
        {"text": f"the {name} is {number}", "spans": [[4, 4 + len(name), "PER"]]}
        for number in range(12)
        for name in ("idiot", "fool")
    ]
    rows[6]["spans"] = []
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = f"--set=encoder={sample.bert}", "--set=epochs=1"
    assert cli("corpus", "audit", corpus, "--output", tmp_path / "out.csv", "--folds=2", *settings).code == 0
    first = next(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert list(first) == COLUMNS
    assert list(first.values())[:7] == ["7", "4", "9", "idiot", "unmarked", "", "PER"]
    assert not list((tmp_path / "cache/audits").iterdir())

    frame = sinai_spans.audit(corpus, "lexicon")
    assert (list(frame), list(frame["post"])) == (COLUMNS, [7])
    assert "also an input" in cli("corpus", "audit", corpus, "--output", corpus).err
    assert "are a table" in cli("corpus", "audit", corpus, "--output", tmp_path / "out.docx").err


def test_analyze_lists_every_error(cli, tmp_path):
    gold = sinai_spans.read_corpus([([f"Name{number}", "left"], ["B-PER", "O"]) for number in range(9)])
    gold.write(tmp_path / "gold.conll")
    (tmp_path / "none.conll").write_text("".join(f"Name{number}\tO\nleft\tO\n\n" for number in range(9)))
    arguments = "analyze", tmp_path / "gold.conll", "--predictions", tmp_path / "none.conll"
    errors = json.loads(cli(*arguments, "--json").out)["errors"]
    assert [(row["post"], row["start"], row["end"], row["error"], row["gold"]) for row in errors] == [
        (number + 1, 0, 5, "missed", f"Name{number}") for number in range(9)
    ]
    assert "Name8" not in cli(*arguments).out
