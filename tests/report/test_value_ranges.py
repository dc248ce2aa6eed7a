from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.value_ranges import find_range_bounds


@pytest.mark.parametrize("n_decimals", [0, 6])
def test_adjacent_ranges_do_not_overlap_and_outer_ends_are_open(rng, n_decimals):
    x = rng.lognormal(5.5, 1.2, 1000).round(n_decimals)
    frame = pd.DataFrame({"x": x, "y": np.log(x) + rng.normal(size=1000) > 5.5})
    profile = nbmagic.compare(frame, "y", cv=2, max_pairs=0).summary.profiles["x"]
    codes = np.arange(profile.feature.n_value_codes)
    for fractions in ([0.1, 0.4, 0.5, 0.9], [0.3, 0.55, 0.65], [0.2, 0.8]):
        ranges = np.split(codes, (np.array(fractions) * len(codes)).astype(int))
        bounds = [find_range_bounds(profile, range_codes) for range_codes in ranges]
        assert (bounds[0][0], bounds[-1][1]) == (None, None)
        for (_, upper), (lower, _) in pairwise(bounds):
            assert upper <= lower <= 1.3 * upper
