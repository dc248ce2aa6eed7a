import re

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.page import ReportView


@pytest.mark.slow
def test_report_omits_explanations_for_noise(rng, extract_text):
    frame = pd.DataFrame(rng.normal(size=(300, 4))).assign(y=rng.integers(2, size=300))
    result = nbmagic.compare(frame, "y")
    view = ReportView.from_summary(result.summary)
    assert "Do not act on it" in extract_text(result.to_html())
    assert (view.overview.top_features, view.feature_importance) == ((), None)
    assert not re.search('id="(calibration|partial_dependence|calculator)"', result.to_html())
    assert {card.importance for card in view.distributions.chart_cards} == {None}


@pytest.mark.slow
def test_report_supports_multilabel_text(books, extract_text):
    page, text = ReportView.from_summary(books.summary), extract_text(books.to_html())
    assert [item.display_class.name for item in page.classification.scores] == list(
        books.models["text"].classes_
    )
    assert [item.name for item in page.smoothing.models] == [
        "Word counts (multinomial)",
        "Word presence (Bernoulli)",
    ]
    assert page.smoothing.chart
    assert f"{books.summary.row_counts.n_test} test cases" in text


@pytest.mark.slow
def test_report_uses_column_units(rng):
    y = rng.random(400) < 0.4
    ranges = np.array(["Under $10,000", "$10,000-$14,999.50", "$15,000-$24,999", "$25,000+"])
    frame = pd.DataFrame(
        {
            "income": ranges[rng.normal(1 + y).clip(0, 3).astype(int)],
            "at": [f"{x // 60:02}:{x % 60:02}" for x in rng.normal(600 + 200 * y, 99).astype(int)],
            "crp": [f"{x:.1f}" if x > 0.9 else "<0.5" for x in rng.lognormal(y - 0.3)],
            "y": y,
        }
    )
    page = ReportView.from_summary(nbmagic.compare(frame, "y", cv=2).summary)
    figures = {figure.title: figure for figure in page.overview.top_features}
    assert figures["at"].sentence.startswith("The later")
    assert figures["income"].bars[0].label == "Under $10,000"
    menus = {control.name: control.labels for control in page.calculator.controls}
    assert menus["crp"][0] == "<0.5"
    assert set(menus["income"]) <= set(ranges)
    assert all(":" in label for label in menus["at"])
