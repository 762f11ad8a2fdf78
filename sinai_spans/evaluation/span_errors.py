"""What became of each gold and each predicted span: correct, wrong label, wrong boundary, missed or spurious.

Spans may nest and overlap on either side, so they are matched one to one, and each is counted once.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from sinai_spans.evaluation.span_metric import span_pairs
from sinai_spans.spans import Annotation, LabelledSpan, Post

Outcome = Literal["correct", "wrong_label", "wrong_boundary", "missed", "spurious"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ERRORS = OUTCOMES[1:]


class Match(NamedTuple):
    """A gold span and the predicted one that answers it. A missed or a spurious span stands alone."""

    post_index: int
    gold: LabelledSpan | None
    predicted: LabelledSpan | None

    @property
    def span(self) -> LabelledSpan:
        """The gold span, or the predicted one if it is spurious."""
        span = self.gold or self.predicted
        assert span is not None
        return span

    @property
    def outcome(self) -> Outcome:
        if self.predicted is None:
            return "missed"
        if self.gold is None:
            return "spurious"
        if self.gold.label != self.predicted.label:
            return "wrong_label"
        return "correct" if self.gold == self.predicted else "wrong_boundary"


def match_spans(posts: Sequence[Post], predictions: Sequence[Annotation]) -> list[Match]:
    """Match the predicted spans of each post with its gold ones.

    Spans that agree in full are matched first, then those with the same boundaries, and then those with the same label
    that overlap, from the largest overlap down. A span that has neither right is spurious, and leaves its gold missed.
    """
    matches = []
    for index, pair in enumerate(span_pairs(posts, predictions)):
        in_post = _match_post(index, set(pair.gold), set(pair.predicted))
        matches += sorted(in_post, key=lambda match: match.span)
    return matches


def _match_post(index: int, gold: set[LabelledSpan], predicted: set[LabelledSpan]) -> Iterator[Match]:
    for span in gold & predicted:
        gold.remove(span)
        predicted.remove(span)
        yield Match(index, span, span)
    candidates = sorted((one, other) for one in gold for other in predicted if _may_match(one, other))
    for one, other in sorted(candidates, key=lambda candidate: -_overlap(*candidate)):
        if one in gold and other in predicted:
            gold.remove(one)
            predicted.remove(other)
            yield Match(index, one, other)
    yield from (Match(index, span, None) for span in gold)
    yield from (Match(index, None, span) for span in predicted)


def _may_match(gold: LabelledSpan, predicted: LabelledSpan) -> bool:
    if gold.label == predicted.label:
        return gold.start < predicted.end and predicted.start < gold.end
    return gold.start == predicted.start and gold.end == predicted.end


def _overlap(one: LabelledSpan, other: LabelledSpan) -> float:
    """Intersection over union, which is 1 for the same boundaries."""
    intersection = min(one.end, other.end) - max(one.start, other.start)
    union = max(one.end, other.end) - min(one.start, other.start)
    return intersection / union
