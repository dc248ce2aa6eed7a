"""The cumulative gains chart: recall among the rows with the highest predicted probability."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbmagic.model_selection import breakdowns
from nbmagic.report.charts import LARGE_SIZE, Canvas, Chart, ChartAxis
from nbmagic.report.context import DisplayClass, ReportContext

TOP_QUINTILE = 0.2
LISTED_FRACTIONS = (0.01, 0.05, 0.1, TOP_QUINTILE, 0.3, 0.5)
MIN_ROWS_PER_FRACTION = 10


class GainsView(NamedTuple):
    ranked_class: DisplayClass
    rows: tuple[tuple[float, float, float, str], ...]  # (fraction of rows, recall, precision, lift)
    chart: Chart


def get_ranked_class(context: ReportContext) -> DisplayClass | None:
    """Return the class whose probability ranks the rows, or None."""
    class_ = context.positive_class or (context.classes[-1] if context.outcome.is_ordinal else None)
    return (
        class_
        if class_ and 0 < context.reported_scores.get_true_mask(class_.index).mean() < 1
        else None
    )


def compute_top_recall_precision(
    context: ReportContext, class_: DisplayClass, fraction: float
) -> tuple[float, float]:
    """Return the recall and precision of `class_` in the top `fraction` of the rows."""
    row = _compute_gains_table(context, class_).loc[fraction]
    return float(row["found"]), float(row["precision"])


def build_gains(context: ReportContext) -> GainsView | None:
    if not context.summary.beats_baseline or not (class_ := get_ranked_class(context)):
        return None
    table = _compute_gains_table(context, class_)
    canvas = draw_gains(table, class_)
    listed_rows = table.loc[
        [
            fraction
            for fraction in LISTED_FRACTIONS
            if fraction * context.reported_scores.n_rows >= MIN_ROWS_PER_FRACTION
            or fraction == TOP_QUINTILE
        ]
    ]
    rows = tuple(
        (row.Index, row.found, row.precision, f"×{row.lift:.1f}")
        for row in listed_rows.itertuples()
    )
    return GainsView(
        class_, rows, canvas.to_chart(f"Gains curve for {class_.phrase}, as in the table.")
    )


def draw_gains(table: pd.DataFrame, class_: DisplayClass) -> Canvas:
    """Return the curve of a `breakdowns.compute_gains` table."""
    x_axis = ChartAxis.from_probability("Rows selected, by descending probability")
    canvas = Canvas(x_axis, ChartAxis.from_probability(f"Recall of {class_.phrase}"), LARGE_SIZE)
    canvas.draw_reference_line([0, 1], [0, 1])
    canvas.draw_line(np.r_[0, table.index], np.r_[0, table["found"]], class_.color, 7)
    canvas.draw_points([TOP_QUINTILE], [table.at[TOP_QUINTILE, "found"]], class_.color, 24)
    return canvas


def _compute_gains_table(context: ReportContext, class_: DisplayClass) -> pd.DataFrame:
    outcome = replace(context.outcome, positive=class_.index)
    return breakdowns.compute_gains(
        context.reported_scores.scored_predictions, context.reported_scores.variant, outcome
    )
