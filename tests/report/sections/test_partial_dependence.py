import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.sections.partial_dependence import build_partial_dependence, list_dependences


def test_redundant_column_has_flatter_dependence_than_observed_rates(rng):
    plan = rng.choice(["gold", "basic"], 3000)
    proxy = np.where(rng.random(3000) < 0.8, plan == "gold", rng.random(3000) < 0.5)
    y = rng.random(3000) < np.where(plan == "gold", 0.6, 0.1) + 0.1 * proxy
    frame = pd.DataFrame({"plan": plan, "proxy": proxy, "x": rng.normal(y), "y": y})
    dependences = list_dependences(ReportContext(nbmagic.compare(frame, "y", cv=2).summary))
    for dependence in dependences:
        frequencies = [bin_.frequency for bin_ in dependence.bins]
        assert frequencies @ dependence.proba_by_bin[:, 1] == pytest.approx(y.mean(), abs=0.03)
    (proxy_dependence,) = (x for x in dependences if x.profile.feature.column == "proxy")
    observed_rates = proxy_dependence.observed_rates[:, 1]
    np.testing.assert_allclose(observed_rates, frame.groupby("proxy")["y"].mean())
    assert np.ptp(proxy_dependence.proba_by_bin[:, 1]) < np.ptp(observed_rates) / 2


def test_every_used_column_has_card_on_common_scale(phones):
    cards = build_partial_dependence(ReportContext(phones.summary)).cards
    assert {card.name for card in cards} == set(phones.summary.nonzero_importance)
    assert len({card.chart.y_ticks for card in cards if card.chart}) == 1


@pytest.mark.slow
def test_minor_column_of_steep_model_has_shallow_curve(real_table):
    summary = nbmagic.compare(real_table("mobile_price"), "price_range", cv=2).summary
    ranges = {
        dependence.profile.feature.column: np.ptp(dependence.proba_by_bin, axis=0).max()
        for dependence in list_dependences(ReportContext(summary))
    }
    assert ranges["mobile_wt"] < 0.1
    assert ranges["ram"] > 0.8
