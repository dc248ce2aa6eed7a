"""Claims about a regression's errors: headline, tiles, chart, advice and caveats."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbmagic.model_selection.interval_coverage import measure_coverage
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim, make_claim
from nbmagic.report.reported_scores import ReportedScores, ScoreInterval
from nbmagic.report.sections.residuals import DEFAULT_COVERAGE, PredictionBins

MIN_UNEVEN_ERROR_RATIO = 1.5  # Between the MAE of the highest and of the lowest predictions.
MIN_COVERAGE_SHORTFALL = 0.02  # Below this, a significant shortfall has no practical effect.
MIN_BIAS_FRACTION = 0.25  # Of the MAE.
MIN_HEAVY_TAIL_RATIO = 2.0  # RMSE over MAE, which is 1.25 for normal errors.
MIN_STRONG_R2 = 0.3


def build_error_tiles(scores: ReportedScores) -> Iterator[Claim]:
    """Yield the tiles that follow the model's and the baseline's MAE."""
    if (r2 := scores.get_score("r2")).value > 0:
        yield make_claim(
            "explained_variation", proportion=ScoreInterval(r2.value, max(r2.low, 0), r2.high)
        )
    if intervals := measure_intervals(scores):
        yield make_claim("interval_coverage", level=DEFAULT_COVERAGE, proportion=intervals[0])


def measure_intervals(scores: ReportedScores) -> tuple[ScoreInterval, float] | None:
    """Return the observed coverage and the mean width of the default prediction intervals."""
    if (table := measure_coverage(scores.evaluation_set, scores.prediction.bounds)) is None:
        return None
    coverage, low, high, width = table.loc[DEFAULT_COVERAGE].tolist()
    return ScoreInterval(coverage, low, high), width


def describe_prediction_bins(bins: PredictionBins) -> Claim:
    first_error, last_error = bins.absolute_error[[0, -1]].tolist()
    if max(first_error, last_error) <= MIN_UNEVEN_ERROR_RATIO * min(first_error, last_error):
        return Claim("prediction_bins")
    return make_claim("uneven_errors", low_end_error=first_error, high_end_error=last_error)


def build_interval_advice(context: ReportContext) -> Iterator[Claim]:
    if context.reported_scores.compare_to_baseline() <= 0:
        return
    intervals = measure_intervals(context.reported_scores)
    if intervals and not _is_undercovered(intervals[0]):
        yield make_claim("use_intervals", level=DEFAULT_COVERAGE, width=intervals[1])


def check_errors(context: ReportContext) -> Iterator[tuple[float, Claim]]:
    """Yield (severity, caveat) for undercoverage, bias, heavy tails and a weak fit."""
    scores = context.reported_scores
    evaluation_set, mae = scores.evaluation_set, scores.get_score("mae").value
    if (intervals := measure_intervals(scores)) and _is_undercovered(intervals[0]):
        yield 0.7, make_claim("undercoverage", level=DEFAULT_COVERAGE, coverage=intervals[0].value)
    predicted_mean = evaluation_set.estimate_mean(scores.prediction.y_pred)
    actual_mean = evaluation_set.estimate_mean(evaluation_set.y_true)
    scale = evaluation_set.get_metric_scale("mae")
    bias = evaluation_set.compare_scores(replace(predicted_mean, scale=scale), actual_mean)
    if bias.sign and abs(bias.value) > MIN_BIAS_FRACTION * mae:
        code = "overprediction" if bias.sign > 0 else "underprediction"
        yield 0.6, make_claim(code, error=abs(bias.value))
    # The median minimizes the MAE, so on a skewed target it can beat a model of the mean.
    order = np.argsort(evaluation_set.y_true)
    cumulative_weights = evaluation_set.normalized_weights[order].cumsum()
    median = evaluation_set.y_true[order[cumulative_weights.searchsorted(0.5)]]
    median_mae = evaluation_set.estimate_mean(abs(evaluation_set.y_true - median)).value
    if median_mae < mae:
        yield 0.8, make_claim("median_has_lower_error", error=median_mae)
    if scores.get_score("rmse").value > MIN_HEAVY_TAIL_RATIO * mae:
        yield 0.3, Claim("heavy_tailed_errors")
    if 0 < (r2 := scores.get_score("r2").value) < MIN_STRONG_R2:
        yield 0.5, make_claim("weak_fit", rate=1 - r2)


def _is_undercovered(coverage: ScoreInterval) -> bool:
    is_significant = coverage.high < DEFAULT_COVERAGE
    return is_significant and coverage.value < DEFAULT_COVERAGE - MIN_COVERAGE_SHORTFALL
