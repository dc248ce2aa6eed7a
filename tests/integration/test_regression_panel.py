"""Every view of the panel works on a numeric target, except Decide, which is absent."""

import re

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.notebook.panel.contributions import explain_row
from nbmagic.report.context import ReportContext

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def houses():
    houses = nbmagic.datasets.make_houses(300)
    rng = np.random.default_rng(0)
    words = ["bright", "quiet", "street", "kitchen", "school", "station", "corner", "balcony"]
    adjectives = np.where(houses["price"] > houses["price"].median(), "spacious", "cramped")
    return houses.assign(
        listing=[" ".join([*rng.choice(words, 6), x]) for x in adjectives],
        price=[f"${price:,.0f}" for price in houses["price"]],
    )


@pytest.fixture(scope="module")
def result(houses):
    return nbmagic.compare(houses, "price", cv=2, max_pairs=0, text=["listing"])


@pytest.fixture
def panel(result):
    panel = result.panel()
    yield panel
    panel.close()
    panel.wait()


def parse_amounts(text):
    matches = re.findall(r"(−?)\$([\d,.]*\d)", text)
    return [float(digits.replace(",", "")) * (-1 if sign else 1) for sign, digits in matches]


def test_every_view_but_decide_opens(panel):
    names = [name for _, name in panel.tabs.options]
    assert {"Columns", "Compare", "Explain", "Findings", "Export", "Copy as cell"} <= {*names}
    assert "Decide" not in names
    for name in names:
        panel.open_view(name)
        assert panel.error_message == "", name
    view = panel.open_view("Try a sentence")
    predictions = []
    for text in ("cramped kitchen", "spacious kitchen"):
        view.sentence_input.value = text
        predictions.append(parse_amounts(view.explanation_pane.value)[0])
    assert predictions[0] < predictions[1]


def test_weight_slider_preview_matches_refit(panel, result):
    panel.open_view("Compare").weight_sliders.widgets_by_key["categorical"].value = 0.9
    preview = panel.session.preview.leaderboard
    panel.header.refit_button.click()
    panel.wait()
    assert panel.error_message == ""
    assert preview.at["weighted", "rmse"] != result.leaderboard.at["weighted", "rmse"]
    pd.testing.assert_frame_equal(preview, panel.session.summary.leaderboard)
    amounts = parse_amounts(panel.header.headline_pane.value)
    assert pytest.approx(preview.at["weighted", "rmse"], rel=1e-3) in amounts


def test_explain_opens_row_with_largest_error(panel, result, houses):
    view = panel.open_view("Explain")
    _, row_index = view.misclassified_dropdown.options[1]
    view.misclassified_dropdown.value = row_index
    assert row_index == result.out_of_fold()["residual"].abs().idxmax()
    assert houses.at[row_index, "price"] in view.description_pane.value
    row = houses.iloc[[row_index]]
    expected = [result.predict(row).item(), *result.predict_interval(row).iloc[0]]
    assert parse_amounts(view.explanation_pane.value)[:3] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("variant", ["column_stacked", "stacked"])
def test_contribution_bars_add_up_to_prediction(result, houses, variant):
    model, row = result.summary.get_model(variant), houses.head(1)
    (chart,) = explain_row(ReportContext(result.summary), model, row).contribution_charts
    amounts = parse_amounts(" ".join([chart.title, *(bar.text for bar in chart.bars)]))
    assert sum(amounts) == pytest.approx(result.predict(row, variant=variant).item(), rel=0.01)
