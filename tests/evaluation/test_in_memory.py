"""Predictions and models that are in memory, wherever a path is taken."""

import numpy as np
import pytest

import sinai_spans
from sinai_spans import Detection, InputError, Span, analysis, evaluate, read_corpus

TOKENS = [["Ada", "Byron", "wrote"], ["Rome", "fell"]]
GOLD_TAGS = [["B-PER", "I-PER", "O"], ["B-LOC", "O"]]
TAGS = [["B-PER", "E-PER", "O"], ["O", "O"]]
GOLD = list(zip(TOKENS, GOLD_TAGS, strict=True))
ADA = Span(0, 9, "Ada Byron", 0.9, "PER")


def flair_predictions():
    sentences = read_corpus(GOLD).to_flair()
    sentences[0][0:2].add_label("predicted", "PER")
    return sentences


@pytest.mark.parametrize(
    "make",
    [
        lambda: TAGS,
        lambda: map(np.array, TAGS),
        lambda: [[(0, 9, "PER")], []],
        lambda: [[ADA], ()],
        lambda: [[{"start": np.int64(0), "end": 9, "entity_group": "PER", "word": "Ada Byron"}], []],
        lambda: [Detection("Ada Byron wrote", True, 0.9, (ADA,)), Detection("Rome fell", False, 0.1, ())],
        lambda: read_corpus(list(zip(TOKENS, TAGS, strict=True))),
        lambda: {"tokens": TOKENS, "ner_tags": GOLD_TAGS, "predictions": TAGS},
        flair_predictions,
    ],
)
def test_each_form_of_predictions_scores_alike(make):
    results = evaluate(GOLD, predictions=make())
    assert (results["span_precision"], results["span_recall"]) == (1, 0.5)


def test_the_golds_own_sentences_are_not_scored_in_silence(caplog):
    sentences = read_corpus(GOLD).to_flair()
    assert evaluate(sentences, predictions=sentences)["span_f1"] == 1
    assert "says nothing of a tagger" in caplog.text


def test_two_lists_of_tags_are_scored_as_seqeval_scores_them():
    gold = [["O", "O", "B-MISC", "I-MISC", "O"], ["B-PER", "I-PER"]]
    results = evaluate(gold, predictions=[["O", "B-MISC", "I-MISC", "I-MISC", "O"], ["B-PER", "I-PER"]])
    assert (results["span_f1"], results["labels"]["PER"]["span_f1"]) == (0.5, 1)
    assert evaluate([["B-PER", "O"]], predictions=[["B-PER", "O"]])["span_f1"] == 1


@pytest.mark.parametrize(
    ("gold", "arguments", "message"),
    [
        (GOLD, {"predictions": TAGS[:1]}, "1 prediction"),
        (GOLD, {"predictions": []}, "0 prediction"),
        (GOLD, {"predictions": [["O"], ["O", "O"]]}, "Prediction 1 has 1 tag"),
        (GOLD, {"predictions": [[1, 2, 0], [0, 0]]}, "tags are numbers"),
        (GOLD, {"predictions": [[(0, 99, "PER")], []]}, "not inside the text"),
        (GOLD, {"predictions": [Detection("Other", False, 0, ())] * 2}, "but the gold's is"),
        (GOLD, {"predictions": ["B-PER", "O"]}, "hold a str"),
        (GOLD, {"predictions": 7}, "int holds no posts"),
        (GOLD, {"model": TAGS}, "list is not a model"),
        (GOLD_TAGS, {}, "only tags"),
        ([("Ada wrote", [[0, 3, "PER"]])], {"predictions": [["B-PER", "O"]]}, "gold that is in tokens"),
    ],
)
def test_what_does_not_fit_is_named(gold, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(gold, **arguments)


def test_a_detector_is_analysed_and_compared_as_its_folder_is(sample, lexicon):
    corpus, detector = read_corpus(sample.test), sinai_spans.load(lexicon)
    tables = analysis.analyze(corpus, detector)
    assert tables["f1_by_threshold"].equals(analysis.analyze(sample.test, lexicon)["f1_by_threshold"])
    detections = list(detector.detect_many(post.text for post in corpus))
    scores = analysis.compare(corpus, [detector, detections, [post.spans for post in corpus]])["scores"]
    assert list(scores["run"]) == ["predictions (3)", str(lexicon), "predictions (2)"]
    merged = analysis.combine([detector, detections], texts=[post.text for post in corpus])
    assert evaluate(corpus, predictions=merged)["f1"] == scores["f1"][1]
    assert scores["f1"][0] == 1 > scores["f1"][1] == scores["f1"][2]


def test_nothing_about_entities_says_toxic(tmp_path):
    tables = analysis.analyze(GOLD, TAGS, train=read_corpus(GOLD)[:1])
    assert list(tables["seen_in_training"]["span_recall"]) == [1, 0]
    evaluate(GOLD, predictions=TAGS, report=tmp_path / "report.html")
    read = str(tables) + (tmp_path / "report.html").read_text()
    assert "toxic" not in read.lower() and "abusive" not in read


def test_a_notebook_shows_a_detections_spans_and_no_markup_of_its_text():
    spans = (Span(4, 16, "Bank of Rome", 0.9, "ORG"), Span(12, 16, "Rome", 0.8, "<LOC>"))
    html = Detection("<b> Bank of Rome.", True, 0.9, spans)._repr_html_()
    labels = "<sub> ORG 0.90</sub><sub> &lt;LOC&gt; 0.80</sub>"
    assert html.endswith(f">&lt;b&gt; <mark>Bank of </mark><mark>Rome{labels}</mark>.</p>")
