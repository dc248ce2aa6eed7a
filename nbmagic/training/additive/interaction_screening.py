"""Screening pairs of features for interactions."""

import numpy as np

from nbmagic.arrays import Array
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.training.additive.effects import AdditiveEffects
from nbmagic.training.logistic import LogisticTargets
from nbmagic.training.training_set import TrainingSet

# Of a class's mean Hessian. A row with a smaller residual and Hessian is skipped for that class.
MIN_RELATIVE_DERIVATIVE = 0.01
MIN_HESSIAN = np.float32(1e-6)  # Of an empty bin.


def remove_marginal_effects(residuals: Array, hessians: Array) -> None:
    """Subtract the marginal effects along the last two axes from `residuals`, in place.

    The features were selected for their main effects, which would bias the interaction's gain.
    """
    left, right = (np.ones(size, np.float32) for size in residuals.shape[-2:])
    residuals -= hessians * (left @ residuals / (left @ hessians + MIN_HESSIAN))[..., None, :]
    residuals -= hessians * (residuals @ right / (hessians @ right + MIN_HESSIAN))[..., None]


def map_codes_to_axis_bins(training_set: TrainingSet, index: int, n_bins: int) -> tuple[Array, int]:
    """Return the bin of each code of feature `index`, and the number of ordered bins.

    Numeric features get quantile bins. The most frequent categories get one of the `n_bins` bins
    each, and the rest share the last.
    """
    feature = training_set.layout.coded_features[index]
    if isinstance(feature, NumericFeature):
        bins = feature.binning.merge_bins(n_bins - 1)
        return np.append(bins, [bins[-1] + 1] * 2), int(bins[-1]) + 1
    code_counts = training_set.code_counts[training_set.layout.get_code_slice(index)]
    bin_indices = np.full(len(code_counts), min(n_bins - 1, np.count_nonzero(code_counts)))
    order = np.argsort(-code_counts, kind="stable")
    # Categories tied at the cutoff are all pooled, so that the result does not depend on their
    # names.
    cutoff_count = code_counts[order[n_bins - 1]] if len(code_counts) >= n_bins else 0
    frequent_codes = order[code_counts[order] > cutoff_count]
    bin_indices[frequent_codes] = np.arange(len(frequent_codes))
    return bin_indices, 0


def screen_interactions(
    training_set: TrainingSet,
    targets: LogisticTargets,
    effects: AdditiveEffects,
    max_interactions: int,
) -> tuple[Array, Array]:
    """Return candidate interactions of shape (n_candidates, 2), and a mask of the significant ones.

    Pairs with significant residuals come first, then pairs of the strongest features. The
    significance threshold rises with the number of pairs. Pairs below it are not ranked by their
    residuals, because that selection bias would carry over to the out-of-fold scores. There are no
    candidates if the residuals show no interaction, for any pair or for all pairs jointly.
    """
    config, n_features = training_set.config, len(training_set.layout.coded_features)
    if not max_interactions or min(n_features, config.max_screened_features) < 2:
        return np.zeros((0, 2), np.intp), np.zeros(0, bool)
    effect_sizes = _compute_effect_sizes(training_set, effects)
    strongest = np.argsort(-effect_sizes, kind="stable")[: config.max_screened_features]
    gains, z_scores = _test_residual_interactions(training_set, targets, effects, strongest)
    candidates = strongest[np.column_stack(np.triu_indices(len(strongest), 1))]
    is_significant = z_scores > np.sqrt(2 * np.log(len(candidates) + 1))
    effect_sizes = effect_sizes[candidates].prod(axis=1)
    order = np.lexsort((-effect_sizes, -gains * is_significant))
    order = order[(is_significant | (effect_sizes > 0))[order]][:max_interactions]
    has_power = len(effects.scores) <= config.max_joint_test_scores
    is_null = z_scores[order].sum() < config.min_joint_z_score * np.sqrt(len(order))
    if has_power and is_null and not (is_significant | (z_scores > config.min_pair_z_score)).any():
        order = order[:0]
    return np.sort(candidates[order], axis=1), is_significant[order]


