"""One self-contained page about a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sinai_spans.evaluation.breakdown import analysis_tables
from sinai_spans.evaluation.metric import Scores, f1_by_post
from sinai_spans.evaluation.runs import Run
from sinai_spans.spans import Offsets, Post

WORST_POSTS = 15  # of each kind
LEFT, RIGHT, TOP, BOTTOM = 52, 408, 12, 186  # the plot, inside a picture of 420 by 226


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    points: list[tuple[float, float, str]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def render_report(gold: Path, posts: Sequence[Post], run: Run, scores: Scores) -> str:
    tables = analysis_tables(posts, run)
    curve = tables.pop("f1_by_threshold", None)
    series = [
        ("F1 against the threshold", "threshold", curve.rows if curve else []),
        ("Training loss", "epoch", [(epoch.epoch, epoch.loss) for epoch in run.history]),
        ("Dev F1", "epoch", [(epoch.epoch, epoch.dev_f1) for epoch in run.history if epoch.dev_f1 is not None]),
    ]
    charts = [
        _chart(title, x_name, [(float(x or 0), float(y or 0)) for x, y in rows])
        for title, x_name, rows in series
        if rows
    ]

    f1 = f1_by_post(posts, run.predictions)
    wrong = sorted(
        (index for index in range(len(posts)) if f1[index] < 1),
        key=lambda index: (f1[index], -len(posts[index].offsets ^ run.predictions[index])),
    )
    worst = {
        heading: [
            (index, f1[index], _segments(posts[index], run.predictions[index]))
            for index in [index for index in wrong if bool(posts[index].offsets) == has_spans][:WORST_POSTS]
        ]
        for heading, has_spans in (("Worst posts with gold spans", True), ("Worst posts with no gold span", False))
    }
    environment = Environment(
        loader=PackageLoader("sinai_spans.evaluation", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        gold=gold.name,
        run="/".join(Path(run.name).parts[-1 if run.taggings else -2 :]),
        is_model=bool(run.taggings),
        scores=scores,
        tables=sorted(tables.values(), key=lambda table: len(table.rows)),
        charts=charts,
        plot={"left": LEFT, "right": RIGHT, "bottom": BOTTOM},
        worst=worst,
    )
    return page.replace("\0", "\ufffd")


def _segments(post: Post, predicted: Offsets) -> list[tuple[str, bool, bool]]:
    """Stretches of the text, each with whether it is gold and whether it is predicted."""
    marks = groupby(enumerate(post.text), key=lambda item: (item[0] in post.offsets, item[0] in predicted))
    return [("".join(character for _, character in group), *mark) for mark, group in marks]


def _chart(title: str, x_name: str, values: Sequence[tuple[float, float]]) -> Chart:
    x_ticks = _ticks([x for x, _ in values], least_step=1 if x_name == "epoch" else 0.001)
    y_ticks = _ticks([y for _, y in values], least_step=0.001)

    def across(x: float) -> float:
        return round(LEFT + (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]) * (RIGHT - LEFT), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (BOTTOM - TOP), 1)

    return Chart(
        title,
        x_name,
        [(across(x), up(y), f"{x_name} {x:g}: {y:.4f}") for x, y in values],
        [(across(x), f"{x:g}") for x in x_ticks],
        [(up(y), f"{y:g}") for y in y_ticks],
    )


def _ticks(values: Sequence[float], least_step: float) -> list[float]:
    """Two or more round numbers that enclose the values."""
    rough = max((max(values) - min(values)) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(min(values) / step)
    return [tick * step for tick in range(first, max(first + 1, math.ceil(max(values) / step)) + 1)]
