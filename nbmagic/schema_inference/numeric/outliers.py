"""Detection of isolated extreme values: sentinels such as -999, and gross outliers."""

from itertools import product

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.sentinels import NEGATIVE_SENTINELS, is_sentinel_number

# Unique outliers per tail: 8, or 5% of the unique values up to 50. More form a second mode.
BASE_OUTLIER_LIMIT, MAX_OUTLIER_FRACTION, MAX_OUTLIERS = 8, 0.05, 50
MIN_INLIER_ROWS = 10  # With fewer rows, any spacing may be random.
MIN_REPEATS = 3  # Rows that a value needs to become a category. Fewer are uninformative.
# Minimum ratio of a gap to the widest neighboring spacing. Spacings also grow in a long tail, and
# tenfold in a dose series.
MIN_GAP_RATIO, N_NEAREST_SPACINGS = 15, 10
# Minimum ratio of a gap to the inlier range, for a rare value and for a repeated one.
OUTLIER_RANGE_RATIO, SENTINEL_RANGE_RATIO = 3.0, 0.5


def can_contain_outliers(unique_values: Array, low: float, high: float) -> bool:
    """Screen cheaply for outliers, from a sample's sorted `unique_values` and the column's
    range.
    """
    max_outliers = _get_outlier_limit(len(unique_values))
    inner_range = float(unique_values[-max_outliers - 1]) - float(unique_values[max_outliers])
    # Among non-negative values, -999 is a sentinel even without a wide gap.
    if (
        low <= max(NEGATIVE_SENTINELS)
        and unique_values[min(BASE_OUTLIER_LIMIT, len(unique_values) - 1)] >= 0
    ):
        return True
    if (
        max(
            float(unique_values[max_outliers]) - low, high - float(unique_values[-max_outliers - 1])
        )
        < SENTINEL_RANGE_RATIO * inner_range
    ):
        return False
    extended_values = np.concatenate(
        [
            [low][: int(low < unique_values[0])],
            unique_values,
            [high][: int(high > unique_values[-1])],
        ]
    )
    return bool(
        find_outliers(extended_values, np.full(len(extended_values), MIN_INLIER_ROWS)).any()
    )


def find_outliers(unique_values: Array, counts: Array) -> Array:
    """Return a boolean outlier mask for the sorted `unique_values`, given their row `counts`."""
    n_values, is_outlier = len(unique_values), np.zeros(len(unique_values), bool)
    # Halved, because the full range can overflow.
    max_outliers, half_values = _get_outlier_limit(n_values), unique_values / 2
    low_cuts = _find_tail_cuts(-half_values[::-1], counts[::-1], max_outliers, sign=-1)
    high_cuts = _find_tail_cuts(half_values, counts, max_outliers, sign=1)
    # Try the largest cuts first, so that 99999999 does not mask 999.
    for n_low, n_high in sorted(product(low_cuts, high_cuts), key=sum, reverse=True):
        inliers = slice(n_low, n_values - n_high)
        if 2 * (n_low + n_high) >= n_values or counts[inliers].sum() < MIN_INLIER_ROWS:
            continue
        if n_values - n_low - n_high <= N_NEAREST_SPACINGS and not _is_valid_discrete_cut(
            unique_values, counts, inliers
        ):
            continue
        if half_values[inliers][-1] - half_values[n_low] <= min(low_cuts[n_low], high_cuts[n_high]):
            is_outlier[:n_low] = is_outlier[inliers.stop :] = True
            break
    return is_outlier


def _is_valid_discrete_cut(unique_values: Array, counts: Array, inliers: slice) -> bool:
    """Return whether the values adjacent to a few unique `inliers` can be outliers.

    So few values may be close together at random. A repeated value must therefore be typed like a
    code, and be far from the inliers compared with all of their spacings.
    """
    half_inliers = unique_values[inliers] / 2
    max_spacing = float(np.diff(half_inliers).max(initial=0))
    for index, nearest_inlier in ((inliers.start - 1, 0), (inliers.stop, -1)):
        if not 0 <= index < len(unique_values) or counts[index] < MIN_REPEATS:
            continue
        value = float(unique_values[index])
        is_code = value.is_integer() or set(f"{value:.6g}") <= set("-9.")
        is_far = abs(value / 2 - half_inliers[nearest_inlier]) >= MIN_GAP_RATIO * max_spacing
        if not (is_sentinel_number(value) or (is_code and is_far)):
            return False
    return True


def _get_outlier_limit(n_values: int) -> int:
    return min(
        max(BASE_OUTLIER_LIMIT, int(MAX_OUTLIER_FRACTION * n_values)),
        MAX_OUTLIERS,
        (n_values - 1) // 2,
    )


def _find_tail_cuts(
    half_values: Array, counts: Array, max_outliers: int, sign: int
) -> dict[int, float]:
    """Map each valid number of upper-tail outliers to the maximum half-range of the inliers."""
    cuts, tail = {0: np.inf}, half_values[-max_outliers - N_NEAREST_SPACINGS - 1 :].tolist()
    spacings = np.diff(tail).tolist()
    min_gap = SENTINEL_RANGE_RATIO * (
        float(half_values[-max_outliers - 1]) - float(half_values[max_outliers])
    )
    for n_cut in range(1, max_outliers + 1):
        if spacings[-n_cut] < min_gap and not (sign < 0 < tail[-n_cut] and tail[-n_cut - 1] <= 0):
            continue
        gap, nearest_spacings = spacings[-n_cut], spacings[:-n_cut][-N_NEAREST_SPACINGS:]
        # Use only the nearer half, because sentinels in the other tail also produce wide spacings.
        max_spacing, value = (
            max(nearest_spacings[-max(1, len(nearest_spacings) // 2) :]),
            sign * tail[-n_cut] * 2,
        )
        if gap <= 2 * max_spacing:
            continue
        is_repeated = counts[-n_cut] >= MIN_REPEATS
        is_sentinel = is_repeated and is_sentinel_number(value)
        if is_sentinel and value < 0 <= sign * tail[-n_cut - 1]:
            cuts[n_cut] = np.inf
        elif gap >= MIN_GAP_RATIO * max_spacing or (
            is_sentinel and len(nearest_spacings) == N_NEAREST_SPACINGS
        ):
            # A repeated zero is often a real amount, so it needs twice the gap.
            cuts[n_cut] = gap / (
                SENTINEL_RANGE_RATIO * (1 if value else 2) if is_repeated else OUTLIER_RANGE_RATIO
            )
    return cuts