def _compute_effect_sizes(training_set: TrainingSet, effects: AdditiveEffects) -> Array:
    """Return the standard deviation of each coded feature's contribution to the scores."""
    frequencies = (
        training_set.code_counts[:, None] / training_set.total_statistics.class_counts.sum()
    )
    table, starts = effects.compute_code_effects(), training_set.layout.code_offsets[:-1]
    means, squares = (np.add.reduceat(frequencies * table**power, starts) for power in (1, 2))
    return np.sqrt((squares - means**2).clip(0)).mean(axis=1)


def _test_residual_interactions(
    training_set: TrainingSet, targets: LogisticTargets, effects: AdditiveEffects, features: Array
) -> tuple[Array, Array]:
    """Return the excess chi-squared statistic of the residuals, and its z-score.

    Both have one value per pair of `features`, in the order of `np.triu_indices`.
    """
    layout, config = training_set.layout, training_set.config
    n_features, n_bins = len(features), config.screening_bins_per_axis
    n_scores, n_rows = targets.y_true.shape
    max_rows = max(
        config.min_screening_rows,
        config.max_screening_operations / (n_scores * (n_features * n_bins) ** 2),
    )
    rows = slice(None, None, int(np.ceil(n_rows / max_rows)))
    targets, proba = targets[rows], targets.compute_mean(effects.scores[:, rows])
    codes = training_set.sample.get_codes()[:, rows]
    bin_indices = [
        map_codes_to_axis_bins(training_set, index, n_bins)[0].take(
            codes[index] - layout.code_offsets[index]
        )
        for index in features
    ]
    # Shape (n_rows, n_occupied_bins). A binary feature occupies only two of its bins.
    indicator = np.array(bin_indices)[:, None] == np.arange(n_bins)[:, None]
    indicator = indicator.reshape(n_features * n_bins, -1)
    occupied_bins = np.flatnonzero(indicator.any(axis=1))
    indicator = np.ascontiguousarray(indicator[occupied_bins].T)
    # Index into the occupied bins, where the last index is an empty bin.
    positions = np.full((n_features, n_bins), len(occupied_bins))
    positions.flat[occupied_bins] = np.arange(len(occupied_bins))
    first, second = np.triu_indices(n_features, 1)
    entry_indices = positions[first, :, None], positions[second, None]

    def sum_by_entry(values: Array, is_included: Array) -> Array:
        """Sum the nonnegative `values` of the included rows, to shape (n_pairs, n_bins, n_bins)."""
        scaled = indicator[is_included] * np.sqrt(values[is_included], dtype=np.float32)[:, None]
        sums = np.zeros((len(occupied_bins) + 1,) * 2, np.float32)
        sums[:-1, :-1] = scaled.T @ scaled  # A symmetric product takes half the time.
        return sums[entry_indices]

    chi_squared, mean, variance = np.zeros((3, len(first)))
    for y_true, class_proba in zip(targets.y_true, proba, strict=True):
        errors, row_hessians = y_true - class_proba, targets.compute_hessian(class_proba)
        mean_hessian = row_hessians @ targets.weights / targets.weights.sum()
        is_active = np.maximum(abs(errors), row_hessians) > MIN_RELATIVE_DERIVATIVE * mean_hessian
        errors = errors * targets.weights
        residuals = sum_by_entry(errors, is_active & (errors > 0))
        residuals -= sum_by_entry(-errors, is_active & (errors < 0))
        hessians = sum_by_entry(row_hessians.clip(1e-10) * targets.weights, is_active)
        remove_marginal_effects(residuals, hessians)
        dof_fraction = np.ones(len(first))
        for axis_totals in (np.einsum("pij->pi", hessians), np.einsum("pij->pj", hessians)):
            dof_fraction *= 1 - 1 / np.count_nonzero(axis_totals, axis=1).clip(1)
        inverse_hessians = 1 / (hessians + config.screening_ridge)
        expected = hessians * inverse_hessians
        chi_squared += np.einsum("pij,pij->p", residuals**2, inverse_hessians)
        mean += np.einsum("pij->p", expected) * dof_fraction
        variance += 2 * np.einsum("pij,pij->p", expected, expected) * dof_fraction
    # The Wilson-Hilferty cube root is approximately normal even for few degrees of freedom.
    cube_root_variance = (variance + 0.2) / (9 * (mean + 0.1) ** 2)
    return chi_squared - mean, (
        np.cbrt(chi_squared / (mean + 0.1)) - 1 + cube_root_variance
    ) / np.sqrt(cube_root_variance)
