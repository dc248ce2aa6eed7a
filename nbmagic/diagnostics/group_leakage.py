"""Detect group leakage: groups with many rows, which a model can memorize."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics import ablation
from nbmagic.diagnostics.group_candidates import (
    HIGH_GROUP_COUNT,
    MAJORITY_FRACTION,
    MAX_SCREENING_ROWS,
    MIN_NAMED_GROUPS,
    GroupCandidate,
    GroupScreening,
    factorize_hashes,
)
from nbmagic.diagnostics.quasi_identifiers import find_quasi_identifiers
from nbmagic.metrics.differences import compare_losses
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.preprocessing.groups import GroupKey, assign_group_ids
from nbmagic.preprocessing.roles import UNNAMED_INDEX
from nbmagic.training.dataset import Dataset, hash_feature_rows
from nbmagic.training.split_keys import SplitKeys

# Cohen's kappa between the labels of rows in one group. Rows that match in two related columns, or
# in a price, often have weakly correlated labels without being a group.
MIN_KAPPA, MIN_COMPOSITE_KAPPA, MIN_QUANTITY_KAPPA = 0.1, 0.25, 0.6
CONSTANT_LABEL_KAPPA = 0.95  # From this kappa, the label is treated as constant within a group.
MIN_EXPECTED_DISCORDANT_PAIRS = 5  # Pairs whose labels would differ under independence.
MIN_WITHIN_GROUP_SIMILARITY = 0.2  # Below this, a column does not discriminate between groups.
# How often a row is nearer to its own group than to the next group.
MIN_REIDENTIFICATION_RATE, MIN_PANEL_REIDENTIFICATION_RATE = 0.8, 0.6
MAX_COMPARED_PAIRS = 1_000
MIN_SAMPLED_GROUPS = 200
MIN_ERROR_INCREASE = 0.05  # Relative to the baseline's error.


def compute_cluster_ids(dataset: Dataset, rows: pd.DataFrame, key_columns: list[Hashable]) -> Array:
    """Return one cluster id per dataset row, shared within a group and among duplicates."""
    if dataset.groups is None and key_columns:
        groups = assign_group_ids(GroupKey((key_columns[0],)).hash_rows(rows)[dataset.row_mask])
        dataset = replace(dataset.select_rows(np.arange(len(groups))), groups=groups)
    return np.arange(dataset.batch.n_rows) if dataset.cluster_ids is None else dataset.cluster_ids


def find_group_key(
    dataset: Dataset, rows: pd.DataFrame, screening: GroupScreening, leaks: Collection[Hashable]
) -> tuple[GroupKey, list[Hashable]] | None:
    """Return the key whose groups must not span folds, and the columns to exclude.

    A named column needs only correlated labels, which alone invalidate row-level intervals. Any
    other key must also score significantly worse on unseen groups.
    """
    scored_candidates = [
        (kappa, candidate)
        for candidate in screening.candidates
        if (kappa := _score_candidate(candidate, dataset, screening.row_indices))
    ]
    scored_candidates.sort(
        key=lambda item: (
            not item[1].has_key_name,
            not item[1].is_key_by_name_or_size,
            item[1].remains_feature,
            -round(item[0], 1),
            -item[1].effective_group_count,
        )
    )
    for kappa, candidate in chain(
        scored_candidates[: ablation.MAX_TESTED_CANDIDATES],
        _iter_composite_candidates(dataset, rows, screening, leaks),
    ):
        level = ablation.LENIENT_LEVEL if kappa >= CONSTANT_LABEL_KAPPA else ablation.STRICT_LEVEL
        is_named_column = candidate.has_key_name and not candidate.key.suffix_pattern
        if is_named_column or _is_grouped_split_worse(candidate, dataset, rows, leaks, level):
            # Splitting by visit still leaks a patient's other visits, so take the outermost key.
            enclosing = [
                other
                for _, other in scored_candidates
                if other.is_key_by_name_or_size and other.contains_groups(candidate)
            ]
            outermost = min([candidate, *enclosing], key=lambda x: x.effective_group_count)
            equivalent_columns = (
                other.name
                for other in screening.candidates
                for selected in (candidate, outermost)
                if not other.remains_feature
                and other.contains_groups(selected)
                and selected.contains_groups(other)
            )
            return outermost.key, list(dict.fromkeys(equivalent_columns))
    return None


def _iter_composite_candidates(
    dataset: Dataset, rows: pd.DataFrame, screening: GroupScreening, leaks: Collection[Hashable]
) -> Iterator[tuple[float, GroupCandidate]]:
    """Yield a composite key of the columns that are constant within each group, if any."""
    is_distinct = ~pd.Index(screening.duplicate_ids).duplicated()
    if names := find_quasi_identifiers(dataset, screening.row_indices[is_distinct], leaks):
        key, frame_indices = (
            GroupKey(names),
            np.flatnonzero(dataset.row_mask)[screening.row_indices],
        )
        codes = factorize_hashes(key.hash_rows(rows[list(names)].iloc[frame_indices]))
        group_sizes = np.bincount(codes[is_distinct])
        repeated_sizes = group_sizes[group_sizes > 1]
        candidate = GroupCandidate(
            key,
            np.where(is_distinct, codes, -1),
            len(repeated_sizes),
            has_many_small_groups=True,
            remains_feature=True,
        )
        is_mostly_repeated = repeated_sizes.sum() >= MAJORITY_FRACTION * is_distinct.sum()
        if len(repeated_sizes) >= HIGH_GROUP_COUNT and is_mostly_repeated:
            kappa = _score_candidate(candidate, dataset, screening.row_indices)
            if kappa >= MIN_COMPOSITE_KAPPA:
                yield kappa, candidate


def _score_candidate(candidate: GroupCandidate, dataset: Dataset, row_indices: Array) -> float:
    """Return the within-group label kappa, or 0 if a model could not exploit the groups.

    Each row is paired with one row of its own group and one of the next group. For a number, the
    next group is the next larger value, so a smooth effect makes both pairs agree equally.
    """
    # NumPy radix-sorts narrow integer types.
    narrow_codes = candidate.codes.astype(np.min_scalar_type(-MAX_SCREENING_ROWS))
    order = np.argsort(narrow_codes, kind="stable")[np.count_nonzero(narrow_codes < 0) :]
    codes, row_indices = candidate.codes[order], row_indices[order]
    pair_starts = np.flatnonzero(codes[1:] == codes[:-1])
    anchor_rows, same_group_rows = row_indices[pair_starts], row_indices[pair_starts + 1]
    next_group_rows = row_indices[
        (pair_starts + np.bincount(codes)[codes[pair_starts]]) % len(row_indices)
    ]
    strata, n_pairs = dataset.strata, len(pair_starts)
    distances = ablation.build_stratum_distances(dataset)
    discordances = distances[strata[anchor_rows], strata[same_group_rows]]
    class_frequencies = np.bincount(strata[row_indices], minlength=len(distances)) / len(
        row_indices
    )
    chance_discordance = float(class_frequencies @ distances @ class_frequencies)
    if chance_discordance * n_pairs < MIN_EXPECTED_DISCORDANT_PAIRS:
        return 0.0
    excess_agreement = compare_losses(
        np.full(n_pairs, chance_discordance),
        discordances,
        weights=np.ones(n_pairs),
        cluster_ids=np.arange(n_pairs),
    )
    if not ablation.exceeds_margin(excess_agreement, MIN_KAPPA * chance_discordance):
        return 0.0
    kappa = float(excess_agreement.value / chance_discordance)
    paired_rows = [
        indices[:: n_pairs // MAX_COMPARED_PAIRS + 1]
        for indices in (anchor_rows, same_group_rows, next_group_rows)
    ]
    if candidate.name == UNNAMED_INDEX or len(candidate.key.columns) > 1:
        # Fully identical rows are duplicates or counts, which other checks handle.
        hashes = [hash_feature_rows(dataset.batch[indices]) for indices in paired_rows[:2]]
        if np.mean(hashes[0] == hashes[1]) > MAJORITY_FRACTION:
            return 0.0
    if candidate.is_key_by_name_or_size:
        return kappa
    is_panel = candidate.has_equal_group_sizes or kappa >= CONSTANT_LABEL_KAPPA
    next_discordance = distances[strata[anchor_rows], strata[next_group_rows]].mean()
    kappa_over_next = 1 - discordances.mean() / max(next_discordance, 1e-9)
    if (
        (candidate.has_category_name and not is_panel)
        or (candidate.is_quantity and not is_panel and kappa < MIN_QUANTITY_KAPPA)
        or (candidate.is_numeric and kappa_over_next < MIN_KAPPA)
    ):
        return 0.0
    if (
        candidate.is_quantity
        and candidate.has_many_small_groups
        and kappa_over_next > MIN_QUANTITY_KAPPA
    ):
        return kappa  # The exact value suffices to identify a group.
    rate, has_constant_feature = _measure_reidentification(dataset.batch, candidate, *paired_rows)
    if candidate.is_quantity:  # Rows with close values of any quantity are similar.
        is_group_like, is_panel = candidate.has_equal_group_sizes, False
    else:  # Salary may identify an occupation, but it still varies within one.
        is_group_like = is_panel or candidate.effective_group_count >= HIGH_GROUP_COUNT
    min_rate = MIN_PANEL_REIDENTIFICATION_RATE if is_panel else MIN_REIDENTIFICATION_RATE
    return kappa if (is_group_like or has_constant_feature) and rate >= min_rate else 0.0


def _measure_reidentification(
    batch: FeatureBatch, candidate: GroupCandidate, *row_sets: Array
) -> tuple[float, bool]:
    """Return the group reidentification rate, and whether a numeric feature is constant by group.

    Both use the features other than `candidate`. `row_sets` holds the anchor, same-group and
    next-group row indices.
    """
    layout = batch.layout
    anchor_codes, same_group_codes, next_group_codes = (
        batch[indices].get_codes() for indices in row_sets
    )
    distances = np.abs(
        [anchor_codes - same_group_codes, anchor_codes - next_group_codes], dtype=np.float64
    )
    distances[:, len(layout.numeric_features) :] = distances[:, len(layout.numeric_features) :] > 0
    within_distance, between_distance = distances.mean(axis=2)
    similarity = (between_distance - within_distance) / between_distance.clip(1e-9)
    is_other_feature = np.array(
        [feature.column != candidate.name for feature in layout.coded_features], bool
    )
    is_discriminative = is_other_feature & (similarity >= MIN_WITHIN_GROUP_SIMILARITY)
    # Weight each feature inversely to its within-group variation.
    within_distance, between_distance = (
        similarity * is_discriminative / (within_distance + between_distance / 20 + 1e-9)
    ) @ distances
    reidentification_rate = (
        np.mean(within_distance < between_distance)
        + np.mean(within_distance == between_distance) / 2
    )
    within_match_rate, between_match_rate = (distances == 0).mean(axis=2)
    is_constant = is_other_feature & (within_match_rate - between_match_rate >= 0.5)
    return float(reidentification_rate), bool(is_constant[: len(layout.numeric_features)].any())


def _is_grouped_split_worse(
    candidate: GroupCandidate,
    dataset: Dataset,
    rows: pd.DataFrame,
    leaks: Collection[Hashable],
    significance_level: float,
) -> bool:
    """Return whether grouped folds score significantly worse than random folds.

    An ordinary category would too, through its main effect, so a possible one is left out of both.
    """
    rows = rows[list(candidate.key.columns)][dataset.row_mask]
    row_indices = _sample_groups(factorize_hashes(candidate.key.hash_rows(rows)))
    subset = ablation.build_screening_dataset(dataset, row_indices)
    subset = ablation.drop_columns(subset, {*leaks} - {*candidate.key.columns})
    features = (
        subset if candidate.remains_feature else ablation.drop_columns(subset, [candidate.name])
    )
    control = subset if candidate.is_key_by_name_or_size else features
    grouped = features.apply_split_keys(SplitKeys(rows.iloc[row_indices], candidate.key))
    if grouped.cluster_ids is None or grouped.cluster_ids.max() + 1 < MIN_NAMED_GROUPS:
        return False
    evaluation_set = ablation.build_paired_set(
        grouped, np.arange(len(row_indices)), grouped.cluster_ids
    )
    is_ordinal = ablation.has_ordered_classes(subset)
    # Two folds are fast but memorize less, so a borderline result is retested with four.
    for n_folds in (2, 4):
        grouped_error, control_error = (
            ablation.estimate_relative_error(
                evaluation_set, _predict_out_of_fold(split_dataset, n_folds), is_ordinal=is_ordinal
            )
            for split_dataset in (grouped, control)
        )
        increase = evaluation_set.compare_scores(grouped_error, control_error, significance_level)
        if ablation.exceeds_margin(increase, MIN_ERROR_INCREASE):
            return True
        increase = evaluation_set.compare_scores(
            grouped_error, control_error, ablation.LENIENT_LEVEL
        )
        if increase.high < MIN_ERROR_INCREASE:
            break
    return False


def _predict_out_of_fold(dataset: Dataset, n_folds: int) -> Array:
    """Return out-of-fold probabilities of shape (n_rows, n_classes)."""
    folds = dataset.assign_folds(slice(None), n_folds)
    proba = np.zeros(
        (len(folds), 1 if dataset.options.is_regression else len(dataset.target.classes))
    )
    for fold in range(n_folds):
        validation_indices = np.flatnonzero(folds == fold)
        proba[validation_indices] = ablation.refit_and_predict(
            dataset, folds != fold, validation_indices
        )
    return proba


def _sample_groups(codes: Array) -> Array:
    """Return about `SCREENING_ROWS` row indices, sampling groups and then their rows."""
    rng, n_groups = np.random.default_rng(0), codes.max() + 1
    group_fraction = max(ablation.SCREENING_ROWS / len(codes), MIN_SAMPLED_GROUPS / n_groups)
    row_indices = np.flatnonzero((codes >= 0) & (rng.random(n_groups)[codes] < group_fraction))
    return row_indices[rng.random(len(row_indices)) < ablation.SCREENING_ROWS / len(row_indices)]
