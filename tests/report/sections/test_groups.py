from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.model_selection.breakdowns import compute_group_scores
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.caveats import build_caveats
from nbmagic.report.sections.groups import find_rate_disparity


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    region, y = rng.choice(["north", "south"], 1500), rng.random(1500) < 0.4
    return pd.DataFrame({"region": region, "x": rng.normal(2 * y + (region == "south")), "y": y})


@pytest.fixture(scope="module")
def result(loans):
    return nbmagic.compare(loans, "y", cv=2, by="region", ignore="region")


def test_fairness_rates_match_out_of_fold_predictions(loans, result):
    table, is_predicted = result.scores_by("region"), result.out_of_fold()[True] > 0.5
    selection_rates = is_predicted.groupby(loans["region"]).mean()
    expected = {
        "false_positive_rate": is_predicted[~loans["y"]].groupby(loans["region"]).mean(),
        "selection_ratio": selection_rates / selection_rates.max(),
    }
    for name, rates in expected.items():
        np.testing.assert_allclose(table[name], rates[table.index])
        low, value, high = table.loc["north", [f"{name}_low", name, f"{name}_high"]]
        assert value - 0.1 < low < value < high < value + 0.1


def test_disparities_are_caveats_in_every_language(result):
    claims = {
        x.claim.code: x.claim.parameters for x in build_caveats(ReportContext(result.summary))
    }
    for code, rate_name in (
        ("false_positive_disparity", "false_positive_rate"),
        ("selection_disparity", "predicted_positive"),
    ):
        rates, parameters = result.scores_by("region")[rate_name], claims[code]
        assert (parameters["worst_group"], parameters["high_rate"]) == ("south", rates["south"])
        assert (parameters["best_group"], parameters["low_rate"]) == ("north", rates["north"])
    percentage = f"{claims['false_positive_disparity']['high_rate'] * 100:.0f}"
    for language in ("en", "de", "es", "fr", "zh"):
        options = replace(result.summary.options, report_language=language)
        page = replace(result, summary=replace(result.summary, options=options)).to_html("summary")
        assert any(percentage in line and "south" in line for line in page.splitlines())
    assert "False positive rate" in result.to_html("groups")


def test_random_groups_rarely_have_disparity(result, rng):
    summary, n_disparities = result.summary, 0
    for _ in range(10):
        groups = pd.Series(rng.integers(12, size=1500))
        table = compute_group_scores(
            summary.cv_predictions, summary.best, summary.outcome, groups, summary.group_ids
        )
        disclosure = replace(summary.disclosure, is_group_name_visible={"region": [True] * 12})
        shuffled = replace(summary, scores_by_group={"region": table}, disclosure=disclosure)
        n_disparities += bool(find_rate_disparity(ReportContext(shuffled), "false_positive_rate"))
    assert n_disparities <= 1


def test_group_without_negative_rows_has_no_false_positive_rate(loans, result):
    summary = result.summary
    table = compute_group_scores(
        summary.cv_predictions, "baseline", summary.outcome, loans["y"], summary.group_ids
    )
    assert table["false_positive_rate"].isna().tolist() == [False, True]
    assert table["selection_ratio"].isna().all()
