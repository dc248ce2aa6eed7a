"""The matplotlib renderer of a `Canvas`. It sets no rcParams, and parses no text as TeX."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from nbmagic import formatting
from nbmagic.exceptions import NbmagicError
from nbmagic.report.charts import Canvas, ChartAxis, Mark

POINTS_PER_SVG_UNIT = 0.3
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LIMIT_MARGIN = 0.02  # Fraction of an axis, so that a line along its limit is not clipped.


def plot_canvas(canvas: Canvas, ax: Any) -> Axes:
    """Draw `canvas` on `ax`, or on a new pyplot figure if `ax` is None."""
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise NbmagicError(f"ax must be one matplotlib Axes or None; got {type(ax).__name__}.")
    # The data comes first in `ax.lines`, and reference lines last.
    marks = sorted(canvas.marks, key=lambda mark: mark.kind != "line")
    artists = [(_draw_mark(ax, mark), mark.label) for mark in marks]
    for axis, chart_axis in ((ax.xaxis, canvas.x_axis), (ax.yaxis, canvas.y_axis)):
        axis.set_label_text(formatting.replace_unprintable(chart_axis.title), **PLAIN_TEXT)
        if chart_axis.ticks:
            positions, texts = zip(*chart_axis.ticks, strict=True)
            axis.set_ticks(positions, [*map(formatting.replace_unprintable, texts)], **PLAIN_TEXT)
    ax.set_xlim(_compute_limits(canvas.x_axis))
    ax.set_ylim(_compute_limits(canvas.y_axis))
    if legend_entries := [(artist, label) for artist, label in artists if label]:
        # Set the labels afterwards, as `legend` omits one that starts with an underscore.
        legend = ax.legend([artist for artist, _ in legend_entries], [" "] * len(legend_entries))
        for text, (_, label) in zip(legend.get_texts(), legend_entries, strict=True):
            text.set(text=formatting.replace_unprintable(label), **PLAIN_TEXT)
    return ax


def _compute_limits(axis: ChartAxis) -> tuple[float, float]:
    margin = LIMIT_MARGIN * axis.high - LIMIT_MARGIN * axis.low
    return axis.low - margin, axis.high + margin


def _draw_mark(ax: Axes, mark: Mark) -> Any:
    x, y = np.asarray(mark.x, float), np.asarray(mark.y, float)
    width = mark.width * POINTS_PER_SVG_UNIT
    style: dict[str, Any] = {"color": mark.color, "alpha": mark.opacity}
    if mark.kind == "area":
        return ax.fill(x, y, linewidth=0, **style)[0]
    if mark.kind == "points":
        return ax.scatter(x, y, width**2, **style)
    if mark.kind == "segments":  # A NaN point separates the segments.
        x, y = (np.insert(values, range(2, len(values), 2), np.nan) for values in (x, y))
    linestyle = "--" if mark.kind == "dashed_line" else "-"
    return ax.plot(x, y, linewidth=width, linestyle=linestyle, solid_capstyle="butt", **style)[0]
