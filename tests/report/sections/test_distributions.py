import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report import fragments
from nbmagic.report.context import ReportContext
from nbmagic.report.page import ReportView
from nbmagic.report.sections import distributions
from nbmagic.summary import profiles


def test_histogram_and_quantiles_match_normal_distribution(rng):
    y = np.arange(4000) % 2
    frame = pd.DataFrame({"x": rng.normal(10 + 3 * y, 2), "y": y})
    context = ReportContext(nbmagic.compare(frame, "y", cv=2).summary)
    profile = context.summary.profiles["x"]
    edges, bars, _ = profile.histogram
    np.testing.assert_allclose(bars[1], np.histogram(frame["x"][y == 1], edges)[0] / 2000)
    np.testing.assert_allclose(
        np.diff(
            distributions.compute_fitted_cdf(context.plotted_classes, profile, "normal", edges)
        ),
        bars,
        atol=0.03,
    )
    for (_, fitted, observed), mean in zip(
        distributions.compute_quantile_pairs(context, profile, "normal", 4, 19),
        (10, 13),
        strict=True,
    ):
        np.testing.assert_allclose(fitted, observed, atol=0.4)
        assert observed.mean() == pytest.approx(mean, abs=0.2)


@pytest.mark.slow
def test_column_card_explains_missing_chart(rng, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_PLOTTED_COLUMNS", 1)
    frame = pd.DataFrame(rng.normal(size=(120, 3))).add_prefix("x")
    result = nbmagic.compare(frame.assign(y=frame["x1"] + frame["x2"] / 2 > 0), "y", cv=2)
    assert "<img" in fragments.render_column(result.summary, "x1")
    assert "most important columns are drawn" in fragments.render_column(result.summary, "x2")
    assert "x2" in result.to_html()


@pytest.mark.slow
def test_distributions_limit_plotted_columns(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 60))).add_prefix("c")
    cards = ReportView.from_summary(
        nbmagic.compare(frame.assign(y=frame["c7"] + frame["c9"] > 0), "y", cv=2).summary
    ).distributions
    assert (len(cards.chart_cards), len(cards.listed_cards)) == (40, 20)
    assert {item.name for item in cards.chart_cards[:2]} == {"c7", "c9"}
