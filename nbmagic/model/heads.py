"""Output heads, which map terms to probabilities directly or by combining families.

Scores and probabilities have shape (n_classes, n_rows).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.bulk_scoring import MIN_BULK_BATCH_ROWS, BulkScorer
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.model.packed_terms import (
    PackedTerms,
    compute_softmax,
    compute_softmax_inplace,
    pack_terms,
)
from nbmagic.model.terms import Term


@dataclass(frozen=True, eq=False)
class AdditiveHead:
    """Class scores as an intercept plus terms: one family, `joint` or `column_stacked`."""

    layout: FeatureLayout
    intercept: Array
    terms: tuple[Term, ...]

    @property
    def families(self) -> dict[str, "AdditiveHead"]:
        """The additive components by family name: here, this head under the empty name."""
        return {"": self}

    def combine_proba(self, family_proba: Mapping[str, Array]) -> Array:
        return family_proba[""]

    def predict_proba(self, batch: FeatureBatch) -> Array:
        # Ensemble variants share their families, so each family is scored once per batch.
        return batch.get_cached(self, lambda: self._compute_proba(batch))

    def compute_scores(self, batch: FeatureBatch) -> Array:
        return self._packed_terms.compute_scores(batch)

    def apply_inverse_link(self, scores: Array) -> Array:
        """Return the predictions for `scores`, which may be overwritten."""
        return compute_softmax_inplace(scores)

    def _compute_proba(self, batch: FeatureBatch) -> Array:
        # Above a few hundred columns, batches are small and the bulk scorer's Python overhead
        # exceeds its gain.
        if batch.is_bulk and batch.n_rows >= MIN_BULK_BATCH_ROWS:
            return self._bulk_scorer.predict_proba(batch)
        return self.apply_inverse_link(self.compute_scores(batch))

    @cached_property
    def _bulk_scorer(self) -> BulkScorer:
        return BulkScorer(self.intercept, self.terms)

    @cached_property
    def _packed_terms(self) -> PackedTerms:
        return pack_terms(self.layout, self.intercept, self.terms)


@dataclass(frozen=True, eq=False)
class MixtureHead:
    """A weighted mean of the families' probabilities. Contributions sum to the probability."""

    families: dict[str, AdditiveHead]
    weights: dict[str, float]

    def compute_family_contributions(self, family_proba: Mapping[str, Array]) -> dict[str, Array]:
        return {name: weight * family_proba[name] for name, weight in self.weights.items()}

    def combine_proba(self, family_proba: Mapping[str, Array]) -> Array:
        total, *contributions = self.compute_family_contributions(family_proba).values()
        for contribution in contributions:
            total += contribution
        return total

    def predict_proba(self, batch: FeatureBatch) -> Array:
        return self.combine_proba(predict_family_proba(self, batch))


@dataclass(frozen=True, eq=False)
class StackingHead:
    """Logistic regression on the families' probabilities. Contributions sum to the score."""

    families: dict[str, AdditiveHead]
    coefficients: dict[str, Array]  # family -> shape (n_output_classes, n_input_classes)
    intercept: Array

    def compute_family_contributions(self, family_proba: Mapping[str, Array]) -> dict[str, Array]:
        return {name: matrix @ family_proba[name] for name, matrix in self.coefficients.items()}

    def combine_proba(self, family_proba: Mapping[str, Array]) -> Array:
        return compute_softmax(
            self.intercept[:, None]
            + np.sum([*self.compute_family_contributions(family_proba).values()], axis=0)
        )

    def predict_proba(self, batch: FeatureBatch) -> Array:
        # With no family, the result is the intercept alone and has one column.
        proba = self.combine_proba(predict_family_proba(self, batch))
        return np.broadcast_to(proba, (len(self.intercept), batch.n_rows))


Head = AdditiveHead | MixtureHead | StackingHead


def predict_family_proba(head: Head, batch: FeatureBatch) -> dict[str, Array]:
    return {name: family.predict_proba(batch) for name, family in head.families.items()}
