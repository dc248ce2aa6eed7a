"""Term and column importances: the variation that each causes in the class scores."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.heads import AdditiveHead, Head, predict_family_proba

TermImportances = dict[tuple[Hashable, ...], float]


def compute_term_importances(
    heads: Sequence[Head], batch: FeatureBatch, weights: Array
) -> TermImportances:
    """Return each main effect's and interaction's proportion of the total score variation."""
    normalized_weights = weights / weights.sum()
    term_importances: TermImportances = defaultdict(float)
    for head in heads:
        family_contributions = (
            {}
            if isinstance(head, AdditiveHead)
            else head.compute_family_contributions(predict_family_proba(head, batch))
        )
        for name, family in head.families.items():
            term_stds = [
                _compute_contribution_std(
                    term.compute_contributions(batch.values), normalized_weights
                )
                for term in family.terms
            ]
            # A family's contribution to an ensemble is apportioned among its terms.
            scale = (
                _compute_contribution_std(family_contributions[name].T, normalized_weights)
                / (sum(term_stds) or 1)
                if family_contributions
                else 1
            )
            for term, importance in zip(family.terms, term_stds, strict=True):
                term_importances[term.columns] += importance * scale
    total = sum(term_importances.values()) or 1
    return {
        columns: importance / total
        for columns, importance in sorted(term_importances.items(), key=lambda item: -item[1])
    }


def aggregate_by_column(term_importances: TermImportances) -> dict[Hashable, float]:
    """Sum importances by column, splitting an interaction equally between its columns."""
    column_importances: dict[Hashable, float] = defaultdict(float)
    for columns, term_importance in term_importances.items():
        for column in columns:
            column_importances[column] += term_importance / len(columns)
    return dict(column_importances)


def _compute_contribution_std(contributions: Array, normalized_weights: Array) -> float:
    """Return the weighted standard deviation over rows, averaged over the centered classes."""
    centered = np.ascontiguousarray(contributions.T)  # NumPy is slow along a short last axis.
    centered = centered - (centered @ normalized_weights)[:, None]
    if len(centered) > 1:  # A regression head has one output.
        centered -= centered.sum(axis=0) / len(centered)
    return float(np.sqrt(centered**2 @ normalized_weights).sum() / len(centered))
