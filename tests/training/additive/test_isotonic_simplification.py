"""Tests of isotonic simplification."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from nbmagic.training.additive.isotonic_simplification import fit_isotonic


@pytest.mark.parametrize("increasing", [True, False])
def test_fit_isotonic_matches_scipy(increasing):
    rng = np.random.default_rng(0)
    for size in range(1, 100):
        curve, weights = rng.normal(size=size).cumsum().round(1), rng.uniform(1e-9, 9, size)
        expected = isotonic_regression(curve, weights=weights, increasing=increasing).x
        np.testing.assert_allclose(fit_isotonic(curve, weights, increasing), expected, atol=1e-12)
