import numpy as np
import pytest

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.sections.stacking import build_stacking


def parse_cells(heat_map):
    return [[float(text.replace("−", "-")) for text, *_ in cells] for _, cells in heat_map.rows]


def test_heat_maps_match_coefficient_matrices(phones):
    heat_maps = build_stacking(ReportContext(phones.summary)).coefficients
    matrices = phones.summary.models["stacked"].heads[0].coefficients
    assert [heat_map.family for heat_map in heat_maps] == list(matrices)
    for heat_map in heat_maps:
        assert [*heat_map.headings] == [name for name, _ in heat_map.rows]
        np.testing.assert_allclose(parse_cells(heat_map), matrices[heat_map.family], atol=0.0051)


def test_binary_heat_map_has_log_odds_weight_per_family(comparison):
    (heat_map,) = build_stacking(ReportContext(comparison.summary)).coefficients
    head = comparison.summary.models["stacked"].heads[0]
    for family, weight in zip(heat_map.headings, parse_cells(heat_map)[0], strict=True):
        family_proba = {name: np.array([[1.0, 1.0], [0.0, 0.0]]) for name in head.families}
        family_proba[family] = np.eye(2)
        log_odds = np.diff(np.log(head.combine_proba(family_proba)), axis=0)[0]
        assert weight == pytest.approx(log_odds[1] - log_odds[0], abs=0.0051)


@pytest.mark.slow
def test_stacking_reports_redundant_families(real_table, extract_text):
    counts = ["fc", "pc", "sc_h", "sc_w"]
    result = nbmagic.compare(real_table("mobile_price"), "price_range", multinomial=counts)
    page = result.to_html()
    assert "bernoulli and multinomial add little" in extract_text(page)
    assert len(page.encode()) < 500_000
