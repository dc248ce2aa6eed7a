"""Find quasi-identifiers: columns that repeat jointly, like a patient's age, height and weight."""

from collections.abc import Collection, Hashable
from itertools import combinations

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.training.dataset import Dataset

MAX_QUASI_IDENTIFIERS = 8  # The highest-cardinality columns; all their pairs are tested.
MIN_CARDINALITY = 8  # A flag carries too little information to identify a group.
MIN_EXCESS_FRACTION = 0.2  # Of the row pairs that match in two columns, the fraction beyond chance.
MIN_RETAINED_FRACTION = 0.7  # Of those pairs, the fraction that must also match in an added column.


def find_quasi_identifiers(
    dataset: Dataset, row_indices: Array, excluded_columns: Collection[Hashable]
) -> tuple[Hashable, ...]:
    """Return the columns in which rows match jointly far more often than by chance, or ()."""
    batch, strata, n_rows = dataset.batch, dataset.strata[row_indices], len(row_indices)
    if not (n_pairs := n_rows * (n_rows - 1) / 2):
        return ()
    features_by_cardinality = sorted(
        batch.layout.coded_features, key=lambda feature: -feature.n_value_codes
    )
    codes: dict[Hashable, Array] = {}
    match_rates = {}
    for feature in features_by_cardinality[: 4 * MAX_QUASI_IDENTIFIERS]:
        is_eligible = feature.column not in (*codes, *excluded_columns)
        if is_eligible and feature.n_value_codes >= MIN_CARDINALITY:
            values = batch.values[feature][row_indices]
            feature_codes = pd.factorize(values, use_na_sentinel=False)[0]
            # About half of the rows match another row.
            if 2 * (n_matching := _count_matching_pairs(feature_codes)) >= n_rows / 2:
                codes[feature.column] = feature_codes
                match_rates[feature.column] = n_matching / n_pairs
    names = sorted(codes, key=lambda name: match_rates[name])[:MAX_QUASI_IDENTIFIERS]

    def compute_excess(base_codes: Array, name: Hashable) -> tuple[float, Array]:
        """Return the fraction of joint matches beyond chance, and the joint codes."""
        joint_codes = _combine_codes(base_codes, codes[name])
        n_matching = _count_matching_pairs(joint_codes)
        if 2 * n_matching < n_rows / 2:
            return 0, joint_codes
        return 1 - _count_matching_pairs(base_codes) * match_rates[name] / n_matching, joint_codes

    # Categories alone, such as color and odor, describe types of row and not entities.
    numeric_columns = {feature.column for feature in batch.layout.numeric_features}
    column_pairs = (pair for pair in combinations(names, 2) if numeric_columns.intersection(pair))
    excess_by_pair = {pair: compute_excess(codes[pair[0]], pair[1]) for pair in column_pairs}
    # Correlated columns also match jointly, but their matching rows seldom share a label.
    label_match_rate = _count_matching_pairs(strata) / n_pairs

    def score_label_agreement(pair: tuple[Hashable, Hashable]) -> float:
        """Return an unscaled z-score of label agreement among the rows that match in `pair`."""
        joint_codes = excess_by_pair[pair][1]
        n_same_label = _count_matching_pairs(_combine_codes(joint_codes, strata))
        n_matching = _count_matching_pairs(joint_codes)
        return (n_same_label - label_match_rate * n_matching) / n_matching**0.5

    candidate_pairs = [
        pair for pair, (excess, _) in excess_by_pair.items() if excess >= MIN_EXCESS_FRACTION
    ]
    if not candidate_pairs:
        return ()
    best_pair = max(candidate_pairs, key=score_label_agreement)
    selected_columns: tuple[Hashable, ...] = best_pair
    excess_fraction, key_codes = excess_by_pair[best_pair]
    for name in (column for column in names if column not in selected_columns):
        new_excess_fraction, joint_codes = compute_excess(key_codes, name)
        min_matching = MIN_RETAINED_FRACTION * excess_fraction * _count_matching_pairs(key_codes)
        is_retained = _count_matching_pairs(joint_codes) >= min_matching
        if new_excess_fraction >= MIN_EXCESS_FRACTION and is_retained:
            selected_columns = (*selected_columns, name)
            excess_fraction = new_excess_fraction
            key_codes = joint_codes
    return selected_columns


def _combine_codes(first: Array, second: Array) -> Array:
    """Return codes that are equal where both are, and small enough for `np.bincount`."""
    joint_codes = first * (int(second.max()) + 1) + second
    return joint_codes if joint_codes.max() < 4 * len(first) else pd.factorize(joint_codes)[0]


def _count_matching_pairs(codes: Array) -> float:
    code_counts = np.bincount(codes)
    return float(code_counts @ (code_counts - 1)) / 2
