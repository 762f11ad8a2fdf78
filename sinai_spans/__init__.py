"""Find which characters of a comment make it toxic."""

from sinai_spans.api import adapt, audit, evaluate, read_corpus, train
from sinai_spans.detector import BatchDetector, Detector, load
from sinai_spans.errors import InputError
from sinai_spans.policy import Policy
from sinai_spans.spans import Detection, Span

__version__ = "0.4.0"
__all__ = [
    "BatchDetector",
    "Detection",
    "Detector",
    "InputError",
    "Policy",
    "Span",
    "adapt",
    "audit",
    "evaluate",
    "load",
    "read_corpus",
    "train",
]
