import numpy as np
import pytest
from scipy import stats

from nbmagic.metrics.intervals import compute_wilson_interval


@pytest.mark.parametrize("n_successes", [0, 7, 20])
def test_wilson_interval_matches_scipy(n_successes):
    expected = stats.binomtest(n_successes, 20).proportion_ci(0.95, "wilson")
    bounds = compute_wilson_interval(np.array([n_successes / 20]), 20, stats.norm.ppf(0.975))
    np.testing.assert_allclose(bounds[:, 0], expected, atol=1e-12)
