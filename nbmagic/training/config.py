"""Training hyperparameters. Experiments pass a modified copy instead of patching constants."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingConfig:
    """Hyperparameters tuned on real and simulated tables. Gains and tolerances are in nats."""

    # Out-of-fold training uses a sample, which bounds its cost. Its entries number n_rows *
    # n_features * n_scores.
    sample_rows: int = 40_000
    sample_entries: int = 3_200_000  # A narrower table gets more rows at the same cost.
    min_sample_rows: int = 2_000  # Applies at any table width.
    max_sample_rows: int = 300_000
    max_sample_entries: int = 12_000_000  # About 100 MB of floats.
    # Interactions benefit most from more rows, so a model with this many is refitted on a larger
    # sample.
    min_interactions_for_refit: int = 8
    max_refit_entries: int = 24_000_000
    min_refit_size_ratio: float = 1.25  # Below this ratio, the first fit uses the larger sample.
    min_rows_for_folds: int = 20  # Below this, an inner fold is too small for validation.
    max_rows_for_five_folds: int = 8_000  # Above this, three folds are as accurate and faster.

    # Design matrix. Newton's method is cubic in the number of coefficients.
    max_one_hot_categories: int = 64
    max_coefficients: int = 600
    max_inputs: int = 250
    max_cosine_basis_size: int = 6  # Per numeric feature; the bins model finer detail.
    # Total coefficients; above this, a cosine basis costs more than it gains.
    cosine_coefficient_budget: int = 250
    # Above this, a rank input is redundant with the value.
    max_rank_value_correlation: float = 0.93

    # Meta-features. Pseudo-counts shrink a sparse bin toward the class priors.
    pseudo_count: float = 5.0
    fine_pseudo_count: float = 20.0  # Larger, because fine bins are not kernel-smoothed.
    min_fine_bins: int = 8  # With fewer, the fine bins duplicate the coarse bins.
    gaussian_pseudo_count: float = 2.0  # Keeps the variance of a small class above 0.
    max_gaussian_log_ratio: float = 8.0  # Real tails are heavier than Gaussian ones.
    max_individual_weights: int = 100  # More would overfit.
    z_score_margin: float = 1.0  # Added to the expected maximum z-score of noise.

    # Main effects: the coefficients are fitted first, then jointly with the meta-features.
    coef_max_iter: int = 6
    joint_max_iter: int = 6
    min_iter: int = 4  # Of each phase; the penalties are still changing before that.
    tolerance: float = 0.2
    tolerance_per_row: float = 1e-4  # Far below the sampling error of a score.
    learn_penalties: bool = True
    prior_variance: float = 0.05  # Initial value and prior of the learned penalties.
    max_prior_variance: float = 0.5  # Of the score, summed over all inputs of one kind.
    class_covariance_prior_weight: float = 3.0  # In equivalent inputs.
    # The prior variance of a coefficient that adjacent classes share.
    ordinal_variance_fraction: float = 0.8

    # Spike-and-slab prior. The variance of a term is 0 or one of these values.
    term_variances: tuple[float, ...] = (0.03, 0.12, 0.5, 2.0, 8.0, 30.0)
    inactive_pseudo_count: float = 0.5  # Relative to 1 for active features.
    inactive_odds_threshold: float = 1.0  # A feature with higher posterior odds is dropped.
    min_inactive_date_odds: float = 10.0  # Prior odds, for a date or a date component.
    # A meta-feature above this keeps an otherwise inactive feature.
    min_reactivation_z_score: float = 3.0
    min_fine_bins_z_score: float = 2.0  # Fine bins are noisy, so they must be significant.

    # Interactions.
    max_screened_features: int = 40  # Screening is quadratic in this.
    # Coarse, so that entries have enough rows for a chi-squared test.
    screening_bins_per_axis: int = 6
    # Multiplications; rows are subsampled to stay below this.
    max_screening_operations: float = 8e8
    min_screening_rows: int = 1_000
    screening_ridge: float = 2.0  # Downweights nearly empty entries.
    # Without a significant pair, the candidates must reach the first jointly, or one the second.
    min_joint_z_score: float = 1.0
    min_pair_z_score: float = 3.0
    max_joint_test_scores: int = 4  # With more classes, entries are too sparse for that test.
    # (maximum rows, bins per axis)
    interaction_bins_by_rows: tuple[tuple[float, int], ...] = ((1e3, 12), (8e3, 17), (1e99, 33))
    interaction_bandwidth: float = 1 / 16  # As a fraction of an axis, at 2,000 rows.
    # The validation gain required to keep an interaction; lower if it was significant in screening.
    min_interaction_gain: float = 5.0
    min_significant_interaction_gain: float = 2.0
    # In standard errors of the loss; a smaller gain is negligible.
    min_interaction_gain_in_errors: float = 0.05
    # All interactions are kept if together they gain one more standard error, or this much per row.
    all_interactions_gain_per_row: float = 0.004
    # The apparent gain of dozens of null interactions, at any row count.
    spurious_gain: float = 20.0
    optimism_per_weight: float = 0.0  # Subtracted from the gain of all interactions, per weight.

    # Boosting.
    max_boosting_iter: int = 12
    # Bandwidth factor per iteration, from coarse to fine.
    bandwidth_schedule: tuple[float, ...] = (2.7, 1.25, 0.6)
    resume_main_effects: bool = False  # Whether they are boosted again with added interactions.
    main_effect_bins: int = 64
    max_step: float = 2.0  # Newton's method overshoots where the Hessian is near 0.
    ridge: float = 0.2
    # Multiplies the mean Hessian, so the ridge falls as the fit improves.
    ridge_hessian_factor: float = 9.0
    # The fitted step weights interpolate between these.
    sparse_ridges: tuple[float, ...] = (0.05, 0.5)
    step_weight_max_iter: int = 1
    selection_max_iter: int = 2  # For the step weights that measure each interaction's gain.
    weight_precision: float = 15.0  # Shrinks the weight of a table toward the mean of its kind.
    scale_precision: float = 5.0  # Shrinks the factors of earlier iterations toward 1.
    min_gain: float = 1.5  # Per iteration, on the validation rows.
    null_gain_per_weight: float = 0.5  # The expected gain per degree of freedom under the null.
    # Per row; the fixed cost of an iteration counts as two more scores.
    min_gain_per_score: float = 6e-5
    min_residual: float = 0.01  # Rows whose residuals are all smaller are skipped.
    max_validation_scores: int = 24_000  # n_rows * n_scores; sufficient for 100 weights.
    validation_scores_per_row: int = 3  # Raises that limit for a large sample.
    max_table_entries: int = 4_000_000  # Bounds memory use.
    # Unordered classes are treated as ordinal if the first principal component explains this
    # fraction of the score variance.
    min_trend_variance_ratio: float = 0.6

    # Collinear features get equal effects, unless their differences are predictive.
    collinearity_threshold: float = 0.97  # Rank correlation.
    equalization_weight: float = 0.05  # Penalizes unequal terms, relative to a change in their sum.
    # As fractions of their combined gain. Equalization is full below the range, and none above it.
    equalization_loss_range: tuple[float, float] = (0.05, 0.06)
    # The local extrema of a curve are removed if the total KL divergence is below this.
    max_simplification_cost: float = 1.5
    max_simplification_loss_fraction: float = 0.015  # For all curves together.
    # With fewer missing values in training, a missing value contributes 0.
    min_missing_rows: float = 5.0
    # Of texts with no known word, or of rows with a single-fold category.
    min_unknown_fraction: float = 0.05

    def compute_sample_sizes(self, n_rows: int, entries_per_row: int) -> tuple[int, int]:
        """Return the row counts of the default sample and the refit sample, which can be equal."""
        size = max(self.sample_rows, self.sample_entries // entries_per_row)
        size = min(size, self.max_sample_entries // entries_per_row, self.max_sample_rows)
        size = max(size, self.min_sample_rows)
        refit_size = min(self.max_refit_entries // entries_per_row, self.max_sample_rows, n_rows)
        if refit_size < self.min_refit_size_ratio * size:
            size = refit_size = max(size, refit_size)
        return size, refit_size
