import numpy as np
import pandas as pd
import pytest

from nbmagic import compare

pytestmark = pytest.mark.slow


def test_compare_excludes_sorted_ids_but_not_income(list_findings, mixed, rng):
    frame = mixed.sort_values("y").assign(
        n=range(240),
        key=[f"C-{x:04}" for x in range(240)],
        income=rng.choice(90_000, 240, replace=False) + 10_000,
    )
    result = compare(frame, "y", cv=2)
    assert list_findings(result) == [("identifier", ["n", "key"])]
    assert result.columns.loc["income", "family"] == "gaussian"
    assert compare(frame, "y", cv=2, keep=["n"]).columns.loc["n", "family"] == "gaussian"


@pytest.mark.parametrize("case", ["numbers", "categories", "with ids"])
def test_oversampled_noise_scores_at_baseline(rng, case):
    rows = rng.choice(list("abcd"), (80, 8)) if case == "categories" else rng.normal(size=(80, 8))
    frame = pd.DataFrame(rows).assign(y=np.arange(80) % 2)
    frame = pd.concat([frame] * 10).sample(frac=1, random_state=0)
    result = compare(frame.assign(id=range(800)) if case == "with ids" else frame, "y")
    assert result.best == "baseline"
    assert result.leaderboard["accuracy"].max() < 0.65
    assert result.findings["message"][0].startswith("720 of 800 rows repeat")


@pytest.mark.parametrize("values", [np.arange(1000) / 7, list("abcd")])
def test_noise_with_oversampled_minority_scores_at_baseline(list_findings, rng, values):
    accuracies, best_variants = [], []
    for _ in range(6):  # With 40 distinct minority rows, one table's accuracy is 0.5 +/- 0.07.
        frame = pd.DataFrame(rng.choice(values, (400, 6))).assign(y=np.arange(400) < 40)
        result = compare(pd.concat([frame, frame.iloc[rng.integers(40, size=320)]]), "y")
        assert list_findings(result) == [("copied_rows", [])]
        best_variants.append(result.best)
        accuracies.append(result.leaderboard.loc["column_stacked", "accuracy"])
    assert np.mean(accuracies) < 0.6
    assert best_variants.count("baseline") >= 5


def test_chance_repeats_are_not_duplicates(list_findings, make_mixed):
    result = compare(make_mixed(2_000)[["member", "flag", "colour", "town", "y"]], "y", cv=2)
    assert list_findings(result) == []
    assert result.best != "baseline"


def test_rare_class_is_reported_and_headlined_if_one_class_dominates(list_findings, rng):
    frame = pd.DataFrame({"x": rng.normal(size=1000), "y": ["fraud"] * 10 + ["fine"] * 990})
    result = compare(frame, "y", cv=2)
    assert list_findings(result) == [("imbalance", ["y"])]
    assert "'fraud' has only 1% of the rows" in result.findings["message"][0]
    assert result.summary.rare_class == 1
    frame.loc[500:, "y"] = "late"
    assert compare(frame, "y", cv=2).summary.rare_class is None
