"""Calibration of the recommended model's probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbmagic.arrays import Array
from nbmagic.formatting import format_approximate_percent, format_percent
from nbmagic.metrics.intervals import Z_SCORE_95, compute_wilson_interval
from nbmagic.model_selection.leaderboard import ScoredPredictions
from nbmagic.report.charts import LARGE_SIZE, Canvas, Chart, ChartAxis, round_up_probability
from nbmagic.report.context import PALETTE, ReportContext

MAX_BINS = 10
MIN_ROWS_PER_BIN = 15
MIN_ROWS = 50
SMALL_ERROR, MODERATE_ERROR = 0.03, 0.07  # Thresholds on the expected calibration error.
RARE_CLASS_TOLERANCE = 0.3  # Relative to the frequency of a rare class.


class CalibrationView(NamedTuple):
    verdict: str
    sentence: str
    chart: Chart


class CalibrationPoint(NamedTuple):
    expected: float
    observed: float


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """Mean predicted probability, observed rate and row count per bin, each of shape (n_bins,)."""

    expected: Array
    observed: Array
    row_counts: Array
    error: float  # The expected calibration error.
    has_small_error: bool
    is_calibrated: bool  # The error is small, or within the sampling error.
    is_overconfident: bool
    example: CalibrationPoint

    @property
    def has_moderate_error(self) -> bool:
        return self.error <= MODERATE_ERROR


def compute_calibration_curve(context: ReportContext) -> CalibrationCurve | None:
    """Return the calibration curve, or None with fewer than `MIN_ROWS` rows."""
    if context.reported_scores.n_rows < MIN_ROWS:
        return None
    expected, observed, bin_weights, row_counts = bin_probabilities(
        *get_calibration_inputs(
            context, context.reported_scores.scored_predictions, context.best_variant
        )
    )
    bin_errors = abs(observed - expected)
    error = float(bin_weights @ bin_errors)
    # The expected error of a perfectly calibrated model.
    sampling_error = float(
        bin_weights @ np.sqrt(2 / np.pi * expected * (1 - expected) / row_counts)
    )
    scale = (
        min(1, RARE_CLASS_TOLERANCE * context.focus_class.frequency / SMALL_ERROR)
        if context.outcome.is_binary
        else 1
    )
    is_top_label = not context.outcome.is_binary and not context.outcome.is_multilabel
    signs = 1 if is_top_label else np.sign(expected - bin_weights @ observed)
    is_calibrated = error <= max(SMALL_ERROR * scale, 1.5 * sampling_error)
    # The example supports the verdict: the bin with the most variance, or else the worst bin.
    index = np.argmax(
        row_counts * expected * (1 - expected)
        if is_calibrated
        else np.sqrt(row_counts) * bin_errors**2
    )
    example = CalibrationPoint(float(expected[index]), float(observed[index]))
    is_overconfident = bool(bin_weights @ ((expected - observed) * signs) > 0)
    has_small_error = error <= SMALL_ERROR * scale
    return CalibrationCurve(
        expected,
        observed,
        row_counts,
        error,
        has_small_error,
        is_calibrated,
        is_overconfident,
        example,
    )


def build_calibration(context: ReportContext) -> CalibrationView | None:
    """Return the view, or None for the baseline or with fewer than `MIN_ROWS` rows."""
    if not context.summary.beats_baseline or not (curve := compute_calibration_curve(context)):
        return None
    direction = "overconfident" if curve.is_overconfident else "underconfident"
    if curve.is_calibrated:
        verdict = "Well calibrated." if curve.has_small_error else "Within sampling error."
    elif context.prior_correction_text:
        verdict = f"Not calibrated to this table, but {context.prior_correction_text}."
    else:
        verdict = f"{'Slightly' if curve.has_moderate_error else 'Not calibrated:'} {direction}."
    subject = context.focus_class.phrase if context.outcome.is_binary else "the likeliest class"
    subject = "a label" if context.outcome.is_multilabel else subject
    sentence = (
        f"Where the predicted probability of {subject} "
        f"is {format_approximate_percent(curve.example.expected)}, its observed rate is "
        f"{format_percent(curve.example.observed)}. The expected calibration error is "
        f"{curve.error * 100:.1f} percentage points."
    )
    points = (
        f"predicted {format_percent(expected)}, observed {format_percent(observed)}"
        for expected, observed in zip(curve.expected, curve.observed, strict=True)
    )
    canvas = draw_calibration(context, curve.expected, curve.observed, curve.row_counts)
    return CalibrationView(
        verdict, sentence, canvas.to_chart(f"Calibration curve: {'; '.join(points)}.")
    )


def bin_probabilities(
    proba: Array, y_true: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    """Return each bin's mean probability, observed rate, normalized weight and row count."""
    bins = (proba * (MAX_BINS / proba.max())).astype(np.intp).clip(0, MAX_BINS - 1)
    sums = np.array(
        [
            np.bincount(bins, values, MAX_BINS)
            for values in (weights * proba, weights * y_true, weights, None)
        ]
    )
    # Merge a sparse bin into the next one, or into the previous one if it is last.
    starts, pending_rows = [0], 0
    for index, row_counts in enumerate(sums[3]):
        pending_rows += row_counts
        if pending_rows >= MIN_ROWS_PER_BIN and sums[3, index + 1 :].sum() >= MIN_ROWS_PER_BIN:
            starts.append(index + 1)
            pending_rows = 0
    expected, observed, weight, row_counts = np.add.reduceat(sums, starts, axis=1)
    return (
        (expected / weight).clip(0, 1),
        (observed / weight).clip(0, 1),
        weight / weight.sum(),
        row_counts,
    )


def get_calibration_inputs(
    context: ReportContext, scored: ScoredPredictions, variant: str
) -> tuple[Array, Array, Array]:
    """Return flat probabilities, binary outcomes and weights. Multiclass uses the top label."""
    evaluation_set, proba = scored.evaluation_set, scored.predictions[variant].proba
    if context.outcome.is_multilabel:
        return (
            proba.ravel(),
            evaluation_set.y_true.ravel(),
            evaluation_set.weights.repeat(proba.shape[1]),
        )
    if context.outcome.is_binary:
        return (
            proba[:, context.focus_class.index],
            evaluation_set.y_true == context.focus_class.index,
            evaluation_set.weights,
        )
    return proba.max(axis=1), proba.argmax(axis=1) == evaluation_set.y_true, evaluation_set.weights


def draw_calibration(
    context: ReportContext, expected: Array, observed: Array, row_counts: Array
) -> Canvas:
    bounds = compute_wilson_interval(observed, row_counts, Z_SCORE_95).T
    axis_max = round_up_probability(max(expected.max(), bounds.max()))
    x_axis = ChartAxis.from_probability("Predicted probability", axis_max)
    y_axis = ChartAxis.from_probability("Observed rate", axis_max)
    canvas = Canvas(x_axis, y_axis, LARGE_SIZE)
    color = context.focus_class.color if context.outcome.is_binary else PALETTE[0]
    canvas.draw_reference_line([0, axis_max], [0, axis_max])
    canvas.draw_segments(expected.repeat(2), bounds.ravel(), color, 4, 0.5)
    canvas.draw_line(expected, observed, color, 4)
    canvas.draw_points(expected, observed, color, 20)
    return canvas
