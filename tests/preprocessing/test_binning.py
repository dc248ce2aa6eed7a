import numpy as np
import pytest

from nbmagic.preprocessing.binning import Binning


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "geometric"])
def test_binning_lookup_matches_searchsorted(distribution):
    rng = np.random.default_rng(0)
    values = getattr(rng, distribution)(0.01, size=20_000)
    binning = Binning.from_values(values[:5_000])
    assert np.array_equal(
        binning.assign_bins(values), np.searchsorted(binning.edges, values, side="right")
    )
    assert binning.assign_bins(np.append(values, [np.nan]))[-1] == len(binning.frequencies)


def test_binning_single_value_mean_is_exact(rng):
    values = np.array([4999.5, 12499.75, 19999.5, 37499.5, 0.1]) / 3
    assert Binning.from_values(rng.choice(values, 777)).bin_means.tolist() == sorted(values)
