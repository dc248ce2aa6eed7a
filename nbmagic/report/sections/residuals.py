"""A regression's errors: actual against predicted, residuals, and prediction interval coverage.

Charts show means over bins of rows, never a row.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nbmagic import formatting
from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.model_selection.interval_coverage import COVERAGE_LEVELS, measure_coverage
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.report.charts import SQUARE_SIZE, Canvas, Chart, ChartAxis, compute_tick_values
from nbmagic.report.context import PALETTE, ReportContext
from nbmagic.report.sections.leaderboard import METRIC_NAMES, format_metric_value

MAX_PREDICTION_BINS = 10
GROUPS_PER_BIN = 15  # The mean of fewer is mostly sampling error.
MAX_HISTOGRAM_BINS = 40
HISTOGRAM_QUANTILES = (0.01, 0.99)
DEFAULT_COVERAGE = 0.9  # As in `predict_interval`.
AXIS_PADDING = 0.04  # Fraction of the range, at each end.
COLOR = PALETTE[0]


class PredictionBins(NamedTuple):
    """Weighted means within quantile bins of the prediction, each of shape (n_bins,)."""

    predicted: Array
    actual: Array
    absolute_error: Array
    coverage: Array  # Of the `DEFAULT_COVERAGE` intervals; NaN without intervals.


class ResidualsView(NamedTuple):
    name: str
    scores: tuple[tuple[str, str, str], ...]  # (metric, value, 95% confidence interval)
    charts: tuple[Chart, ...]


class CoverageRow(NamedTuple):
    level: float
    coverage: float
    low: float
    high: float
    mean_width: str


class CoverageView(NamedTuple):
    rows: tuple[CoverageRow, ...]
    chart: Chart | None


def bin_predictions(
    context: ReportContext, scored: ScoredPredictions, prediction: Prediction
) -> PredictionBins | None:
    """Return bins of at least five groups each; None without any, or for a hidden target."""
    y_true, y_pred = scored.evaluation_set.y_true, prediction.y_pred
    group_ids, weights = _get_group_ids(context, scored), scored.evaluation_set.weights
    n_groups = min(len(pd.unique(group_ids)), context.summary.disclosure.n_groups or len(y_true))
    n_bins = int(np.clip(n_groups // GROUPS_PER_BIN, 1, MAX_PREDICTION_BINS))
    edges = np.unique(np.quantile(y_pred, np.arange(1, n_bins) / n_bins))
    bin_indices = edges.searchsorted(y_pred)
    is_large = _count_groups(bin_indices, group_ids) >= MIN_ROWS_TO_DISCLOSE
    if context.target_profile.is_hidden or not is_large.any():
        return None
    # A small bin merges into its predecessor; leading small bins merge into the first large one.
    bin_indices = (is_large.cumsum() - 1).clip(0)[bin_indices]
    is_covered = np.full(len(y_true), np.nan)
    if prediction.bounds is not None:
        lower, upper = prediction.bounds[:, COVERAGE_LEVELS.index(DEFAULT_COVERAGE)].T
        is_covered = (lower <= y_true) & (y_true <= upper)
    bin_weights = np.bincount(bin_indices, weights)
    columns = (y_pred, y_true, abs(y_true - y_pred), is_covered)
    return PredictionBins(*(np.bincount(bin_indices, weights * x) / bin_weights for x in columns))


def build_residuals(
    context: ReportContext,
    name: str,
    scored: ScoredPredictions,
    prediction: Prediction | None = None,
    *,
    include_histogram: bool = False,
) -> ResidualsView:
    """Return the scores and charts of model `name`, or of `prediction` if it is given."""
    prediction = prediction or scored.predictions[name]
    scores, charts = scored.compute_scores(prediction), []
    # The baseline varies only between folds, so its bins would show only sampling error.
    if name != "baseline" and (bins := bin_predictions(context, scored, prediction)):
        canvas = draw_actual_by_predicted(context, bins, "Predicted", "Actual", SQUARE_SIZE)
        charts = [
            canvas.to_chart("Mean actual value by prediction."),
            _plot_residuals(context, bins),
        ]
    if include_histogram:
        charts += filter(None, [_plot_residual_histogram(context, scored, prediction)])
    rows = []
    for metric in scored.metrics:
        value, low, high = (
            format_metric_value(metric, scores[metric + x], context.target_profile)
            for x in ("", "_low", "_high")
        )
        rows.append((METRIC_NAMES[metric], value, f"{low} to {high}"))
    return ResidualsView(formatting.format_name(name), tuple(rows), tuple(charts))


def build_coverage(context: ReportContext) -> CoverageView | None:
    """Return the coverage on the reported rows, or None if the model has no intervals."""
    scored = context.reported_scores.scored_predictions
    prediction = scored.predictions[context.best_variant]
    if (table := measure_coverage(scored.evaluation_set, prediction.bounds)) is None:
        return None
    rows = tuple(
        CoverageRow(level, coverage, low, high, context.target_profile.format_difference(width))
        for level, coverage, low, high, width in table.itertuples()
    )
    bins = bin_predictions(context, scored, prediction)
    if not bins or len(bins.predicted) < 2 or not context.summary.beats_baseline:
        return CoverageView(rows, None)
    x_axis = build_target_axis(context, bins.predicted, "Predicted")
    title = f"Coverage of the {DEFAULT_COVERAGE:.0%} intervals"
    canvas = Canvas(x_axis, ChartAxis.from_probability(title))
    canvas.draw_reference_line([x_axis.low, x_axis.high], [DEFAULT_COVERAGE] * 2)
    canvas.draw_points(bins.predicted, bins.coverage, COLOR, width=18)
    return CoverageView(rows, canvas.to_chart(f"{title}, by prediction."))


def draw_actual_by_predicted(
    context: ReportContext, bins: PredictionBins, x_title: str, y_title: str, size: tuple[int, int]
) -> Canvas:
    """Draw each bin's mean actual value, plus and minus its MAE, over the identity line."""
    ends = bins.actual[:, None] + np.outer(bins.absolute_error, [-1, 1])
    if context.cv_predictions.evaluation_set.y_true.min() >= 0:
        ends = ends.clip(0)
    values = np.append(ends, bins.predicted)
    x_axis, y_axis = (build_target_axis(context, values, title) for title in (x_title, y_title))
    canvas = Canvas(x_axis, y_axis, size)
    canvas.draw_reference_line([x_axis.low, x_axis.high], [x_axis.low, x_axis.high])
    canvas.draw_segments(bins.predicted.repeat(2), ends.ravel(), COLOR, width=5, opacity=0.5)
    canvas.draw_points(bins.predicted, bins.actual, COLOR, width=18)
    return canvas


