"""From the probability of each candidate span to the spans that a post has."""

from collections.abc import Mapping

from sinai_spans.text.tags import WordSpan


def clash(one: WordSpan, other: WordSpan) -> bool:
    """Whether two spans cannot stand in one tree: they cross, or they have the very same words."""
    if (one.first, one.stop) == (other.first, other.stop):
        return True
    return one.first < other.first < one.stop < other.stop or other.first < one.first < other.stop < one.stop


def choose_nested(probabilities: Mapping[WordSpan, float]) -> list[WordSpan]:
    """Take the spans from the likeliest down, and keep each one that clashes with none that is already kept.

    A span's fate depends only on likelier spans, so a higher threshold drops spans and never changes the others.
    """
    kept: list[WordSpan] = []
    kept_by_word: dict[int, list[WordSpan]] = {}
    for span in sorted(probabilities, key=lambda span: (-probabilities[span], span)):
        # A span that clashes with this one holds its first word or its last.
        rivals = [*kept_by_word.get(span.first, ()), *kept_by_word.get(span.stop - 1, ())]
        if any(clash(span, rival) for rival in rivals):
            continue
        kept.append(span)
        for word in range(span.first, span.stop):
            kept_by_word.setdefault(word, []).append(span)
    return kept
