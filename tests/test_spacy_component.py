"""The spaCy component, in the real spaCy."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sinai_spans import Detection, Span, load

spacy = pytest.importorskip("spacy")
from sinai_spans.spacy_component import SpanComponent  # noqa: E402

TEXTS = ["\u2764\ufe0f You  are a stupid\nidiot.", "", "The pool opens on Monday."]


def described(spans):
    return [(span.text, span.label_) for span in spans]


def test_a_pipeline_marks_what_detect_marks_also_after_it_is_saved(lexicon, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("sinai_spans", config={"model": str(lexicon)})
    nlp.to_disk(tmp_path)
    detections = list(load(lexicon).detect_many(TEXTS))
    assert detections[0].spans
    for docs in (map(nlp, TEXTS), spacy.load(tmp_path).pipe(TEXTS, batch_size=2)):
        for doc, detection in zip(docs, detections, strict=True):
            found = [(entity.start_char, entity.end_char, entity.label_) for entity in doc.ents]
            assert found == [(span.start, span.end, span.label) for span in detection.spans]
            assert doc.spans["sc"].attrs["scores"] == [span.score for span in detection.spans]


def test_a_saved_pipeline_holds_its_model_and_policy_and_needs_no_import(lexicon, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(lexicon, tmp_path / "work/model").parent)
    Path("policy.toml").write_text('block = ["pool"]')
    nlp = spacy.blank("en")
    nlp.add_pipe("sinai_spans", config={"model": "model", "policy": "policy.toml"})
    nlp.to_disk("saved")
    spacy.load("saved").to_disk("saved")
    monkeypatch.chdir(tmp_path)
    shutil.move("work/saved", "moved")
    shutil.rmtree("work")
    program = "import spacy; print(spacy.load('moved')('You idiot, in the pool.').ents)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(idiot, pool)\n"


def test_overlapping_spans_are_all_kept_and_the_longest_is_the_entity():
    text = "Ada left the Bank of England today"
    spans = (Span(13, 28, "Bank of England", 0.9, "ORG"), Span(21, 24, "Eng", 0.6, "GPE"))
    detector = SimpleNamespace(detect_many=lambda texts, threshold: [Detection(text, True, 0.9, spans)])
    doc = spacy.blank("en")(text)
    doc.ents = [doc.char_span(0, 3, "PERSON"), doc.char_span(21, 34, "DATE")]
    component = SpanComponent(None, None, None, "found")
    component.detector = detector
    component(doc)
    assert described(doc.ents) == [("Ada", "PERSON"), ("Bank of England", "ORG")]
    assert described(doc.spans["found"]) == [("Bank of England", "ORG"), ("England", "GPE")]
    assert doc.spans["found"].attrs["scores"] == [0.9, 0.6]
