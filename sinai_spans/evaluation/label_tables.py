"""The tables that explain a tagger of labelled spans: what it confuses, how it errs, and on which entities."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.span_errors import ERRORS, OUTCOMES, Match, Outcome
from sinai_spans.evaluation.span_metric import Counts
from sinai_spans.evaluation.tables import Cell, Table
from sinai_spans.spans import LabelledSpan, Post

NO_SPAN = "(no span)"
EXAMPLES = 5  # of each label, and of each kind of error
CONTEXT_CHARACTERS = 30  # on each side of an error


def spans_by_label(posts: Sequence[Post]) -> Table:
    """Count the gold spans of each label, and give its commonest texts."""
    texts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for post in posts:
        for span in post.spans:
            texts[span.label][_text(post, span)] += 1
    rows = []
    for label, counts in sorted(texts.items()):
        commonest = ", ".join(text for text, _ in counts.most_common(EXAMPLES))
        rows.append((label, counts.total(), len(counts), commonest))
    return Table("Gold spans by label", ("label", "spans", "different_texts", "commonest"), rows)


def error_tables(corpus: Corpus[Post], matches: Sequence[Match], training: Sequence[Post]) -> dict[str, Table]:
    """Tabulate a run's `matches` on a corpus. With its `training` posts, also compare seen and unseen entities."""
    tables = {"confusion_matrix": _confusion_matrix(matches), "errors_by_label": _errors_by_label(matches)}
    if training:
        tables["seen_in_training"] = _seen_and_unseen(corpus.posts, matches, training)
    tables["error_examples"] = _examples(corpus, matches)
    return tables


def _confusion_matrix(matches: Sequence[Match]) -> Table:
    """Only spans with the same boundaries are paired here, so that the diagonal holds the correct ones and no more."""
    counts: Counter[tuple[str, str]] = Counter()
    for match in matches:
        gold = match.gold.label if match.gold else NO_SPAN
        predicted = match.predicted.label if match.predicted else NO_SPAN
        if match.outcome == "wrong_boundary":
            counts.update([(gold, NO_SPAN), (NO_SPAN, predicted)])
        else:
            counts[gold, predicted] += 1
    labels = sorted({label for pair in counts for label in pair} - {NO_SPAN})
    labels.append(NO_SPAN)
    rows: list[list[Cell]] = [[gold, *(counts[gold, predicted] for predicted in labels)] for gold in labels]
    title = "Confusion matrix: each gold label against the label predicted at the same boundaries"
    return Table(title, ("gold_label", *labels), rows)


def _errors_by_label(matches: Sequence[Match]) -> Table:
    rows: list[list[Cell]] = []
    for label in sorted({match.span.label for match in matches}):
        rows.append([label, *_count_outcomes(match for match in matches if match.span.label == label)])
    rows.append(["(all)", *_count_outcomes(matches)])
    return Table("Errors by label", ("label", *OUTCOMES), rows)


def _count_outcomes(matches: Iterable[Match]) -> list[int]:
    counts = Counter(match.outcome for match in matches)
    return [counts[outcome] for outcome in OUTCOMES]


def _seen_and_unseen(posts: Sequence[Post], matches: Sequence[Match], training: Sequence[Post]) -> Table:
    """A span is seen if training has a gold span with its text, under any label and however it is spaced."""
    known = {_text(post, span).replace(" ", "") for post in training for span in post.spans}

    def group_of(match: Match, span: LabelledSpan) -> str:
        return "seen" if _text(posts[match.post_index], span).replace(" ", "") in known else "unseen"

    gold = Counter(group_of(match, match.gold) for match in matches if match.gold)
    predicted = Counter(group_of(match, match.predicted) for match in matches if match.predicted)
    rows: list[list[Cell]] = []
    for group in ("seen", "unseen"):
        correct, *errors = _count_outcomes(match for match in matches if group_of(match, match.span) == group)
        counts = Counts(correct, predicted[group], gold[group])
        scores = [counts.precision, counts.recall, counts.f1] if counts.gold else [None] * 3
        rows.append([group, counts.gold, *scores, correct, *errors])
    columns = ("entities", "gold_spans", "span_precision", "span_recall", "span_f1", *OUTCOMES)
    return Table("Entities seen and unseen in training", columns, rows)


def commonest_errors(posts: Sequence[Post], matches: Sequence[Match], outcome: Outcome) -> list[tuple[Match, int]]:
    """Give the first of each error of one kind, and how often it recurs with the same texts and labels."""
    repeats: defaultdict[tuple[str | None, ...], list[Match]] = defaultdict(list)
    for match in matches:
        if match.outcome == outcome:
            repeats[tuple(described(posts, match).values())].append(match)
    return [(same[0], len(same)) for same in sorted(repeats.values(), key=len, reverse=True)]


def described(posts: Sequence[Post], match: Match) -> Mapping[str, str | None]:
    """The text and the label of a match's `gold` and `predicted` spans, or None for the one that it lacks."""
    post = posts[match.post_index]
    return {
        "gold": _text(post, match.gold) if match.gold else None,
        "gold_label": match.gold.label if match.gold else None,
        "predicted": _text(post, match.predicted) if match.predicted else None,
        "predicted_label": match.predicted.label if match.predicted else None,
    }


def _examples(corpus: Corpus[Post], matches: Sequence[Match]) -> Table:
    rows: list[list[Cell]] = []
    for outcome in ERRORS:
        for match, times in commonest_errors(corpus.posts, matches, outcome)[:EXAMPLES]:
            start = max(match.span.start - CONTEXT_CHARACTERS, 0)
            context = _text(corpus.posts[match.post_index], LabelledSpan(start, match.span.end + CONTEXT_CHARACTERS))
            spans = described(corpus.posts, match).values()
            rows.append([outcome, times, *spans, corpus.place(match.post_index), context])
    columns = ("error", "times", "gold", "gold_label", "predicted", "predicted_label", "first_at", "context")
    return Table("The commonest errors of each kind", columns, rows)


def _text(post: Post, span: LabelledSpan) -> str:
    return " ".join(post.text[span.start : span.end].split())
