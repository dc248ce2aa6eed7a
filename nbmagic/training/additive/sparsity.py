"""Detecting inactive features with a spike-and-slab prior on whole terms.

The mixture weights of the term variances, including 0, are estimated from the data. Noise features
are therefore dropped next to strong features, while a table of many weak features keeps them all.
"""

from itertools import compress

import numpy as np

from nbmagic.arrays import Array
from nbmagic.training.additive.design_matrix import DesignMatrix
from nbmagic.training.logistic import LogisticSolution
from nbmagic.training.newton_step import constrain_gaussian
from nbmagic.training.training_set import TrainingSet

N_EM_ITER = 15  # The mixture weights need an accuracy of only a few percent.


def find_inactive_features(
    solution: LogisticSolution, design: DesignMatrix, training_set: TrainingSet
) -> list[int]:
    """Return the indices of the inactive features, given a coefficient-only `solution`."""
    config, layout = training_set.config, training_set.layout
    penalty, term_variances = solution.penalty, np.array([0, *config.term_variances])
    means, covariance = solution.coef.flatten(), solution.covariance.copy()
    cholesky_factor = np.linalg.cholesky(penalty.score_precision).T
    features = np.unique(design.feature_indices[1:])
    feature_inputs = [np.flatnonzero(design.feature_indices == feature) for feature in features]

    def compute_likelihoods(input_indices: Array) -> Array:
        """Return the marginal likelihood of each term variance, relative to the maximum.

        `input_indices` has shape (n_features, n_inputs), and the result (n_features, n_variances).
        """
        coef_indices = penalty.coef_indices[input_indices].reshape(len(input_indices), -1)
        precisions = penalty.coef_precision[input_indices]
        scales = np.sqrt(precisions)[:, :, None] * np.eye(input_indices.shape[1])
        whitening = scales[:, :, None, :, None] * cholesky_factor[:, None]
        whitening = whitening.reshape(*coef_indices.shape, -1)
        blocks = covariance[coef_indices[:, :, None], coef_indices[:, None]]
        # The ratio of posterior to prior variance along each eigenvector.
        variance_ratios, eigenvectors = np.linalg.eigh(
            whitening @ blocks @ whitening.swapaxes(1, 2)
        )
        variance_ratios = variance_ratios[:, None].clip(1e-9, 1)
        prior_variances = (design.variances[input_indices] / precisions).sum(axis=1).clip(1e-9)
        factors = (term_variances / prior_variances[:, None])[:, :, None]
        precision_ratios = 1 + factors * (1 / variance_ratios - 1)
        projections = means[coef_indices[:, None]] @ whitening.swapaxes(1, 2) @ eigenvectors
        log_likelihoods = (
            factors * (projections / variance_ratios) ** 2 / precision_ratios
            - np.log(precision_ratios)
        ).sum(axis=2)
        return np.exp((log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)) / 2)

    likelihoods = np.empty((len(features), len(term_variances)))
    sizes = np.array([len(input_indices) for input_indices in feature_inputs])
    for size in set(sizes.tolist()):
        same_size_inputs = [*compress(feature_inputs, sizes == size)]
        likelihoods[sizes == size] = compute_likelihoods(np.array(same_size_inputs))
    prior = np.append(
        config.inactive_pseudo_count,
        np.full(len(term_variances) - 1, 1 / (len(term_variances) - 1)),
    )
    counts = prior
    for _ in range(N_EM_ITER):
        counts = prior + counts * (1 / (likelihoods @ counts) @ likelihoods)

    # A date expands to several features, each of which can be a false positive.
    date_columns = {feature.column for feature in layout.numeric_features if feature.is_date}
    is_date = np.array(
        [layout.coded_features[feature].column in date_columns for feature in features]
    )
    prior_odds = np.maximum(counts[0] / counts[1:].sum(), config.min_inactive_date_odds * is_date)

    def compute_null_bayes_factor(likelihoods: Array) -> Array:
        """Return the Bayes factor in favor of no effect."""
        return likelihoods[..., 0] * counts[1:].sum() / (likelihoods[..., 1:] @ counts[1:] + 1e-30)

    inactive, odds = [], prior_odds * compute_null_bayes_factor(likelihoods)
    for position in np.argsort(-odds, kind="stable")[
        : (odds > config.inactive_odds_threshold).sum()
    ]:
        # Each of two redundant features appears inactive until the other is removed, so retest.
        if (
            prior_odds[position]
            * compute_null_bayes_factor(compute_likelihoods(feature_inputs[position][None])[0])
            > config.inactive_odds_threshold
        ):
            constrain_gaussian(
                means, covariance, penalty.coef_indices[feature_inputs[position]].ravel()
            )
            inactive.append(int(features[position]))
    return inactive
