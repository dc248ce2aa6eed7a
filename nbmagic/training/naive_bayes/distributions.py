"""Class-conditional distributions of numeric features, their selection, and the `joint` variant."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.packed_terms import LookupScorer, PackedTerms, PolynomialScorer, TermScorer
from nbmagic.parallel import concurrent_cached_property
from nbmagic.training.naive_bayes import families as naive_bayes
from nbmagic.training.numeric_batches import NumericBatch, get_numeric_batches
from nbmagic.training.sufficient_statistics import SufficientStatistics
from nbmagic.training.training_set import TrainingSet

# The log-likelihood gain over the normal distribution required for selection, in nats: (constant,
# per row).
SELECTION_MARGINS = {
    "normal": (0, 0),
    "poisson": (-2, 0),
    "lognormal": (3, 0.005),
    "histogram": (6, 0.02),
}
HISTOGRAM_PSEUDO_COUNT = 5.0
HISTOGRAM_BANDWIDTH_FACTOR = 0.5
MIN_BIN_PROBA = 1e-6


@dataclass(frozen=True)
class CandidateDistributions:
    """The candidate distributions of a `NumericBatch`, fitted per class.

    Leading axes of the arrays, such as folds, are preserved in the results.
    """

    numeric_batch: NumericBatch
    counts: Array  # Shape (..., n_features, n_bins, n_classes).
    moments: Array  # Shape (3, ..., n_features, 1, n_classes).
    size_per_weight: float = 1.0

    @classmethod
    def from_statistics(
        cls,
        numeric_batch: NumericBatch,
        statistics: SufficientStatistics,
        size_per_weight: float = 1.0,
    ) -> "CandidateDistributions":
        moments = np.moveaxis(statistics.moments[..., numeric_batch.indices, None, :], -4, 0)
        counts = statistics.counts.take(numeric_batch.codes, axis=-2)
        return cls(
            numeric_batch, counts * numeric_batch.is_bin[..., None], moments, size_per_weight
        )

    def is_applicable(self, name: str) -> Array:
        """Return a mask of the features that can have the distribution `name`."""
        numeric_batch = self.numeric_batch
        if name == "poisson":
            return numeric_batch.is_count
        return ~np.isnan(numeric_batch.lognormal_locations) | (name != "lognormal")

    def compute_cdf(self, name: str, values: Array) -> Array:
        """Return the CDF at `values`, with shape (..., n_features, n_values, n_classes)."""
        numeric_batch = self.numeric_batch
        if name == "poisson":
            values = values[..., None]
            cdf = special.pdtr(np.floor(values.clip(0)), self.estimate_poisson_rates())
            return cdf * (values >= 0)
        if name == "histogram":
            knots = np.hstack([numeric_batch.low, numeric_batch.coarse_edges, numeric_batch.high])[
                :, None
            ]
            widths = np.diff(knots).clip(np.finfo(float).tiny)
            fractions = (values[..., None] - knots[..., :-1]).clip(0, widths) / widths
            return fractions @ self.estimate_histogram()
        if name == "lognormal":
            positions = self._transform_to_log(values)
            (means, variances) = self._estimate_lognormal()
        else:
            positions = numeric_batch.standardize(values)
            means, variances = naive_bayes.estimate_mean_and_variance(self.moments)
        return special.ndtr((positions[..., None] - means) / np.sqrt(variances))

    def estimate_poisson_rates(self) -> Array:
        """Return the mean count per class, shrunk toward the overall mean by one pseudo-count."""
        center, scale = self.numeric_batch.center[..., None], self.numeric_batch.scale[..., None]
        count, total = self.moments[:2] * self.size_per_weight
        return (center + scale * total / (count + 1)).clip(1e-9)

    def estimate_histogram(self) -> Array:
        """Return smoothed probabilities, shape (..., n_features, n_coarse_bins, n_classes)."""
        numeric_batch, counts = self.numeric_batch, self.coarse_counts
        n_bins = counts.shape[-2]
        n_rows = (
            np.einsum("...bk->...", counts).reshape(-1, len(numeric_batch.features)).max(axis=0)
        )
        kernels = numeric_batch.build_kernels(n_rows, HISTOGRAM_BANDWIDTH_FACTOR)
        # Smooth the ratio to the marginal frequencies, so that a point mass does not leak into
        # adjacent bins.
        frequencies = numeric_batch.coarse_frequencies
        smoothed = (
            _multiply_by_feature(kernels, counts) / (kernels @ frequencies).clip(1e-300)
            + HISTOGRAM_PSEUDO_COUNT
        ) * frequencies
        return smoothed / (np.ones((1, n_bins)) @ smoothed)

    @concurrent_cached_property
    def coarse_counts(self) -> Array:
        return (
            _multiply_by_feature(self.numeric_batch.coarsening_matrix, self.counts)
            * self.size_per_weight
        )

    def compute_bin_log_density(self, name: str) -> Array:
        """Return the log density per fine bin, up to a class-independent term."""
        if name == "histogram":
            return np.log(self.numeric_batch.expand_coarse_bins(self.estimate_histogram()))
        means, variances = self._estimate_lognormal()
        log_values = self._transform_to_log(self.numeric_batch.means)[..., None]
        return -(np.log(variances) + (log_values - means) ** 2 / variances) / 2

    def _transform_to_log(self, values: Array) -> Array:
        numeric_batch = self.numeric_batch
        locations = self.numeric_batch.lognormal_locations[:, None]
        locations = np.where(
            np.isnan(locations), numeric_batch.standardize(numeric_batch.low) - 1, locations
        )
        return np.log((numeric_batch.standardize(values) - locations).clip(1e-300))

    def _estimate_lognormal(self) -> tuple[Array, Array]:
        log_values = self._transform_to_log(self.numeric_batch.means)[:, None]
        return naive_bayes.estimate_mean_and_variance(
            np.stack([log_values**power @ self.counts for power in range(3)])
        )


def _multiply_by_feature(matrices: Array, values: Array) -> Array:
    """Return `matrices @ values`, with one product per feature even if `values` has a fold axis."""
    if values.ndim == 3:
        return matrices @ values
    products = matrices @ np.concatenate(values, axis=2)
    return products.reshape(*products.shape[:2], len(values), -1).transpose(2, 0, 1, 3).copy()


def choose_distributions(training_set: TrainingSet) -> tuple[str, ...]:
    """Return the distribution with the highest out-of-fold likelihood for each numeric feature."""
    layout = training_set.layout
    best_names = [
        "poisson" if feature.family == "multinomial" else "normal"
        for feature in layout.numeric_features
    ]
    for numeric_batch in (
        get_numeric_batches(layout, training_set.n_classes) if training_set.n_folds > 1 else ()
    ):
        scores = _score_distributions(
            CandidateDistributions.from_statistics(
                numeric_batch, training_set.statistics, training_set.size_per_weight
            )
        )
        for index, best_index in zip(numeric_batch.indices, scores.argmax(axis=0), strict=True):
            best_names[index] = [*SELECTION_MARGINS][best_index]
    return tuple(
        feature.distribution or name
        for feature, name in zip(layout.numeric_features, best_names, strict=True)
    )


def _score_distributions(fold_candidates: CandidateDistributions) -> Array:
    """Return out-of-fold log-likelihood minus margin, with shape (n_distributions, n_features)."""
    candidates = replace(
        fold_candidates,
        counts=fold_candidates.counts.sum(axis=0) - fold_candidates.counts,
        moments=fold_candidates.moments.sum(axis=1, keepdims=True) - fold_candidates.moments,
    )
    validation_counts, edges = fold_candidates.coarse_counts, candidates.numeric_batch.coarse_edges
    n_rows = np.einsum("fibk->i", validation_counts)
    scores = np.full((len(SELECTION_MARGINS), len(edges)), -np.inf)
    for feature_scores, (name, (constant_margin, margin_per_row)) in zip(
        scores, SELECTION_MARGINS.items(), strict=True
    ):
        if not (is_applicable := candidates.is_applicable(name)).any():
            continue
        if name == "histogram":
            proba = candidates.estimate_histogram()
        else:
            # The CDF at infinity costs nothing.
            cdf = candidates.compute_cdf(name, np.where(is_applicable[:, None], edges, np.inf))
            proba = np.diff(cdf, axis=-2, prepend=0, append=1)
        log_likelihood = np.einsum(
            "fibk,fibk->i", validation_counts, np.log(proba.clip(MIN_BIN_PROBA))
        )
        feature_scores[is_applicable] = (
            log_likelihood - constant_margin - margin_per_row * n_rows
        )[is_applicable]
    return scores


def fit_joint_model(
    layout: FeatureLayout,
    statistics: SufficientStatistics,
    distributions: tuple[str, ...],
    smoothing: dict[str, tuple[float, str]],
    size_per_weight: float,
) -> PackedTerms:
    """Fit one naive Bayes model on all features.

    `smoothing` maps each family to its alpha and text transform.
    """
    table = np.zeros_like(statistics.counts)
    components: list[TermScorer] = []
    for family, (alpha, text_transform) in smoothing.items():
        components += naive_bayes.build_text_components(
            layout, statistics, family, alpha, text_transform
        )
        feature_slice = layout.get_family_slice(family)
        if feature_slice.stop > len(layout.numeric_features):
            table += naive_bayes.compute_category_log_proba(
                layout, statistics, feature_slice, alpha, np.ones(len(table), bool)
            )

    polynomial = naive_bayes.compute_gaussian_polynomial(statistics.moments)
    for numeric_batch in get_numeric_batches(layout, len(statistics.class_counts)):
        candidates = CandidateDistributions.from_statistics(
            numeric_batch, statistics, size_per_weight
        )
        names = np.array([distributions[index] for index in numeric_batch.indices])
        polynomial[:, :, numeric_batch.indices[names != "normal"]] = 0
        if len(indices := numeric_batch.indices[names == "poisson"]):
            rates = candidates.estimate_poisson_rates()[names == "poisson", 0]
            polynomial[:2, :, indices] = naive_bayes.convert_raw_slopes(
                layout, indices, np.log(rates)
            )
            polynomial[0][:, indices] -= rates.T
        for name in {*names.tolist()} - {"normal", "poisson"}:
            log_density = candidates.compute_bin_log_density(name)[names == name]
            table[numeric_batch.codes[names == name]] = log_density
    for index in range(len(distributions)):
        feature_table = table[layout.get_code_slice(index)]
        missing_counts = statistics.counts[layout.get_code_slice(index)][-2] * size_per_weight
        if missing_counts.any():
            # Shrink toward the overall missing rate, so that small classes are not favored.
            class_counts = statistics.class_counts * size_per_weight
            missing_rate = (
                (missing_counts + 2 * missing_counts.sum() / class_counts.sum())
                / (class_counts + 2)
            ).clip(max=1 - 1e-9)
            feature_table[:-2] += np.log1p(-missing_rate)
            feature_table[-2] = np.log(missing_rate)
    if layout.coded_features:
        components += [LookupScorer(slice(None), table), PolynomialScorer(slice(None), polynomial)]
    return PackedTerms(naive_bayes.compute_log_prior(statistics.class_counts), tuple(components))
