import numpy as np
import pytest
from scipy import stats

from nbmagic.metrics.differences import Difference, compare_losses, subtract_independent


def test_compare_losses_matches_paired_t_interval(rng):
    first, second = rng.exponential(size=(2, 30))
    difference = compare_losses(first, second, np.ones(30), np.arange(30))
    assert difference[1:] == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


def test_compare_losses_gains_no_precision_from_repeated_rows(rng):
    first, second, weights = rng.exponential(size=(3, 30))
    arrays = first, second, weights, np.arange(30)
    repeated = compare_losses(*(array.repeat(7) for array in arrays))
    assert repeated == pytest.approx(compare_losses(*arrays))


def test_compare_losses_keeps_false_positive_rate_with_cluster_effects(rng):
    cluster_ids = np.arange(12).repeat(20)
    losses = rng.normal(size=(1_000, 12))[:, cluster_ids] + rng.normal(size=(1_000, 240))
    signs = [compare_losses(row, 0 * row, np.ones(240), cluster_ids).sign for row in losses]
    assert 0.03 < np.mean(np.abs(signs)) < 0.07


def test_compare_losses_is_inconclusive_for_one_cluster():
    difference = compare_losses(np.ones(50), np.zeros(50), np.ones(50), np.zeros(50, int))
    assert difference.classify(0.1) == "inconclusive"


@pytest.mark.parametrize(
    ("bounds", "expected_sign", "expected_verdict"),
    [
        ((0.05, 0.3), 1, "different"),
        ((-0.3, -0.2), -1, "different"),
        ((-0.05, 0.05), 0, "equivalent"),
        ((0.01, 0.05), 1, "equivalent"),
        ((-0.05, 0.3), 0, "inconclusive"),
        ((np.nan, np.nan), 0, "inconclusive"),
    ],
)
def test_difference_sign_and_verdict(bounds, expected_sign, expected_verdict):
    difference = Difference(sum(bounds) / 2, *bounds)
    assert (difference.sign, difference.classify(0.1)) == (expected_sign, expected_verdict)


def test_subtract_independent_matches_newcombe_example():
    first, second = (
        (count / total, *stats.binomtest(count, total).proportion_ci(0.95, "wilson"))
        for count, total in ((56, 70), (48, 80))
    )
    assert subtract_independent(first, second) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert subtract_independent(first, second, 0.001).sign == 0
