"""The additive model during training. A binary target has one score; scores are the last axis."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from nbmagic.arrays import Array
from nbmagic.model.feature_layout import FeatureLayout
from nbmagic.model.packed_terms import (
    InteractionScorer,
    LookupScorer,
    PackedTerms,
    PolynomialScorer,
    TermScorer,
    TextScorer,
)
from nbmagic.training.logistic import expand_to_classes


@dataclass(frozen=True)
class AdditiveEffects:
    """The parameters of the additive model, with its out-of-fold scores on the sample."""

    layout: FeatureLayout
    intercept: Array
    table: Array  # Shape (n_codes, n_scores).
    slopes: Array  # Shape (n_numeric, n_scores).
    scores: Array  # Shape (n_scores, n_sample_rows), from out-of-fold meta-features.
    word_tables: dict[tuple[int, str], Array] = field(default_factory=dict)
    interactions: InteractionScorer | None = None
    # Of the parameters that were fitted on all folds, by which `scores` are optimistically biased.
    effective_dof: float = 0.0

    def rescale(self, factor: float) -> "AdditiveEffects":
        """Multiply all effects by `factor`. The model must not have interactions yet."""
        intercept, table, slopes = (
            array * factor for array in (self.intercept, self.table, self.slopes)
        )
        word_tables = {key: array * factor for key, array in self.word_tables.items()}
        return replace(
            self,
            intercept=intercept,
            table=table,
            slopes=slopes,
            scores=self.scores * factor,
            word_tables=word_tables,
        )

    def compute_code_effects(self) -> Array:
        """Return the total effect of each code, with numeric slopes evaluated at the bin means."""
        table, bin_values = self.table.copy(), self.layout.bin_z_scores
        table[: len(bin_values)] += (
            bin_values[:, None] * self.slopes[self.layout.feature_index_by_code[: len(bin_values)]]
        )
        return table

    def to_packed_terms(
        self, convert_scores: Callable[[Array], Array] = expand_to_classes
    ) -> PackedTerms:
        """Convert to `PackedTerms`. `convert_scores` maps the score axis to the head's outputs."""
        layout, components = self.layout, list[TermScorer]()
        if layout.coded_features:
            components.append(LookupScorer(slice(None), convert_scores(self.table)))
        if layout.numeric_features:
            slopes = convert_scores(self.slopes).T
            polynomial = np.stack([np.zeros_like(slopes), slopes])
            components.append(
                PolynomialScorer(
                    slice(None), polynomial, (layout.min_z_scores, layout.max_z_scores)
                )
            )
        for (index, text_transform), table in self.word_tables.items():
            components.append(
                TextScorer(layout.text_features[index], text_transform, convert_scores(table))
            )
        if self.interactions is not None:
            components.append(
                replace(self.interactions, tables=convert_scores(self.interactions.tables))
            )
        return PackedTerms(convert_scores(self.intercept), tuple(components))