def build_target_axis(
    context: ReportContext, values: Array, title: str, *, is_difference: bool = False
) -> ChartAxis:
    """Return an axis that spans `values`, with the target's unit after `title`."""
    profile = context.target_profile
    display_format = profile.difference_format if is_difference else profile.display_format
    padding = AXIS_PADDING * (np.nanmax(values) - np.nanmin(values)) or profile.rounding_step
    low, high = float(np.nanmin(values) - padding), float(np.nanmax(values) + padding)
    scale, unit = display_format.scale, (display_format.prefix + display_format.suffix).strip()
    ticks = tuple(
        (
            tick / scale,
            "-" * (tick < 0) + display_format.format_number(abs(tick))
            if display_format.is_sexagesimal
            else formatting.format_tick(tick),
        )
        for tick in compute_tick_values(low * scale, high * scale, max_intervals=5)
    )
    return ChartAxis(low, high, ticks, f"{title} ({unit})" if unit else title)


def compute_residual_histogram(
    context: ReportContext, scored: ScoredPredictions, prediction: Prediction
) -> tuple[Array, Array]:
    """Return round edges and each bin's proportion of the rows, which is 0 under five groups."""
    residuals = scored.evaluation_set.y_true - prediction.y_pred
    max_bins = int(np.clip(np.sqrt(len(residuals)), 5, MAX_HISTOGRAM_BINS))
    low, high = np.quantile(residuals, HISTOGRAM_QUANTILES)
    edges = np.array(compute_tick_values(low, high, max_bins))
    bin_indices = edges.searchsorted(residuals, "right")  # 0 and len(edges) are the tails.
    group_counts = _count_groups(bin_indices, _get_group_ids(context, scored))
    weights = scored.evaluation_set.normalized_weights
    weights = weights * (group_counts >= MIN_ROWS_TO_DISCLOSE)[bin_indices]
    return edges, np.bincount(bin_indices, weights, len(edges) + 1)[1:-1]


def _plot_residuals(context: ReportContext, bins: PredictionBins) -> Chart:
    residuals = bins.actual - bins.predicted
    ends = (residuals[:, None] + np.outer(bins.absolute_error, [-1, 1])).ravel()
    x_axis = build_target_axis(context, bins.predicted, "Predicted")
    y_axis = build_target_axis(context, np.append(ends, 0), "Residual", is_difference=True)
    canvas = Canvas(x_axis, y_axis, SQUARE_SIZE)
    canvas.draw_reference_line([x_axis.low, x_axis.high], [0, 0])
    canvas.draw_segments(bins.predicted.repeat(2), ends, COLOR, width=5, opacity=0.5)
    canvas.draw_points(bins.predicted, residuals, COLOR, width=18)
    return canvas.to_chart("Mean residual by prediction.")


def _plot_residual_histogram(
    context: ReportContext, scored: ScoredPredictions, prediction: Prediction
) -> Chart | None:
    edges, frequencies = compute_residual_histogram(context, scored, prediction)
    if np.count_nonzero(frequencies) < 2:
        return None
    x_axis = build_target_axis(context, edges, "Residual", is_difference=True)
    canvas = Canvas(x_axis, ChartAxis.from_probability("Rows", frequencies.max()), SQUARE_SIZE)
    canvas.draw_bars(edges, 0, frequencies, COLOR)
    return canvas.to_chart("Histogram of the residuals.")


def _get_group_ids(context: ReportContext, scored: ScoredPredictions) -> Array:
    is_test_set = scored is context.summary.test_predictions
    return scored.evaluation_set.cluster_ids if is_test_set else context.summary.group_ids


def _count_groups(bin_indices: Array, group_ids: Array) -> Array:
    """Return the number of distinct groups in each bin, up to the last nonempty one."""
    n_bins = bin_indices.max() + 1
    pairs = pd.unique(group_ids.astype(np.int64) * n_bins + bin_indices)
    return np.bincount(pairs % n_bins, minlength=n_bins)
