import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbmagic.metrics.ranking import compute_auc


@pytest.mark.parametrize("n_unique", [1, 3, 40, 10**9])
def test_compute_auc_equals_the_pairwise_definition(rng, n_unique):
    proba = rng.integers(n_unique, size=(3, 60)) / n_unique
    is_positive, weights = rng.random(proba.shape) < 0.4, rng.random(60)
    aucs, influence = compute_auc(proba, is_positive, weights)
    expected_influence = np.zeros(60)
    for auc, scores, mask in zip(aucs, proba, is_positive, strict=True):
        positive, negative = (weights * x / (weights @ x) for x in (mask, ~mask))
        wins = (np.sign(scores[:, None] - scores) + 1) / 2
        assert auc == pytest.approx(positive @ wins @ negative)
        expected_influence += positive * (wins @ negative - auc)
        expected_influence += negative * (positive @ wins - auc)
    assert_allclose(influence, expected_influence / 3, atol=1e-14)
