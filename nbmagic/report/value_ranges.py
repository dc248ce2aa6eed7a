"""The rounded bounds of a range of numeric bins, which disclose no row's value."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.parsing.dates import SECONDS_PER_DAY
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.summary.profiles import FeatureProfile

N_WINDOWS = 16  # A bound is rounded to the width of this fraction of the bins around it.


def find_range_bounds(profile: FeatureProfile, codes: Array) -> tuple[float | None, float | None]:
    """Return the lower and upper bound of the consecutive bins `codes`, in model units.

    The outer end of an outer range is None, as an extreme value can identify a person.
    """
    feature, first, last = profile.feature, codes[0], codes[-1]
    assert isinstance(feature, NumericFeature)
    span, bin_means = profile.value_range or (0, 0), feature.binning.bin_means[[first, last]]
    if feature.range_labels or (
        first == last and bin_means[0] in profile.display_format.censored_labels
    ):
        return bin_means[0], bin_means[1]  # Exact, because they are keys of their labels.
    if feature.is_date:
        lower, upper = bin_means.clip(*span) // SECONDS_PER_DAY * SECONDS_PER_DAY
    else:
        bounds = bin_means
        if not profile.resolution and first != last:
            bounds = np.concatenate([span[:1], feature.binning.edges, span[1:]])[[first, last + 1]]
        half_range = span[1] / 2 - span[0] / 2 or 1
        # A single code is one frequent value, which is shown at full precision.
        precisions = [
            (_measure_local_width(feature, edge_index) if first != last else 0)
            or half_range / 10_000
            for edge_index in (first, last + 1)
        ]
        lower, upper = (
            profile.display_format.round_value(
                min(max(bound, span[0]), span[1]),
                min(precision, half_range / 20),
                profile.resolution,
            )
            for bound, precision in zip(bounds.tolist(), precisions, strict=True)
        )
    is_first, is_last = first == 0, last == feature.n_value_codes - 1
    if is_first == is_last or (first == last and not feature.is_date):
        return lower, upper
    return (None, upper) if is_first else (lower, None)


def _measure_local_width(feature: NumericFeature, edge_index: int) -> float:
    """Return the width of the bins around the lower edge of bin `edge_index`.

    Both ranges that share the edge are then rounded alike, so their labels cannot overlap.
    """
    radius = max(feature.n_value_codes // N_WINDOWS // 2, 1)
    bin_means = feature.binning.bin_means[max(edge_index - radius, 0) : edge_index + radius]
    return float(bin_means[-1]) - float(bin_means[0])
