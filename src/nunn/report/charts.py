"""Computes the coordinates of a chart's series and ticks. `figures.plot_chart` draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_POINTS = 400  # About one per horizontal pixel.
MAX_CATEGORY_TICKS = 8
LOG_SCALE_RATIO = 6  # An axis is logarithmic if its maximum exceeds this times its minimum.

Point = tuple[float, float]


class Series(NamedTuple):
    name: str
    css_class: str  # Selects the colour and the dash pattern.
    points: Sequence[Point]
    style: str = "line"  # "points", "hidden", or "marker": one point that shows `marker_label`.
    marker_label: str = ""


def format_tick(value: float) -> str:
    return f"{value / 1e6:g}M" if 1e6 <= abs(value) < 1e10 else f"{value:g}"


class Quantity(NamedTuple):
    name: str
    format_tick: Callable[[float], str] = format_tick
    is_integer: bool = False
    allows_log: bool = True
    categories: Sequence[str] = ()  # If set, the values are indices into these.


EPOCH = Quantity("epoch", "{:,.0f}".format, is_integer=True, allows_log=False)
ERROR_RATE = Quantity("error rate", lambda fraction: f"{100 * fraction:g}%")
SECONDS = Quantity("seconds of training")


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]  # A coordinate and its label.
    to_coordinate: Callable[[float], float]
    low: float = 0  # The values at its ends.
    high: float = 0


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]  # In SVG coordinates.
    width, height = 520, 330
    left, right, top, bottom = 66, 502, 12, 286


def create_chart(
    all_series: Sequence[Series], x_quantity: Quantity, y_quantity: Quantity
) -> Chart | None:
    """Fit axes to the series. Return None if they have no finite point."""
    visible = [s._replace(points=points) for s in all_series if (points := _select_points(s))]
    if not visible:
        return None
    xs, ys = zip(*(point for series in visible for point in series.points), strict=True)
    x_axis = _create_axis(xs, x_quantity, Chart.left, Chart.right)
    y_axis = _create_axis(ys, y_quantity, Chart.bottom, Chart.top)
    for index, series in enumerate(visible):
        points = [(x_axis.to_coordinate(x), y_axis.to_coordinate(y)) for x, y in series.points]
        visible[index] = series._replace(points=points)
    return Chart(x_axis, y_axis, visible)


def _select_points(series: Series) -> list[Point]:
    """Downsample a line to its ends and each bucket's extremes, so that no spike is lost."""
    finite = [point for point in series.points if math.isfinite(sum(point))]
    if len(finite) <= MAX_POINTS or series.style != "line":
        return finite
    ys, indices = np.array(finite)[:, 1], {0, len(finite) - 1}
    for bucket in np.array_split(np.arange(len(finite)), MAX_POINTS // 2):
        indices |= {int(bucket[ys[bucket].argmin()]), int(bucket[ys[bucket].argmax()])}
    return [finite[index] for index in sorted(indices)]


def _create_axis(values: Sequence[float], quantity: Quantity, start: float, end: float) -> Axis:
    if names := quantity.categories:
        width = (end - start) / len(names)
        indices = range(0, len(names), math.ceil(len(names) / MAX_CATEGORY_TICKS))
        labels = [(round(start + width * (index + 0.5), 1), names[index]) for index in indices]
        return Axis(quantity.name, labels, lambda index: round(start + width * (index + 0.5), 1))
    low, high, is_integer = min(values), max(values), quantity.is_integer
    is_log = quantity.allows_log and low > 0 and high > LOG_SCALE_RATIO * low
    transform: Callable[[float], float] = math.log if is_log else float
    ticks = _choose_log_ticks(low, high) if is_log else _choose_linear_ticks(low, high, is_integer)
    first, last = transform(ticks[0]), transform(ticks[-1])

    def to_coordinate(value: float) -> float:
        return round(start + (end - start) * (transform(value) - first) / (last - first), 1)

    labels = [(to_coordinate(tick), quantity.format_tick(tick)) for tick in ticks]
    title = quantity.name + (" (log scale)" if is_log else "")
    return Axis(title, labels, to_coordinate, ticks[0], ticks[-1])


def _choose_linear_ticks(low: float, high: float, is_integer: bool) -> list[float]:
    """Return round numbers at equal steps, from `low` or below to `high` or above."""
    if high - low <= 1e-5 * max(high, -low):
        low, high = min(0, 1.25 * low), max(0, 1.25 * high) or (1 if low >= 0 else 0)
    min_step = max((high - low) / 6, is_integer)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [step * count for count in range(first, last + 1)]


def _choose_log_ticks(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    if last - first > 3:
        stride = math.ceil((last - first) / 6)
        return [10.0**power for power in range(first, last + stride, stride)]
    ticks = [factor * 10.0**power for power in range(first - 1, last + 1) for factor in (1, 2, 5)]
    floor, ceiling = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
    return [tick for tick in ticks if floor <= tick <= ceiling]
