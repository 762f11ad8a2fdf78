"""The report on gold spans."""

from collections.abc import Iterator, Sequence

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.breakdown import analysis_tables, for_people
from sinai_spans.evaluation.label_tables import commonest_errors, described
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.span_errors import Match, Outcome, match_spans
from sinai_spans.evaluation.span_metric import has_labels
from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.summary import result_tables
from sinai_spans.evaluation.tables import Table
from sinai_spans.reports.charts import chart
from sinai_spans.reports.page import EXAMPLES_SHOWN, Example, Section, example, render_page
from sinai_spans.spans import Post, offsets_of

CONTEXT_CHARACTERS = 100  # on each side of an error
ERROR_SECTIONS: dict[Outcome, tuple[str, str]] = {
    "wrong_label": ("Wrong label", "gold span(s) were found exactly, but under another label"),
    "wrong_boundary": ("Wrong boundary", "gold span(s) were found under their label, but with another start or end"),
    "missed": ("Missed", "gold span(s) were found with neither their label nor their boundaries"),
    "spurious": ("Spurious", "predicted span(s) answer no gold span"),
}


def render(corpus: Corpus[Post], run: Run, results: Results, training: Sequence[Post] = ()) -> str:
    """Write the page about a run's `results`. `training` holds the posts that its model learnt from, if known."""
    is_labelled = has_labels(post.spans for post in corpus.posts)
    tables = for_people(analysis_tables(corpus, run, training))
    tables.pop("error_examples", None)
    curves = _curves(run, tables.pop("span_f1_by_threshold" if is_labelled else "f1_by_threshold", None))
    shown = [*result_tables(results).values(), *sorted(tables.values(), key=lambda table: len(table.rows))]
    examples = _wrong_spans(corpus, run) if is_labelled else _wrong_posts(corpus, run)
    return render_page(corpus, run, results, [Section("Tables", tables=shown), curves, *examples])


def _curves(run: Run, by_threshold: Table | None) -> Section:
    if by_threshold is None:
        return Section("Curves", "A predictions file holds no probabilities and no training history to draw.")
    f1 = [(float(threshold or 0), float(value or 0)) for threshold, value in by_threshold.rows]
    losses = [(epoch.epoch, epoch.loss) for epoch in run.history]
    dev_f1 = [(epoch.epoch, epoch.dev_f1) for epoch in run.history if epoch.dev_f1 is not None]
    charts = [
        chart(by_threshold.title, "threshold", {"F1": f1}),
        chart("Training loss", "epoch", {"loss": losses}),
        chart("Dev F1", "epoch", {"F1": dev_f1}),
    ]
    note = "Choose a threshold on dev posts, never on those whose score you report."
    return Section("Curves", note, charts=list(filter(None, charts)))


def _wrong_spans(corpus: Corpus[Post], run: Run) -> Iterator[Section]:
    matches = match_spans(corpus.posts, run.annotations)
    for outcome, (heading, meaning) in ERROR_SECTIONS.items():
        errors = commonest_errors(corpus.posts, matches, outcome)
        note = f"{sum(times for _, times in errors)} {meaning}. The commonest are shown."
        yield Section(heading, note, examples=[_wrong_span(corpus, *error) for error in errors[:EXAMPLES_SHOWN]])


def _wrong_span(corpus: Corpus[Post], match: Match, times: int) -> Example:
    """Only the spans of this one error are drawn, since others may lie inside or around them."""
    cells = described(corpus.posts, match)
    caption = corpus.place(match.post_index) + (f", and {times - 1} more like it." if times > 1 else ".")
    for side in ("gold", "predicted"):
        if cells[side] is not None:
            caption += f" {side.capitalize()}: {cells[side]} ({cells[f'{side}_label']})."
    gold = offsets_of([match.gold] if match.gold else [])
    predicted = offsets_of([match.predicted] if match.predicted else [])
    return example(caption, corpus.posts[match.post_index].text, gold, predicted, CONTEXT_CHARACTERS)


def _wrong_posts(corpus: Corpus[Post], run: Run) -> Iterator[Section]:
    posts = corpus.posts
    f1 = f1_by_post(posts, run.predictions)
    wrong_characters = [len(post.offsets ^ found) for post, found in zip(posts, run.predictions, strict=True)]
    worst_first = sorted(range(len(posts)), key=lambda index: (f1[index], -wrong_characters[index]))

    def examples(members: Sequence[int]) -> list[Example]:
        shown = []
        for index in members[:EXAMPLES_SHOWN]:
            caption = f"{corpus.place(index)}: F1 of characters {f1[index]:.2f}"
            shown.append(example(caption, posts[index].text, posts[index].offsets, run.predictions[index]))
        return shown

    missed = [index for index in worst_first if f1[index] == 0 and posts[index].offsets]
    note = f"{len(missed)} post(s) have none of their gold found. The longest errors are shown."
    yield Section("Worst posts with gold spans", note, examples=examples(missed))

    # These are taken at even steps, since the lowest alone would all look like misses.
    partly_right = [index for index in worst_first if 0 < f1[index] < 1]
    count = min(len(partly_right), EXAMPLES_SHOWN)
    sample = [partly_right[len(partly_right) * step // count] for step in range(count)]
    note = f"{len(partly_right)} post(s) have an F1 between 0 and 1. Those shown run from the lowest to the highest."
    yield Section("Partly right posts", note, examples=examples(sample))

    marked = [index for index in worst_first if f1[index] == 0 and not posts[index].offsets]
    note = f"{len(marked)} post(s) have a predicted span. The longest errors are shown."
    yield Section("Worst posts with no gold span", note, examples=examples(marked))
