"""How far a change in one feature's distribution moves a model's class scores."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.heads import Head, MixtureHead, StackingHead
from nbmagic.model.regression import LinearStackingHead, RegressionHead
from nbmagic.model.terms import TableTerm, Term, TextTerm
from nbmagic.preprocessing.features import Feature, NumericFeature


class ScoreSensitivity:
    """The terms of `heads` by feature. They are indexed lazily, as most batches need none."""

    def __init__(self, heads: tuple[Head, ...]) -> None:
        self._heads = heads

    def measure_score_change(self, feature: Feature, frequency_changes: Array) -> float:
        """Return the mean absolute change in log-odds, for the class or label that moves most.

        `frequency_changes` has one entry per code or word of `feature`.
        """
        change_by_head: dict[int, Array] = defaultdict(lambda: np.zeros(1))
        for head_index, family_weight, term in self._terms_by_feature[feature]:
            term_change = family_weight * _measure_term_change(term, feature, frequency_changes)
            change_by_head[head_index] = change_by_head[head_index] + term_change
        change = max((float(change.max()) for change in change_by_head.values()), default=0.0)
        return change / self._score_scale

    @cached_property
    def _score_scale(self) -> float:
        """1 for log-odds; for a regression, the standard deviation of the sum of its terms."""
        if not isinstance(head := self._heads[0], RegressionHead):
            return 1.0
        listings = (term.to_listing() for term in head.terms)
        variances = (np.nansum(x.frequencies * x.contributions[:, 0] ** 2) for x in listings)
        return float(np.sqrt(sum(variances))) or 1.0

    @cached_property
    def _terms_by_feature(self) -> dict[Feature, list[tuple[int, float, Term]]]:
        terms_by_feature = defaultdict(list)
        for head_index, head in enumerate(self._heads):
            for name, family in head.families.items():
                family_weight = _get_family_weight(head, name)
                for term in family.terms:
                    for feature in term.features:
                        terms_by_feature[feature].append((head_index, family_weight, term))
        return terms_by_feature


def _get_family_weight(head: Head, family: str) -> float:
    """Return the approximate slope of the head's log-odds in those of `family`."""
    if isinstance(head, MixtureHead):
        return head.weights[family]
    if isinstance(head, LinearStackingHead):
        return 1 / len(head.families)
    if isinstance(head, StackingHead):
        # The inputs are probabilities, whose slope in their log-odds is at most 1/4.
        return float(np.ptp(_to_log_odds(head.coefficients[family].T), axis=0).max()) / 4
    return 1.0


def _measure_term_change(term: Term, feature: Feature, frequency_changes: Array) -> Array:
    """Return the Wasserstein distance between the term's old and new contributions, per class."""
    if isinstance(term, TextTerm):
        word_contributions = term.to_listing().contributions[:-1]
        return abs(frequency_changes) @ abs(_to_log_odds(word_contributions))
    # Contributions have shape (n_codes, n_bins of an interaction's other feature, n_classes).
    if isinstance(term, TableTerm):
        axis = term.features.index(feature)
        scores = np.moveaxis(term.scores, axis, 0)[term.index_by_code[axis]]
        scores = scores.reshape(len(scores), -1, scores.shape[-1])
        other_frequencies = term.frequencies.sum(axis=axis).ravel()
    else:
        assert isinstance(feature, NumericFeature)
        # NaN stands for the missing and the unseen code.
        values = np.append(feature.binning.bin_means, [np.nan, np.nan])
        scores, other_frequencies = term.compute_contributions({feature: values})[:, None], [1]
    log_odds = _to_log_odds(scores)
    cdf_changes = frequency_changes[log_odds.argsort(axis=0)].cumsum(axis=0)[:-1]
    distances = (abs(cdf_changes) * np.diff(np.sort(log_odds, axis=0), axis=0)).sum(axis=0)
    return np.average(distances, axis=0, weights=other_frequencies)


def _to_log_odds(scores: Array) -> Array:
    """Return each class's score minus the mean of the other classes, along the last axis."""
    if (n_classes := scores.shape[-1]) == 1:  # A regression's one output.
        return scores
    return (scores - scores.mean(axis=-1, keepdims=True)) * n_classes / (n_classes - 1)
