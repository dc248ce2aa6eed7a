"""Small charts. A `Canvas` holds the data, which `to_chart` renders as SVG with HTML labels."""

import base64
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.report.context import GRAY
from nbmagic.report.templating import render_template

# About three SVG units per pixel, so integer coordinates suffice and keep files small.
WIDE_SIZE, SQUARE_SIZE, LARGE_SIZE = (900, 450), (600, 510), (990, 700)
MARGIN = 9
TICK_STEPS = (1, 2, 5, 10)
TICK_TOLERANCE = 1e-9  # For rounding error, as a fraction of a step.
MAX_UNITS_PER_PIXEL = 5.2  # At the narrowest chart width, on a phone.
CHAR_WIDTH, MAX_LABEL_OVERFLOW = 7, 16  # In pixels.


@dataclass(frozen=True)
class ChartAxis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...] = ()
    title: str = ""

    @classmethod
    def from_range(
        cls,
        low: float,
        high: float,
        title: str = "",
        format_tick: Callable[[float], str] = formatting.format_tick,
        max_intervals: int = 5,
    ) -> "ChartAxis":
        """Return an axis with ticks at round values."""
        values = compute_tick_values(low, high, max_intervals)
        return cls(low, high, tuple((value, format_tick(value)) for value in values), title)

    @classmethod
    def from_probability(cls, title: str, high: float = 1.0, max_intervals: int = 5) -> "ChartAxis":
        return cls.from_range(
            0, high, title, lambda probability: f"{probability * 100:g}%", max_intervals
        )

    def normalize(self, values: ArrayLike) -> Array:
        """Map `values` from [low, high] to [0, 1]. Operands are halved to avoid overflow."""
        return (np.asarray(values, float) / 2 - self.low / 2) / (self.high / 2 - self.low / 2)


@dataclass(frozen=True)
class Chart:
    data_uri: str
    alt: str
    size: tuple[int, int]
    # (position, label) pairs. A position is a fraction of the image, from the left or top.
    x_ticks: tuple[tuple[float, str], ...]
    y_ticks: tuple[tuple[float, str], ...]
    x_title: str
    y_title: str

    @property
    def y_label_width(self) -> int:
        """The width of the y-axis labels, in pixels."""
        return 8 + CHAR_WIDTH * max((len(text) for _, text in self.y_ticks), default=0)


class SvgPath(NamedTuple):
    path: str
    color: str
    width: float  # 0 fills the shape instead of stroking it.
    opacity: float
    is_dashed: bool


class Mark(NamedTuple):
    """A shape in data coordinates. In "segments", each consecutive pair of points is one line."""

    kind: Literal["line", "dashed_line", "segments", "points", "area"]
    x: ArrayLike
    y: ArrayLike
    color: str
    width: float  # In SVG units.
    opacity: float = 1
    label: str = ""  # For a legend.


