import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.charts import compute_tick_values, round_up_probability
from nbmagic.report.page import ReportView


@pytest.mark.parametrize(
    ("low", "high", "max_intervals", "expected"),
    [
        (0, 1, 5, (0, 0.2, 0.4, 0.6, 0.8, 1)),
        (0, 0.3, 3, (0, 0.1, 0.2, 0.3)),
        (-13, 27, 5, (-10, 0, 10, 20)),
        (510, 990, 1, (600, 800)),
        (-1.7e308, 1.7e308, 2, (-1e308, 0, 1e308)),
        (4, 4, 5, (4,)),
    ],
)
def test_tick_values_are_round(low, high, max_intervals, expected):
    assert compute_tick_values(low, high, max_intervals) == expected


def test_probability_limit_rounds_up():
    assert [*map(round_up_probability, (0, 0.031, 0.3, 0.41, 0.97))] == [0.01, 0.04, 0.3, 0.5, 1]


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e200])
def test_charts_support_extreme_scales(rng, scale):
    y = np.arange(100) % 2
    frame = pd.DataFrame({"x": rng.normal(2 * y) * scale, "y": y})
    (card,) = ReportView.from_summary(
        nbmagic.compare(frame, "y", cv=2).summary
    ).distributions.chart_cards
    assert len(card.charts) == 2
    assert len({text for _, text in card.charts[0].x_ticks}) >= 2
