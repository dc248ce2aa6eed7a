"""Partial dependence: the mean prediction over rows, with one feature set to each of its values."""

from collections.abc import Iterable, Mapping

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import AdditiveHead, Head
from nbmagic.preprocessing.features import DiscreteFeature, Feature, NumericFeature
from nbmagic.summary.profiles import FeatureProfile

# Feature -> shape (n_value_codes + 1, n_outputs); the last code is the missing value. The entries
# of a category or label that was not evaluated are NaN.
PartialDependence = dict[Feature, Array]

MAX_FEATURES = 40
MAX_GRID_CODES = 24
N_BACKGROUND_ROWS = 200
MAX_LABELS = 6  # Each label of a multilabel target has its own head to evaluate.


def compute_partial_dependence(
    model: FittedModel,
    batch: FeatureBatch,
    weights: Array,
    profiles: Iterable[FeatureProfile],
    class_frequencies: Array,
) -> PartialDependence:
    """Return the partial dependence on the features of the first `profiles` that have a term.

    Predictions exclude the prior correction, so they compare with the rates in the training rows.
    For a multilabel target, only the positive and the most frequent labels are evaluated.
    """
    outcome = model.outcome
    priorities = class_frequencies + (np.arange(outcome.n_classes) == outcome.positive)
    label_indices = np.argsort(-priorities, kind="stable")[:MAX_LABELS].tolist()
    head_indices = label_indices if outcome.is_multilabel else [0]
    heads = [model.heads[index] for index in head_indices]
    terms = (term for head in heads for family in head.families.values() for term in family.terms)
    used_features = {feature for term in terms for feature in term.features}
    grids = [
        (profile.feature, _select_grid_codes(profile.feature, profile.display_bins >= 0))
        for main_profile in profiles
        for profile in (main_profile, *main_profile.derived_profiles)
        if isinstance(profile.feature, DiscreteFeature)
        and profile.feature in used_features
        and (profile.display_bins >= 0).any()
    ][:MAX_FEATURES]
    if not grids:
        return {}
    predictions = outcome.assemble_proba([head.predict_proba(batch) for head in heads])
    row_indices, row_weights = _sample_background_rows(predictions, weights)
    background = batch[row_indices]
    tables: PartialDependence = {
        feature: np.full((feature.n_value_codes + 1, outcome.n_outputs), np.nan)
        for feature, _ in grids
    }
    outputs = head_indices if outcome.is_multilabel else range(outcome.n_outputs)
    predictors = [_GridPredictor(head, background) for head in heads]
    for feature, codes in grids:
        means = [predictor.predict_grid(feature, codes) @ row_weights for predictor in predictors]
        for output, values in zip(outputs, outcome.assemble_proba(means).T, strict=True):
            tables[feature][codes, output] = values
            if isinstance(feature, NumericFeature):
                bin_means = feature.binning.bin_means
                tables[feature][:-1, output] = np.interp(
                    bin_means, bin_means[codes[:-1]], values[:-1]
                )
    return tables


def get_representative_values(feature: DiscreteFeature, codes: Array) -> Array:
    """Return one feature value for each of `codes`."""
    if isinstance(feature, NumericFeature):
        return np.append(feature.binning.bin_means, np.nan)[codes]
    return codes


def _select_grid_codes(feature: DiscreteFeature, is_visible: Array) -> Array:
    """Return evenly spaced bins or the most frequent visible categories, then the missing code."""
    n_codes = feature.n_value_codes
    if isinstance(feature, NumericFeature):
        codes = np.linspace(0, n_codes - 1, MAX_GRID_CODES).round().astype(np.intp)
    else:
        frequencies = feature.frequencies[:n_codes] * is_visible[:n_codes]
        codes = np.argsort(-frequencies, kind="stable")[:MAX_GRID_CODES]
    return np.append(np.unique(codes), n_codes)


def _sample_background_rows(predictions: Array, weights: Array) -> tuple[Array, Array]:
    """Return row indices and their normalized weights, by systematic importance sampling.

    Rows are ordered by prediction, and those of a rare class are oversampled, so that few rows
    reproduce the mean prediction of every class.
    """
    magnitudes = abs(predictions)
    relative_magnitudes = magnitudes / np.average(magnitudes, 0, weights).clip(1e-300)
    sampling_rates = 1 + relative_magnitudes.mean(axis=1)
    order = np.lexsort((relative_magnitudes.max(axis=1), relative_magnitudes.argmax(axis=1)))
    cumulative_rates = (weights * sampling_rates)[order].cumsum()
    positions = (np.arange(N_BACKGROUND_ROWS) + 0.5) / N_BACKGROUND_ROWS * cumulative_rates[-1]
    row_indices = order[cumulative_rates.searchsorted(positions)]
    row_weights = 1 / sampling_rates[row_indices]
    return row_indices, row_weights / row_weights.sum()


class _GridPredictor:
    """Predicts `background` with one feature replaced, recomputing only that feature's terms."""

    def __init__(self, head: Head, background: FeatureBatch) -> None:
        self._head, self._background = head, background
        self._scores = {
            name: family.compute_scores(background) for name, family in head.families.items()
        }

    def predict_grid(self, feature: DiscreteFeature, codes: Array) -> Array:
        """Return predictions of shape (n_outputs, len(codes), n_rows)."""
        family_predictions = {
            name: self._predict_family(family, self._scores[name], feature, codes)
            for name, family in self._head.families.items()
        }
        predictions = self._head.combine_proba(family_predictions)
        return predictions.reshape(-1, len(codes), self._background.n_rows)

    def _predict_family(
        self, family: AdditiveHead, row_scores: Array, feature: DiscreteFeature, codes: Array
    ) -> Array:
        """Return predictions of shape (n_outputs, len(codes) * n_rows)."""
        row_values: Mapping[Feature, Array] = self._background.values
        grid_values, n_rows = get_representative_values(feature, codes), self._background.n_rows
        scores = np.repeat(row_scores[:, None], len(codes), axis=1)
        for term in (term for term in family.terms if feature in term.features):
            inputs = {x: np.tile(row_values[x], len(codes)) for x in term.features if x != feature}
            inputs[feature] = grid_values.repeat(n_rows) if inputs else grid_values
            scores += term.compute_contributions(inputs).T.reshape(len(scores), len(codes), -1)
            scores -= term.compute_contributions(row_values).T[:, None]
        return family.apply_inverse_link(scores.reshape(len(scores), -1))