class Canvas:
    """Two axes and a list of marks, independent of the renderer."""

    def __init__(
        self, x_axis: ChartAxis, y_axis: ChartAxis, size: tuple[int, int] = WIDE_SIZE
    ) -> None:
        self.x_axis, self.y_axis, self._size = x_axis, y_axis, size
        self.marks: list[Mark] = []

    def draw_line(
        self, x: ArrayLike, y: ArrayLike, color: str, width: float = 5, label: str = ""
    ) -> None:
        self.marks.append(Mark("line", x, y, color, width, label=label))

    def draw_reference_line(self, x: ArrayLike, y: ArrayLike) -> None:
        """Draw a dashed gray line."""
        self.marks.append(Mark("dashed_line", x, y, GRAY, width=3))

    def draw_segments(
        self, x: ArrayLike, y: ArrayLike, color: str, width: float, opacity: float = 1
    ) -> None:
        """Draw a separate segment for each consecutive pair of points."""
        self.marks.append(Mark("segments", x, y, color, width, opacity))

    def draw_points(
        self, x: ArrayLike, y: ArrayLike, color: str, width: float = 13, opacity: float = 0.85
    ) -> None:
        self.marks.append(Mark("points", x, y, color, width, opacity))

    def draw_bars(self, edges: Array, bottom: float, tops: Array, color: str) -> None:
        outline_y = np.concatenate([[bottom], tops.repeat(2), [bottom]])
        self.marks.append(Mark("area", edges.repeat(2), outline_y, color, width=0, opacity=0.38))

    def to_chart(self, alt: str) -> Chart:
        width, height = self._size
        grid_y = [value for value, _ in self.y_axis.ticks for _ in range(2)]
        grid_x = [self.x_axis.low, self.x_axis.high] * len(self.y_axis.ticks)
        gridlines = Mark("segments", grid_x, grid_y, GRAY, width=2, opacity=0.3)
        paths = list(self._iter_svg_paths([gridlines, *self.marks]))
        svg = render_template("report/chart.svg", width=width, height=height, paths=paths)
        x_ticks = _position_ticks(self.x_axis, width)
        x_ticks = [
            (position, text)
            for position, text in x_ticks
            if CHAR_WIDTH * len(text) / 2
            < min(position, 1 - position) * width / MAX_UNITS_PER_PIXEL + MAX_LABEL_OVERFLOW
        ]
        for _ in x_ticks:  # Drop every second tick until the labels do not overlap.
            min_spacing = (
                min((right[0] - left[0] for left, right in pairwise(x_ticks)), default=np.inf)
                * width
            )
            if (
                min_spacing / MAX_UNITS_PER_PIXEL
                < CHAR_WIDTH * max(len(text) for _, text in x_ticks) + 3
            ):
                x_ticks = x_ticks[::2]
        return Chart(
            data_uri="data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode(),
            alt=alt,
            size=self._size,
            x_ticks=tuple(x_ticks),
            y_ticks=tuple((1 - y, text) for y, text in _position_ticks(self.y_axis, height)),
            x_title=self.x_axis.title,
            y_title=self.y_axis.title,
        )

    def _iter_svg_paths(self, marks: list[Mark]) -> Iterator[SvgPath]:
        """Yield the path through the points of each mark that has any. NaN breaks a line."""
        width, height = self._size
        x = _scale_to_length(self.x_axis, np.concatenate([mark.x for mark in marks]), width)
        y = _scale_to_length(self.y_axis, np.concatenate([mark.y for mark in marks]), height)
        points, is_missing = np.array([x, height - y]).round(), np.isnan(x + y)
        points[:, is_missing] = 0
        coordinates = points.astype(int).T.ravel().tolist()
        missing_indices, end = is_missing.nonzero()[0].tolist(), 0
        for mark in marks:
            path, start, end = "", end, end + np.size(mark.x)
            for stop in [*(index for index in missing_indices if start <= index < end), end]:
                if stop > start:
                    path_format = _build_path_format(mark.kind, stop - start)
                    path += path_format % tuple(coordinates[2 * start : 2 * stop])
                start = stop + 1
            if path:
                is_dashed = mark.kind == "dashed_line"
                yield SvgPath(path, mark.color, mark.width, mark.opacity, is_dashed)


def _scale_to_length(axis: ChartAxis, values: ArrayLike, length: int) -> Array:
    return MARGIN + np.minimum(np.maximum(axis.normalize(values), 0), 1) * (length - 2 * MARGIN)


def _position_ticks(axis: ChartAxis, length: int) -> list[tuple[float, str]]:
    """Return each tick's position as a fraction of `length`, and its label."""
    positions = _scale_to_length(axis, [value for value, _ in axis.ticks], length) / length
    return list(zip(positions.tolist(), (text for _, text in axis.ticks), strict=True))


def _build_path_format(kind: str, point_count: int) -> str:
    """Return the path commands for consecutive points, with a placeholder per coordinate."""
    if kind == "points":
        return "M%d %dh1" * point_count  # With round caps it looks like a circle, in fewer bytes.
    if kind == "segments":
        return "M%d %dL%d %d" * (point_count // 2) + "M%d %d" * (point_count % 2)
    return "M%d %d" + "L%d %d" * (point_count - 1)


def round_up_probability(max_probability: float) -> float:
    """Return a round upper limit for a probability axis."""
    max_probability = max(max_probability, 0.01)
    step = _compute_tick_step(max_probability / 5)
    return min(round(math.ceil(max_probability / step - TICK_TOLERANCE) * step, 12), 1)


def compute_tick_values(low: float, high: float, max_intervals: int) -> tuple[float, ...]:
    """Return round values in [low, high]: at least two if `low < high`."""
    half_range = float(high) / 2 - float(low) / 2  # The full range can overflow.
    if not half_range > 1e-300:
        return (low,)
    step = _compute_tick_step(half_range / max(max_intervals, 2) * 2)
    first, last = math.ceil(low / step - TICK_TOLERANCE), math.floor(high / step + TICK_TOLERANCE)
    if first >= last:
        return compute_tick_values(low, high, max(max_intervals, 2) + 1)
    return tuple(dict.fromkeys(float(f"{index * step:.14g}") for index in range(first, last + 1)))


def _compute_tick_step(min_step: float) -> float:
    """Return the smallest of `TICK_STEPS` times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    step = power * next(x for x in TICK_STEPS if x >= min_step / power - TICK_TOLERANCE)
    return min(step, 1e308)
