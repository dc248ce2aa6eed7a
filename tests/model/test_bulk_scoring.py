import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, Model
from nbmagic.model import bulk_scoring, feature_layout, heads


def assert_bulk_matches_default(model, rows, monkeypatch):
    expected, calls = model.predict_proba(rows, check=False), []
    predict_proba = bulk_scoring.BulkScorer.predict_proba
    with monkeypatch.context() as patch:
        patch.setattr(feature_layout, "MIN_BULK_ROWS", 1)
        patch.setattr(heads, "MIN_BULK_BATCH_ROWS", 1)
        patch.setattr(
            bulk_scoring.BulkScorer,
            "predict_proba",
            lambda *args: calls.append(1) or predict_proba(*args),
        )
        np.testing.assert_allclose(model.predict_proba(rows, check=False), expected, atol=1e-11)
    assert calls


@pytest.mark.slow
def test_bulk_scorer_matches_default_scorer(comparison, new_rows, rng, monkeypatch):
    corrupted_rows = new_rows.mask(rng.random(new_rows.shape) < 0.1).assign(
        city="Lima", usage=new_rows["usage"] * 9
    )
    for model in map(Model, comparison.summary.models.values()):
        for rows in (new_rows, corrupted_rows):
            assert_bulk_matches_default(model, rows, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_bulk_scorer_matches_on_bin_edges_and_extremes(rng, scale, monkeypatch):
    tail = np.where(rng.random(900) < 0.3, 0, rng.standard_cauchy(900)) * scale
    rows = pd.DataFrame({"tail": tail, "whole": rng.integers(-60, 60, 900)})
    rows["note"] = [" ".join(rng.choice(["late", "fine", "lost", "kind"], 7)) for _ in range(900)]
    y = ((rows["tail"] > 0) ^ (rows["whole"] > 9)) + rows["note"].str.startswith("late") * 1
    model = MixedNB(text=["note"]).fit(rows, y).model_
    edges = model.fitted_model.schema.columns[0].features[0].binning.edges
    special_values = [*edges, *np.nextafter(edges, -np.inf), 1e308, -1e308, -0.0, np.inf, np.nan]
    special_rows = rows.head(len(special_values)).assign(
        tail=special_values, whole=rng.integers(-99, 99, len(special_values), np.int8)
    )
    for frame in (rows, special_rows, rows.astype({"whole": np.float32})):
        assert_bulk_matches_default(model, frame, monkeypatch)
