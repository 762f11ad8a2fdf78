"""Code that a test's server runs first, so that a story does not hang on the bundled model's scores."""

# The model marks the words of LABELS, and a post scores as the number that ends it. A post that begins with "fail"
# raises an error. The policy's `threshold`, `thresholds` and `block` are followed.
WORD_LIST = r"""
import re, sinai_spans
from sinai_spans import Detection, Span

LABELS = {"idiot": "insult", "moron": "insult", "kill": "threat", "\u063a\u0628\u064a": "insult"}

def detect(text, policy):
    if text.startswith("fail"):
        raise RuntimeError(text)
    words = re.finditer("|".join([*LABELS, *policy.block]), text)
    spans = tuple(Span(word.start(), word.end(), word[0], 0.75, LABELS.get(word[0], "other")) for word in words)
    stated = re.search(r"0\.\d+$", text)
    score = float(stated[0]) if stated else 0.9 if any(span.text in LABELS for span in spans) else 0.01
    scores = dict.fromkeys(["insult", "threat"], 0.0) | {span.label: score for span in spans if span.text in LABELS}
    scores["self_harm"] = 0.8 if "myself" in text else 0.0
    toxic = score >= policy.threshold_or(0.5)
    reasons = []
    for label, threshold in policy.thresholds.items():
        if scores[label]:
            toxic = scores[label] >= threshold
            reasons = [f"thresholds: {label} {'>=' if toxic else '<'} {threshold}"]
    for span in spans:
        if span.text in policy.block:
            toxic = True
            reasons = [f"block: {span.text}"]
    decided_by = tuple(reason.partition(":")[0] for reason in reasons)
    return Detection(text, toxic, score, spans if toxic else (), scores, decided_by, reasons=tuple(reasons))

def detect_many(self, texts, **options):
    return (detect(text, self.policy) for text in texts)

sinai_spans.Detector.detect_many = detect_many
sinai_spans.Detector.threshold = 0.5
"""

# A tagger of names, which has no post-level score.
TAGGER = """
import sinai_spans
from sinai_spans import Detection, Span

def detect_many(self, texts, **options):
    for text in texts:
        spans = (Span(0, 4, "Mira", 0.9, "person"),) if text.startswith("Mira") else ()
        if text.startswith("Mira's house"):
            spans = (Span(0, 12, "Mira's house", 0.8, "place"), *spans)
        yield Detection(text, bool(spans), 0.9 if spans else 0.1, spans)

sinai_spans.Detector.detect_many = detect_many
sinai_spans.Detector.threshold = None
sinai_spans.Detector.labels = ("person", "place")
"""
