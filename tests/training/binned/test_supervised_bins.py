from itertools import combinations

import numpy as np
import pytest
from scipy.special import xlogy

from nbmagic.training.binned import supervised_bins


def compute_log_likelihood(counts):
    return xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum()


@pytest.mark.parametrize("seed", range(3))
def test_partition_equals_exhaustive_search(seed):
    counts = np.random.default_rng(seed).integers(1, 400, (9, 3)).astype(float)
    partitions = (np.add.reduceat(counts, [0, *x]) for x in combinations(range(1, 9), 3))
    expected = max(compute_log_likelihood(x) for x in partitions if x.sum(axis=1).min() >= 700)
    bins = supervised_bins.merge_ordered_codes(counts, max_bins=4, min_rows=700)
    assert compute_log_likelihood(supervised_bins.sum_by_bin(counts, bins)) == pytest.approx(
        expected
    )


def test_peak_is_kept_unless_a_direction_is_given():
    counts = np.array([[90, 10], [50, 50], [90, 10]], float)
    assert supervised_bins.merge_ordered_codes(counts, 6, 15).tolist() == [0, 1, 2]
    assert supervised_bins.merge_ordered_codes(counts, 6, 15, np.arange(2)).tolist() == [0, 1, 1]


def test_categories_merge_by_rate():
    counts = np.array([[90, 10], [50, 50], [91, 9], [49, 51]], float)
    assert supervised_bins.merge_categories(counts, 2, 20).tolist() == [0, 1, 0, 1]


def test_categories_with_only_sampling_noise_share_one_bin():
    counts = np.array([[16, 14], [14, 16], [17, 13], [13, 17]] * 20, float)
    assert not supervised_bins.merge_categories(counts, 6, 120).any()
