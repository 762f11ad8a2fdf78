"""The errors of a tagger of labelled spans, which may nest and overlap."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans import analysis, metrics
from sinai_spans.evaluation.analyze import match_spans
from sinai_spans.spans import LabelledSpan, Post

TEXT = "The mayor of Oslo met Mira Holt at Acme in Rome on Monday"


def marked(*spans):
    return [[TEXT.index(words), TEXT.index(words) + len(words), label] for words, label in spans]


def write(path, *annotations):
    path.write_text("".join(json.dumps({"text": TEXT, "spans": spans}) + "\n" for spans in annotations))
    return path


@pytest.fixture
def files(tmp_path):
    """Gold, predictions with each kind of error, and training."""
    right = [("The mayor of Oslo", "PER"), ("Oslo", "LOC")]
    gold = marked(*right, ("Mira Holt", "PER"), ("Acme", "ORG"), ("Rome", "LOC"))
    found = marked(*right, ("Holt", "PER"), ("Acme", "LOC"), ("Monday", "ORG"))
    return (
        write(tmp_path / "gold.jsonl", gold, marked(("Rome", "LOC"))),
        write(tmp_path / "found.jsonl", found, []),
        write(tmp_path / "train.jsonl", marked(("Oslo", "LOC"), ("Acme", "PER"), ("Holt", "PER"))),
    )


def outcomes(gold, predicted):
    post = Post("x" * 20, raters=(tuple(LabelledSpan(*span) for span in gold),))
    return match_spans([post], [tuple(LabelledSpan(*span) for span in predicted)])


spans = st.sets(st.tuples(st.integers(0, 5), st.integers(1, 4), st.sampled_from("AB")), max_size=6).map(
    lambda drawn: {(start, start + length, label) for start, length, label in drawn}
)


@given(spans.filter(bool), spans)
def test_each_span_is_counted_once_and_none_that_could_be_matched_is_left(gold, predicted):
    matches = outcomes(gold, predicted)
    assert Counter(match.gold for match in matches if match.gold) == Counter(gold)
    assert Counter(match.predicted for match in matches if match.predicted) == Counter(predicted)
    assert {match.gold for match in matches if match.outcome == "correct"} == gold & predicted
    for one in (match.gold for match in matches if match.outcome == "missed"):
        for other in (match.predicted for match in matches if match.outcome == "spurious"):
            shared = set(range(*one[:2])) & set(range(*other[:2]))
            assert one[:2] != other[:2] and not (shared and one.label == other.label)


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        ([(0, 9, "A"), (5, 9, "A")], [(5, 9, "A")], ["missed", "correct"]),
        ([(0, 9, "A"), (5, 9, "A")], [(4, 9, "A")], ["missed", "wrong_boundary"]),
        ([(0, 9, "A"), (5, 9, "B")], [(5, 9, "A")], ["missed", "wrong_label"]),
        ([(0, 9, "A")], [(0, 6, "A"), (7, 9, "A")], ["wrong_boundary", "spurious"]),
        ([(0, 9, "A")], [(5, 9, "B")], ["missed", "spurious"]),
        ([(0, 4, "A")], [(4, 9, "A")], ["missed", "spurious"]),
        ([(0, 4, "A"), (0, 4, "B")], [(0, 4, "B")], ["missed", "correct"]),
    ],
)
def test_a_prediction_answers_the_closest_gold_span(gold, predicted, expected):
    assert [match.outcome for match in outcomes(gold, predicted)] == expected


def test_the_tables_of_a_labelled_tagger(cli, files):
    gold, found, train = files
    tables = json.loads(cli("analyze", gold, "--predictions", found, "--train", train, "--json").out)
    assert list(tables) == list(analysis.analyze(gold, found, train=train))
    rows = {name: [list(record.values()) for record in records] for name, records in tables.items()}
    assert rows["spans_by_label"][0] == ["LOC", 3, 2, "Rome, Oslo"]
    assert list(tables["confusion_matrix"][0]) == ["gold_label", "LOC", "ORG", "PER", "(no span)"]
    assert rows["confusion_matrix"] == [
        ["LOC", 1, 0, 0, 2],
        ["ORG", 1, 0, 0, 0],
        ["PER", 0, 0, 1, 1],
        ["(no span)", 0, 1, 1, 0],
    ]
    assert rows["errors_by_label"] == [
        ["LOC", 1, 0, 0, 2, 0],
        ["ORG", 0, 1, 0, 0, 1],
        ["PER", 1, 0, 1, 0, 0],
        ["(all)", 2, 1, 1, 2, 1],
    ]
    assert rows["seen_in_training"] == [
        ["seen", 2, 1 / 3, 1 / 2, 2 / 5, 1, 1, 0, 0, 0],
        ["unseen", 4, 1 / 2, 1 / 4, 2 / 6, 1, 0, 1, 2, 1],
    ]
    assert [row[:6] for row in rows["error_examples"]] == [
        ["wrong_label", 1, "Acme", "ORG", "Acme", "LOC"],
        ["wrong_boundary", 1, "Mira Holt", "PER", "Holt", "PER"],
        ["missed", 2, "Rome", "LOC", None, None],
        ["spurious", 1, None, None, "Monday", "ORG"],
    ]


def test_people_are_not_shown_the_f1_of_characters_for_labelled_gold(cli, files):
    gold, found, _ = files
    reply = cli("analyze", gold, "--predictions", found, "--label-map", "LOC=sauce")
    assert "Confusion matrix" in reply.out and "sauce" in reply.out and "add --train" in reply.err
    assert "F1" not in reply.out and "toxic" not in reply.out.lower()
    assert cli("compare", gold, found, gold).out.splitlines()[1].split()[-1] == "recall"


def test_the_report_shows_each_kind_of_error(cli, files, tmp_path):
    gold, found, train = files
    report = tmp_path / "report.html"
    sinai_spans.evaluate(gold, predictions=found, train=train, report=report)
    tables, *sections = report.read_text(encoding="utf-8").split("<h2>")[1:]
    assert "Confusion matrix" in tables and "seen and unseen" in tables
    sections = {section.partition("<")[0]: section for section in sections}
    assert "Gold: Acme (ORG). Predicted: Acme (LOC)." in sections["Wrong label"]
    assert '<span class="gold">Mira </span><span class="gold predicted">Holt</span>' in sections["Wrong boundary"]
    assert "2 gold span(s)" in sections["Missed"] and "1 more like it" in sections["Missed"]
    assert '<span class="predicted">Monday</span>' in sections["Spurious"]
    arguments = ["evaluate", gold, "--predictions", found, "--train", train]
    assert "Add --report" in cli(*arguments).err and "also an input" in cli(*arguments, "--report", train).err


def test_a_models_threshold_curve_goes_by_mapped_labels(lexicon, tmp_path):
    gold = tmp_path / "gold.conll"
    gold.write_text("You O\nidiot B-rude\n")
    score = sinai_spans.load(lexicon).detect("You idiot").spans[0].score
    curve = analysis.analyze(gold, lexicon, label_map={"toxic": "rude"})["span_f1_by_threshold"]
    assert curve["span_f1"].tolist() == [score >= threshold for threshold in curve["threshold"]]
    assert analysis.analyze(gold, lexicon)["span_f1_by_threshold"]["span_f1"].max() == 0


def test_nested_spans_each_count_in_evaluate_and_compare(files, tmp_path):
    gold, found, _ = files
    results = sinai_spans.evaluate(gold, predictions=found)
    assert (results["span_precision"], results["span_recall"]) == (2 / 5, 2 / 6)
    assert (results["token_precision"], results["token_recall"]) == (6 / 8, 6 / 10)
    outer = write(tmp_path / "outer.jsonl", marked(("The mayor of Oslo", "PER")), [])
    assert analysis.compare(gold, [outer, found, gold])["scores"]["span_f1"].tolist() == [1, 4 / 11, 2 / 7]


def test_the_interval_of_span_f1_is_that_of_a_share():
    span = frozenset([LabelledSpan(0, 1)])
    pairs = [metrics.Pair(span, span), metrics.Pair(span, frozenset([LabelledSpan(1, 2)]))] * 50
    resampled = metrics.bootstrap_f1(pairs)
    assert (resampled.mean(), resampled.std()) == pytest.approx((0.5, 0.05), abs=0.003)
