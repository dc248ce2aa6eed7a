"""The features of a training set on their supervised bins, and the priors of their scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.terms import TableTerm
from nbmagic.preprocessing.features import CategoricalFeature, DiscreteFeature, NumericFeature
from nbmagic.preprocessing.schema import Schema
from nbmagic.training.binned import supervised_bins
from nbmagic.training.binned.supervised_bins import sum_by_bin
from nbmagic.training.training_set import TrainingSet

PSEUDO_COUNT = 8.0  # Rows at the class priors that each bin's weight of evidence includes.
# Prior standard deviations: of the factor on the weight of evidence, and of one bin's own score.
EVIDENCE_PRIOR_STD, BIN_PRIOR_STD = 0.5, 0.1


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """A feature's bins: its value bins, then missing, then unseen or each special value."""

    feature: DiscreteFeature
    bin_by_code: Array
    counts: Array  # Shape (n_bins, n_classes), in effective rows.
    direction: int  # +1 or -1 under `monotone`, else 0.
    # The special values of a numeric column. Code 0 means none; `feature` is missing for the rest.
    special_feature: CategoricalFeature | None = None

    @property
    def missing_bin(self) -> int:
        return int(self.bin_by_code[self.feature.n_value_codes])

    @property
    def axis_size(self) -> int:
        """The number of bins without those of special values."""
        return int(self.bin_by_code.max()) + 1

    @property
    def is_ordered(self) -> bool:
        return bool(self.direction) or isinstance(self.feature, NumericFeature)

    @property
    def is_observed(self) -> Array:
        """A mask of the bins that get a score: the value bins, and any other with a row."""
        return (np.arange(len(self.counts)) < self.missing_bin) | self.counts.any(axis=1)

    def assign_bins(self, batch: FeatureBatch, *, splits_missing: bool = True) -> Array:
        """Return each row's bin. Unless `splits_missing`, special values are in the missing bin."""
        index = batch.layout.feature_indices[self.feature]
        bins = self.bin_by_code[batch.get_codes()[index] - batch.layout.code_offsets[index]]
        if self.special_feature and splits_missing:
            bins += batch.values[self.special_feature]
        return bins

    def compute_evidence(self) -> Array:
        """Return each bin's log-likelihood ratio against all rows, by class."""
        priors = (self.counts.sum(axis=0) / self.counts.sum()).clip(1e-12)
        row_counts = self.counts.sum(axis=1, keepdims=True)
        return np.log((self.counts / priors + PSEUDO_COUNT) / (row_counts + PSEUDO_COUNT))

    def build_basis(self) -> tuple[Array, Array]:
        """Return a basis of the bin scores, and a mask of the columns that need coefficients >= 0.

        The basis has shape (n_bins, n_coefficients), and is scaled for a standard normal prior.
        """
        evidence, frequencies = self.compute_evidence(), self.counts.sum(axis=1) / self.counts.sum()
        evidence -= evidence.mean(axis=1, keepdims=True)
        evidence *= 2 * EVIDENCE_PRIOR_STD / np.sqrt(evidence.shape[1])
        n_value_bins, own_scores = self.missing_bin, np.eye(len(evidence))
        is_nonnegative = np.zeros(len(evidence) + evidence.shape[1], bool)
        if self.is_ordered:
            # Steps, so that adjacent bins have similar scores. The first is the level of all.
            own_scores[:n_value_bins, :n_value_bins] = np.tri(n_value_bins)
        basis = np.hstack([BIN_PRIOR_STD * own_scores, evidence])
        if self.direction:
            # The evidence can contradict the constraint, so it only widens the prior of each step.
            steps = np.diff(evidence[:n_value_bins], axis=0, prepend=0)
            changes = np.vstack([steps, evidence[n_value_bins:]])
            stds = BIN_PRIOR_STD + 2 * np.linalg.norm(changes, axis=1)
            basis, is_nonnegative = self.direction * stds * own_scores, is_nonnegative[: len(stds)]
            is_nonnegative[1:n_value_bins] = True
        return (basis - frequencies @ basis) * self.is_observed[:, None], is_nonnegative

    def build_terms(self, scores: Array) -> Iterator[TableTerm]:
        """Yield the terms for `scores` of shape (n_bins, n_outputs)."""
        frequencies, n_bins = self.counts.sum(axis=1) / self.counts.sum(), self.axis_size
        own_frequencies = np.append(frequencies[: n_bins - 1], frequencies[n_bins - 1 :].sum())
        yield TableTerm((self.feature,), (self.bin_by_code,), scores[:n_bins], own_frequencies)
        if self.special_feature:
            special_frequencies = np.r_[frequencies[:n_bins].sum(), frequencies[n_bins:], 0, 0]
            offsets = np.pad(scores[n_bins - 1 :] - scores[n_bins - 1], [(0, 2), (0, 0)])
            index_by_code = (np.arange(len(offsets)),)
            yield TableTerm((self.special_feature,), index_by_code, offsets, special_frequencies)


def bin_features(
    training_set: TrainingSet, schema: Schema, counts: Array, max_bins: int
) -> list[BinnedFeature]:
    """Learn the bins from `counts`, of shape (n_codes, n_classes). Omit features with one bin."""
    layout, constraints = training_set.layout, training_set.constraints
    special_features = {x.features[0]: x.special_feature for x in schema.columns if x.features}
    omitted: set[DiscreteFeature | None] = {*special_features.values()}
    omitted |= (
        {layout.coded_features[x] for x in constraints.cyclic_features} if constraints else set()
    )
    binned_features = []
    for index, feature in enumerate(layout.coded_features):
        code_counts = counts[layout.get_code_slice(index)]
        if feature in omitted:
            continue
        value_counts = code_counts[: feature.n_value_codes]
        limits = max_bins, supervised_bins.MIN_BIN_FRACTION * code_counts.sum()
        direction = constraints.directions.get(index, 0) if constraints else 0
        is_numeric = isinstance(feature, NumericFeature)
        if isinstance(feature, NumericFeature) and feature.has_fixed_bins:
            bins = np.arange(len(value_counts))
        elif constraints and direction:
            class_signs = direction * constraints.contrasts.sum(axis=1)
            class_signs = np.r_[0, class_signs] if len(class_signs) == 1 else class_signs
            bins = supervised_bins.merge_ordered_codes(value_counts, *limits, class_signs)
        elif is_numeric:
            bins = supervised_bins.merge_ordered_codes(value_counts, *limits)
        else:
            bins = supervised_bins.merge_categories(value_counts, *limits)
        missing_bin = bins.max() + 1
        bin_by_code = np.r_[bins, missing_bin, missing_bin if is_numeric else missing_bin + 1]
        bin_counts = sum_by_bin(code_counts, bin_by_code)
        if special_feature := special_features.get(feature):
            special_slice = layout.get_code_slice(layout.feature_indices[special_feature])
            special_counts = counts[special_slice][1 : special_feature.n_value_codes]
            bin_counts[-1] = (bin_counts[-1] - special_counts.sum(axis=0)).round(6).clip(0)
            bin_counts = np.vstack([bin_counts, special_counts])
        binned = BinnedFeature(feature, bin_by_code, bin_counts, direction, special_feature)
        if binned.is_observed.sum() > 1:
            binned_features.append(binned)
    return binned_features
