"""The constraints defined by the `monotone` option, and the variants that cannot satisfy them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.outcome import Outcome
from nbmagic.preprocessing.features import NumericFeature

COMBINED_VARIANTS = ("joint", "averaged", "weighted", "stacked")


@dataclass(frozen=True)
class MonotonicConstraints:
    """Requires each contrast of the class scores to be monotonic in each constrained feature."""

    directions: dict[int, int]  # Coded feature index -> +1 or -1.
    contrasts: Array  # Shape (n_scores, n_contrasts).
    # Month and weekday features of constrained dates; their terms must be 0.
    cyclic_features: list[int]

    @classmethod
    def from_options(
        cls, layout: FeatureLayout, outcome: Outcome, monotone: Mapping[Hashable, int]
    ) -> "MonotonicConstraints | None":
        """Return the constraints, or None if no feature is constrained.

        For a multilabel target, they apply to the head of the positive label.
        """
        features = [
            layout.features_by_column[name][0]
            for name in monotone
            if name in layout.features_by_column
        ]
        if not features:
            return None
        directions = {
            layout.feature_indices[feature]: int(monotone[feature.column]) for feature in features
        }
        date_columns = {
            feature.column
            for feature in features
            if isinstance(feature, NumericFeature) and feature.is_date
        }
        cyclic_features = [
            layout.feature_indices[feature]
            for feature in layout.categorical_features
            if feature.column in date_columns
        ]
        return cls(directions, _build_contrasts(outcome), cyclic_features)


def _build_contrasts(outcome: Outcome) -> Array:
    """Return the score contrasts that must be monotonic, with shape (n_scores, n_contrasts)."""
    if outcome.is_regression:
        return np.ones((1, 1))
    positive, n_classes = outcome.positive, outcome.n_classes
    if positive is None and not outcome.is_ordinal:
        alternative = "" if outcome.is_multilabel else " or ordered"
        raise NbmagicError(
            f"monotone requires a positive class or a class order, and the target has {n_classes} "
            f"{'labels' if outcome.is_multilabel else 'classes'}. Set positive{alternative}."
        )
    if outcome.is_multilabel or n_classes == 2:
        return np.array([[1.0 if outcome.is_multilabel or positive == 1 else -1.0]])
    identity = np.eye(n_classes)
    if outcome.is_ordinal and positive in (None, 0, n_classes - 1):
        # If each class score rises relative to the previous one, P(y >= k) rises for every k.
        return np.diff(identity) * (-1 if positive == 0 else 1)
    return np.delete(
        identity[:, [outcome.get_ranking_class()]] - identity, outcome.get_ranking_class(), axis=1
    )


def find_non_monotonic_variants(
    layout: FeatureLayout, monotone: Mapping[Hashable, int] | None
) -> dict[str, str]:
    """Map each variant that uses a constrained column but cannot constrain it to the reason."""
    features = [feature for feature in layout.features if feature.column in (monotone or ())]
    columns = quote_names(list(dict.fromkeys(feature.column for feature in features)))
    reason = f"only column_stacked can keep the effect of {columns} monotone"
    variants = [*(feature.family for feature in features), *COMBINED_VARIANTS] if features else []
    return dict.fromkeys(variants, reason)
