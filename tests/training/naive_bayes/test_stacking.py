import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from nbmagic.options import Options
from nbmagic.training.dataset import Dataset
from nbmagic.training.naive_bayes import stacking
from nbmagic.training.variants import HeadTrainer


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("max_coefficients", [0, stacking.MAX_COEFFICIENTS])
def test_warm_started_ablation_matches_fit_on_other_families(
    make_mixed, monkeypatch, n_classes, max_coefficients
):
    monkeypatch.setattr(stacking, "MAX_COEFFICIENTS", max_coefficients)
    rows = make_mixed(n_classes=n_classes)
    labels = rows.pop("y")
    training_set = Dataset.from_data(rows, labels, Options()).build_training_set(["stacked"])
    trainer = HeadTrainer(training_set, Options())
    oof_proba = {family: trainer.predict_out_of_fold(family) for family in trainer.families}
    for excluded in trainer.families:
        base_models = {name: trainer.fit_head(name) for name in oof_proba if name != excluded}
        expected = stacking.FamilyStacker(training_set, base_models, oof_proba).build_head()
        assert_allclose(
            trainer.fit_stacked_without(excluded).predict_proba(training_set.sample),
            expected.predict_proba(training_set.sample),
            atol=2e-3,
        )


@pytest.mark.parametrize("sharpness", [1, 5, 200])  # At 200, probabilities underflow to 0.
def test_mixture_weights_reach_minimum_loss(rng, sharpness):
    margins = rng.normal([[1.0], [0.8], [-0.5]], 1, (3, 500))
    proba = np.exp(-np.logaddexp(0, -sharpness * np.vstack([margins, margins[:1]])))
    row_weights = rng.uniform(0.5, 2, 500)

    def compute_loss(weights):
        mixture = weights @ proba.clip(1e-15) / weights.sum()
        return -np.average(np.log(mixture), weights=row_weights)

    reference = minimize(compute_loss, np.ones(4), bounds=[(1e-9, None)] * 4, tol=1e-12)
    weights = stacking.fit_mixture_weights(proba, row_weights)
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(1)
    assert compute_loss(weights) < reference.fun + 1e-5
