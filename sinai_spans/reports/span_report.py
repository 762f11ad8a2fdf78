"""The report on gold spans."""

from collections.abc import Iterator

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.breakdown import analysis_tables
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.span_metric import has_labels, span_pairs
from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.summary import result_tables
from sinai_spans.evaluation.tables import Table
from sinai_spans.reports.charts import chart
from sinai_spans.reports.page import POSTS_SHOWN, Example, Section, example, render_page
from sinai_spans.spans import Annotation, Post


def render(corpus: Corpus[Post], run: Run, results: Results) -> str:
    tables = analysis_tables(corpus.posts, run)
    curves = _curves(run, tables.pop("f1_by_threshold", None))
    shown = [*result_tables(results).values(), *sorted(tables.values(), key=lambda table: len(table.rows))]
    return render_page(corpus, run, results, [Section("Tables", tables=shown), curves, *_wrong_posts(corpus, run)])


def _curves(run: Run, by_threshold: Table | None) -> Section:
    if not run.model:
        return Section("Curves", "A predictions file holds no probabilities and no training history to draw.")
    f1 = [(float(cut or 0), float(value or 0)) for cut, value in (by_threshold.rows if by_threshold else [])]
    charts = [
        chart("F1 against the threshold for a word", "threshold", {"F1": f1}),
        chart("Training loss", "epoch", {"loss": [(epoch.epoch, epoch.loss) for epoch in run.history]}),
        chart(
            "Dev F1", "epoch", {"F1": [(each.epoch, each.dev_f1) for each in run.history if each.dev_f1 is not None]}
        ),
    ]
    note = "Choose a threshold on dev posts, never on those whose score you report."
    return Section("Curves", note, charts=list(filter(None, charts)))


def _wrong_posts(corpus: Corpus[Post], run: Run) -> Iterator[Section]:
    posts, f1 = corpus.posts, f1_by_post(corpus.posts, run.predictions)
    is_labelled = has_labels(post.spans for post in posts)
    ranked = sorted(range(len(posts)), key=lambda at: (f1[at], -len(posts[at].offsets ^ run.predictions[at])))

    def shown(index: int) -> Example:
        post = posts[index]
        caption = f"{corpus.place(index)}: F1 of characters {f1[index]:.2f}"
        if is_labelled:
            caption += f". Gold: {_listed(post, post.spans)}. Predicted: {_listed(post, run.annotations[index])}."
        return example(caption, post, run.predictions[index])

    def section(heading: str, note: str, members: list[int]) -> Section:
        return Section(heading, f"{len(members)} post(s) {note}", examples=list(map(shown, members[:POSTS_SHOWN])))

    missed = [index for index in ranked if f1[index] == 0 and posts[index].offsets]
    yield section("Worst posts with gold spans", "have none of their gold found. The longest errors are shown.", missed)
    partly = [index for index in ranked if 0 < f1[index] < 1]
    # They are taken at even steps, since the lowest alone would all look like misses.
    steps = dict.fromkeys(partly[len(partly) * step // POSTS_SHOWN] for step in range(POSTS_SHOWN if partly else 0))
    note = f"{len(partly)} post(s) have an F1 between 0 and 1. Those shown run from the lowest to the highest."
    yield Section("Partly right posts", note, examples=list(map(shown, steps)))
    marked = [index for index in ranked if f1[index] == 0 and not posts[index].offsets]
    yield section("Worst posts with no gold span", "have a predicted span. The longest errors are shown.", marked)
    if is_labelled:
        pairs = span_pairs(posts, run.annotations)
        confused = [index for index in ranked if f1[index] == 1 and pairs[index].gold != pairs[index].predicted]
        yield section("Right characters, wrong labels", "have the gold's characters but not its spans.", confused)


def _listed(post: Post, spans: Annotation) -> str:
    return ", ".join(f"{post.text[start:end]} ({label})" for start, end, label in spans) or "nothing"
