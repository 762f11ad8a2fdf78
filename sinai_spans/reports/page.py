"""What both kinds of report are made of, and the page that holds it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.summary import headlines
from sinai_spans.evaluation.tables import Table
from sinai_spans.io.streams import encodable
from sinai_spans.reports.charts import BOTTOM, LEFT, RIGHT, Chart
from sinai_spans.spans import Offsets, Post

EXAMPLES_SHOWN = 15  # in each section


@dataclass(frozen=True)
class Example:
    """A post, or a part of one, with its gold and predicted spans drawn over each other."""

    caption: str
    segments: list[tuple[str, bool, bool]]  # stretches of the text, each with whether it is gold and predicted


@dataclass(frozen=True)
class Section:
    """A heading on the page, and what stands under it."""

    heading: str
    note: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    examples: Sequence[Example] = ()


def example(caption: str, text: str, gold: Offsets, predicted: Offsets, context: int | None = None) -> Example:
    """Draw both sets of offsets on a text. With `context`, only that many characters are kept on each side of them."""
    start = 0
    end = len(text)
    if context is not None:
        start = max(min(gold | predicted) - context, start)
        end = min(max(gold | predicted) + 1 + context, end)
    segments = [("…", False, False)] if start else []
    for marks, offsets in groupby(range(start, end), key=lambda offset: (offset in gold, offset in predicted)):
        segments.append(("".join(text[offset] for offset in offsets), *marks))
    if end < len(text):
        segments.append(("…", False, False))
    return Example(caption, segments)


def render_page(corpus: Corpus[Post], run: Run, results: Results, sections: Iterable[Section]) -> str:
    """Write the page, with the headline figures above the `sections`."""
    environment = Environment(
        loader=PackageLoader("sinai_spans.reports", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        gold=Path(corpus.origin.source).name if corpus.origin else "the data",
        run="/".join(Path(run.name).parts[-1 if run.model else -2 :]),
        setting=_setting(run),
        headlines=headlines(results),
        sections=sections,
        plot={"left": LEFT, "right": RIGHT, "bottom": BOTTOM},
    )
    return encodable(page).replace("\0", "\ufffd")


def _setting(run: Run) -> str:
    """How the answers were made, in sentences."""
    if not run.model:
        return "The answers come from a predictions file, so they have no mode."
    if not run.moderates:
        meaning = "though it has no post-level score and so answers alike in both modes"
    elif run.policy.mode == "benchmark":
        meaning = "which takes every post to be toxic"
    else:
        meaning = "which marks words only in the posts that it flags"
    sentences = [f"The model ran in {run.policy.mode} mode, {meaning}."]
    if run.threshold is not None:
        sentences.append(f"The threshold was {run.threshold:.4g}.")
    if run.policy.markup != "plain":
        sentences.append(f"The texts were read as {run.policy.markup}.")
    if run.policy.overrules_model:
        sentences.append("The policy's lists and its thresholds for labels were applied.")
    return " ".join(sentences)
