"""The design matrix: inputs with one coefficient per class, which correct double counting."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from nbmagic.arrays import Array
from nbmagic.parallel import concurrent_cached_property
from nbmagic.preprocessing.features import NumericFeature
from nbmagic.training.logistic import LogisticTargets
from nbmagic.training.smoothing import build_cosine_basis, compute_midranks
from nbmagic.training.training_set import TrainingSet

INTERCEPT, VALUE, ONE_HOT, RANK, COSINE, PRINCIPAL_COMPONENT = range(6)
# Clipped at each end, so that outliers do not set the period of the cosine basis.
TAIL_FRACTION = 0.005


@dataclass(frozen=True)
class DesignMatrix:
    """The inputs of the linear part of the model, and their mapping back to features."""

    matrix: Array  # Shape (n_inputs, n_rows).
    variances: Array
    kinds: Array
    feature_indices: Array  # Inputs with the same kind and feature share a penalty.
    # Each source is (coded feature index, value per code), or (numeric feature index, None).
    sources: list[tuple[int, Array | None]]
    direct_sources: Array  # The sources used directly as inputs, after the intercept.
    components: Array | None  # Shape (n_components, n_sources): the remaining inputs.

    @concurrent_cached_property
    def leverage(self) -> Array:
        """Approximate leverage of each row, from rare categories and multivariate outliers."""
        is_one_hot = self.kinds == ONE_HOT
        # A one-hot input equals its square, and its variance is about its frequency if that is low.
        inverse_counts = is_one_hot / (self.variances * self.matrix.shape[1] + 1)
        values = self.matrix[self.kinds == VALUE]
        gram_matrix = (values @ values.T).astype(np.float64)
        cholesky_factor = np.linalg.cholesky(
            gram_matrix + np.diag(1e-5 * gram_matrix.diagonal() + 1)
        )
        whitened = np.linalg.inv(cholesky_factor).astype(np.float32) @ values
        return inverse_counts.astype(np.float32) @ self.matrix + np.einsum(
            "in,in->n", whitened, whitened
        )

    def select_inputs(self, input_mask: Array) -> "DesignMatrix":
        """Return the inputs selected by `input_mask`.

        The design must have no principal components.
        """
        if input_mask.all():
            return self
        return replace(
            self,
            matrix=self.matrix[input_mask],
            variances=self.variances[input_mask],
            kinds=self.kinds[input_mask],
            feature_indices=self.feature_indices[input_mask],
            direct_sources=self.direct_sources[input_mask[1:]],
        )

    def compute_source_coef(self, coef: Array) -> Array:
        """Map `coef` to shape (n_sources, n_scores), without the intercept."""
        source_coef = np.zeros((len(self.sources), len(coef)))
        source_coef[self.direct_sources] = coef.T[1 : 1 + len(self.direct_sources)]
        if self.components is not None:
            source_coef += self.components.T @ coef.T[1 + len(self.direct_sources) :]
        return source_coef


def build_design_matrix(
    training_set: TrainingSet, targets: LogisticTargets, seed: int | None
) -> DesignMatrix:
    """Build the design matrix of the sample, using principal components if it is too wide."""
    layout, sample, config = training_set.layout, training_set.sample, training_set.config
    is_observed = training_set.code_counts > 0
    input_specs = [
        (index, kind, code_values)
        for index in range(len(layout.coded_features))
        for kind, code_values in _list_sources(
            training_set, index, is_observed[layout.get_code_slice(index)]
        )
    ]
    max_inputs = max(0, min(config.max_inputs, config.max_coefficients // len(targets.y_true) - 1))
    n_spare_inputs = min(max_inputs, config.cosine_coefficient_budget // len(targets.y_true)) - len(
        input_specs
    )
    n_basis = min(
        config.max_cosine_basis_size, n_spare_inputs // max(len(layout.numeric_features), 1)
    )
    for index in range(len(layout.numeric_features) if n_basis > 0 else 0):
        input_specs += [
            (index, COSINE, basis_function)
            for basis_function in _build_cosine_inputs(training_set, index, n_basis)
        ]
    matrix = np.empty((1 + len(input_specs), sample.n_rows), np.float32)
    matrix[0], start = 1, 1
    z_scores = sample.get_z_scores()[0].astype(np.float32)
    bounds = np.array([layout.min_z_scores, layout.max_z_scores], np.float32)[..., None]
    z_scores.clip(*bounds, out=z_scores)
    for (index, kind), group in groupby(input_specs, key=lambda spec: spec[:2]):
        table = np.array([code_values for *_, code_values in group])
        rows, start = matrix[start : start + len(table)], start + len(table)
        if kind == VALUE:
            rows[0] = z_scores[index]
            continue
        codes = sample.get_codes()[index] - layout.code_offsets[index]
        if kind == ONE_HOT:
            np.equal(
                codes.astype(np.int32), table.argmax(axis=1).astype(np.int32)[:, None], out=rows
            )
        else:
            table.astype(np.float32).take(codes, axis=1, out=rows, mode="clip")
    sources = [(index, code_values) for index, _, code_values in input_specs]
    feature_indices, kinds = np.array([(-1, INTERCEPT)] + [spec[:2] for spec in input_specs]).T
    if len(input_specs) <= max_inputs:
        return DesignMatrix(
            matrix,
            _compute_variances(matrix),
            kinds,
            feature_indices,
            sources,
            np.arange(len(input_specs)),
            None,
        )

    # Selecting the best inputs by the labels would be optimistically biased. Keep only the
    # significant ones, and replace the rest by their principal components.
    z_scores = _compute_max_z_scores(matrix[1:], targets)
    max_null_z_score = np.sqrt(2 * np.log(len(input_specs) * len(targets.y_true)))
    n_significant = np.count_nonzero(z_scores > max_null_z_score + config.z_score_margin)
    direct_sources = np.sort(
        np.argsort(-z_scores, kind="stable")[: min(n_significant, max_inputs // 2)]
    )
    components = _compute_principal_components(
        matrix[1:], direct_sources, min(max_inputs - len(direct_sources), sample.n_rows), seed
    )
    input_indices = np.append([0], direct_sources + 1)
    matrix = np.vstack([matrix[input_indices], components @ matrix[1:]])
    return DesignMatrix(
        matrix,
        _compute_variances(matrix),
        np.append(kinds[input_indices], np.full(len(components), PRINCIPAL_COMPONENT)),
        np.append(feature_indices[input_indices], np.full(len(components), -1)),
        sources,
        direct_sources,
        components,
    )


def _compute_variances(matrix: Array) -> Array:
    uniform_weights = np.full(matrix.shape[1], 1 / matrix.shape[1], np.float32)
    squares = (matrix[:, None] @ matrix[:, :, None]).ravel() / matrix.shape[1]
    return (squares - (matrix @ uniform_weights) ** 2).clip(0)


def _list_sources(
    training_set: TrainingSet, index: int, is_observed: Array
) -> list[tuple[int, Array | None]]:
    """Return the (kind, value per code) inputs of feature `index`, except its cosine basis."""
    feature = training_set.layout.coded_features[index]
    codes = np.arange(len(is_observed))
    if not isinstance(feature, NumericFeature):
        is_low_cardinality = feature.n_value_codes <= training_set.config.max_one_hot_categories
        return [(ONE_HOT, row) for row in codes[is_observed & is_low_cardinality, None] == codes]
    binning = feature.binning
    sources: list[tuple[int, Array | None]] = [(VALUE, None)]
    if is_observed[-2]:
        sources.append((ONE_HOT, codes == feature.n_value_codes))
    if binning.rank_correlation < training_set.config.max_rank_value_correlation:
        # Normal scores, which equal the logarithm of a lognormal variable up to scale.
        normal_scores = ndtri(
            compute_midranks(binning.frequencies).clip(TAIL_FRACTION / 10, 1 - TAIL_FRACTION / 10)
        )
        sources.append((RANK, np.append(_standardize(normal_scores, binning.frequencies), [0, 0])))
    return sources


def _standardize(values: Array, frequencies: Array) -> Array:
    centered = values - frequencies @ values
    return centered / (np.sqrt(frequencies @ centered**2) or 1)


def _build_cosine_inputs(training_set: TrainingSet, index: int, n_basis: int) -> Array:
    """Return a cosine basis of shape (n_basis, n_codes), scaled by 1 / frequency.

    The scaling makes a single ridge penalty favor smoothness. The basis is defined on the mean of
    rank and value, which compresses sparse tails. The linear trend is projected out and left to the
    slopes, which alone extrapolate beyond the range of these rows.
    """
    binning = training_set.layout.numeric_features[index].binning
    # Not the binning's frequencies: the basis must be flat where these rows have no values, such as
    # in a later period.
    frequencies = training_set.code_counts[training_set.layout.get_code_slice(index)][:-2]
    frequencies = frequencies / (frequencies.sum() or 1)
    ranks = compute_midranks(frequencies)
    values = (binning.bin_means - binning.mean) / binning.std
    values = values.clip(*np.interp([TAIL_FRACTION, 1 - TAIL_FRACTION], ranks, values))
    positions = (ranks + (values - values[0]) / (np.ptp(values) or 1)) / 2
    basis = build_cosine_basis(positions, min(n_basis, len(ranks) - 1))
    trend = _standardize(positions, frequencies)
    basis -= np.outer(basis @ (frequencies * trend), trend)
    centered = np.zeros((len(basis), len(ranks) + 2))
    centered[:, :-2] = basis - (basis @ frequencies)[:, None]
    return centered * np.sqrt(2) / np.arange(1, len(basis) + 1)[:, None]


def _compute_max_z_scores(inputs: Array, targets: LogisticTargets) -> Array:
    """Return the maximum absolute z-score of each input over the classes."""
    weights = targets.weights
    class_priors = targets.y_true @ weights / weights.sum()
    gradients = inputs @ ((targets.y_true - class_priors[:, None]) * weights).T
    sums_of_squares = (
        np.einsum("in,in,n->i", inputs, inputs, weights) - (inputs @ weights) ** 2 / weights.sum()
    )
    variances = np.outer(sums_of_squares.clip(0), targets.compute_variance(class_priors))
    return (abs(gradients) / np.sqrt(variances + 1)).max(axis=1)


def _compute_principal_components(
    inputs: Array, excluded_indices: Array, n_components: int, seed: int | None
) -> Array:
    """Approximate the leading principal components by one power iteration from random rows."""
    centered = inputs - inputs.mean(axis=1, keepdims=True)
    centered[excluded_indices] = 0
    rows = np.random.default_rng(seed).permutation(inputs.shape[1])[:n_components]
    sketch = _orthonormalize(centered.take(rows, axis=1).T)
    return _orthonormalize(sketch @ centered @ centered.T)


def _orthonormalize(vectors: Array) -> Array:
    """Orthonormalize the rows by Cholesky QR. A row that depends on earlier ones becomes near 0."""
    vectors = vectors.astype(np.float64)
    gram_matrix = vectors @ vectors.T
    gram_matrix += np.diag(1e-10 * gram_matrix.diagonal() + 1e-20)
    factor = np.linalg.cholesky(gram_matrix)
    return solve_triangular(factor, vectors, lower=True, check_finite=False).astype(np.float32)
