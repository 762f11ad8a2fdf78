"""Line charts, laid out for the page to draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# The edges of the plot, inside a picture of 420 by 226.
LEFT = 52
RIGHT = 408
TOP = 12
BOTTOM = 186
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    """Lines and ticks, at their places in the picture."""

    title: str
    x_name: str
    lines: dict[str, list[tuple[float, float, str]]]  # each line's name, and its points with their captions
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, x_name: str, lines: Mapping[str, Points]) -> Chart | None:
    """Lay out the named `lines`. A line takes two points, and there is no chart without a line."""
    lines = {name: points for name, points in lines.items() if len(points) > 1}
    if not lines:
        return None
    all_points = [point for points in lines.values() for point in points]
    x_ticks = _ticks([x for x, _ in all_points], least_step=1 if x_name == "epoch" else 0.001)
    y_ticks = _ticks([y for _, y in all_points], least_step=0.001)

    def across(x: float) -> float:
        return round(LEFT + (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]) * (RIGHT - LEFT), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (BOTTOM - TOP), 1)

    drawn = {
        name: [(across(x), up(y), f"{x_name} {x:g}: {name} {y:.4f}") for x, y in points]
        for name, points in lines.items()
    }
    return Chart(title, x_name, drawn, [(across(x), f"{x:g}") for x in x_ticks], [(up(y), f"{y:g}") for y in y_ticks])


def _ticks(values: Sequence[float], least_step: float) -> list[float]:
    """Two or more round numbers that enclose the values."""
    rough = max((max(values) - min(values)) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(min(values) / step)
    return [tick * step for tick in range(first, max(first + 1, math.ceil(max(values) / step)) + 1)]
