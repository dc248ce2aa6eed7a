"""`FittedModel`: a fitted variant as plain data, and its predictions for encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError
from nbmagic.model.compaction import merge_model_bins, prune_model
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import FeatureBatch, FeatureLayout
from nbmagic.model.heads import Head
from nbmagic.model.inspection.explanations import explain_rows
from nbmagic.model.inspection.tabulation import split_steep_bins
from nbmagic.model.metadata import ModelMetadata
from nbmagic.model.outcome import Outcome
from nbmagic.model.regression import ErrorModel
from nbmagic.model.risk_coverage import RiskCoverageCurve
from nbmagic.options import is_between
from nbmagic.parallel import map_parallel
from nbmagic.preprocessing.features import TextFeature
from nbmagic.preprocessing.frames import get_row_index
from nbmagic.preprocessing.schema import Schema


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """Column encoders, heads and a decision rule. `nbmagic.Model` is its public facade."""

    variant: str
    schema: Schema
    heads: tuple[Head, ...]  # one head, or one per label for a multilabel target
    decision_rule: DecisionRule
    risk_coverage: RiskCoverageCurve | None = None  # None without out-of-fold predictions
    metadata: ModelMetadata = field(default_factory=ModelMetadata)
    error_model: ErrorModel | None = None  # for regression with out-of-fold predictions

    @property
    def outcome(self) -> Outcome:
        return self.decision_rule.outcome

    @cached_property
    def layout(self) -> FeatureLayout:
        return FeatureLayout(self.schema.features)

    @cached_property
    def pruned(self) -> "FittedModel":
        """The model as deployed: equal probabilities, from only the inputs that change them."""
        schema, heads = prune_model(self.schema, self.all_heads, self.metadata.n_rows)
        return self if schema is self.schema else self.replace_heads(schema, heads)

    @cached_property
    def compacted(self) -> "FittedModel":
        """The model as saved: equal probabilities, with small bins merged."""
        schema, heads = merge_model_bins(self.schema, self.all_heads, self.metadata.n_rows)
        return self.replace_heads(schema, heads)

    @cached_property
    def tabulated(self) -> "FittedModel":
        """The model as listed and edited: `compacted`, with the bins of steep curves split."""
        compacted = self.compacted
        return compacted.replace_heads(*split_steep_bins(compacted.schema, compacted.all_heads))

    @property
    def all_heads(self) -> tuple[Head, ...]:
        """Every head that reads features: `heads`, then that of a regression's error scale."""
        return (*self.heads, self.error_model.scale_head) if self.error_model else self.heads

    def replace_heads(self, schema: Schema, all_heads: Sequence[Any]) -> "FittedModel":
        """Return a copy with `schema`, and with `all_heads` in place of that property."""
        error_model = self.error_model and replace(self.error_model, scale_head=all_heads[-1])
        heads = tuple(all_heads[: len(self.heads)])
        return replace(self, schema=schema, heads=heads, error_model=error_model)

    def transform(self, rows: Any) -> FeatureBatch:
        """Encode a DataFrame or a sparse count matrix."""
        return FeatureBatch(self.layout, self.schema.transform(rows), rows.shape[0])

    def predict_batch_proba(self, batch: FeatureBatch) -> Array:
        """Return probabilities of shape (n_rows, n_classes)."""
        return predict_proba_for_models([self], batch)[0]

    def predict_interval(self, batch: FeatureBatch, coverage: Any, index: Any) -> pd.DataFrame:
        """Return the columns `lower` and `upper` of a regression's prediction interval."""
        error_model = self.get_error_model(coverage)
        y_pred = self.predict_batch_proba(batch)[:, 0]
        bounds = error_model.predict_interval(batch, y_pred, coverage)
        return pd.DataFrame(bounds, index, ["lower", "upper"])

    def get_error_model(self, coverage: Any) -> ErrorModel:
        """Return the error model, or raise if it cannot give intervals at `coverage`."""
        if not self.outcome.is_regression:
            raise NbmagicError(
                "An interval applies only to regression; for classes, use predict_proba."
            )
        if self.metadata.edits:
            raise NbmagicError(
                "predict_interval requires out-of-fold errors, and those of the unedited model do "
                "not apply after edit_terms. Use the unedited model for intervals."
            )
        if self.error_model is None:
            raise NbmagicError(
                "An interval requires out-of-fold errors, and this model has none: it had "
                f"too few training rows ({self.metadata.n_rows:,})."
            )
        max_coverage = self.error_model.max_coverage
        if not is_between(coverage, 0, max_coverage):
            raise NbmagicError(
                f"coverage must be between 0 and {max_coverage:.4f}, the most that the training "
                f"rows can calibrate; got {coverage!r}."
            )
        return self.error_model

    def explain(self, rows: Any) -> pd.DataFrame:
        """Return the term contributions for a DataFrame or a sparse count matrix."""
        return explain_rows(
            self.heads, self.decision_rule, self.transform(rows), get_row_index(rows)
        )

    def has_known_value(self, batch: FeatureBatch) -> Array:
        """Return a mask of the rows with at least one value or word seen in training."""
        families = (family for head in self.heads for family in head.families.values())
        mask = np.zeros(batch.n_rows, bool)
        for feature in {x for family in families for term in family.terms for x in term.features}:
            if isinstance(feature, TextFeature):
                mask |= batch.has_words(feature)
            else:
                mask |= feature.to_codes(batch.values[feature]) < feature.n_value_codes
        return mask


def predict_proba_for_models(models: Sequence[FittedModel], batch: FeatureBatch) -> list[Array]:
    """Return the probabilities of each model, encoding the rows once. All share one outcome."""
    outcome = models[0].outcome
    results = [np.empty((batch.n_rows, outcome.n_outputs)) for _ in models]
    row_slices = batch.layout.split_rows(batch.n_rows, outcome.n_classes, is_bulk=batch.is_bulk)

    def fill_slice(row_slice: slice) -> None:
        sub_batch = batch[row_slice] if len(row_slices) > 1 else batch
        for model, proba in zip(models, results, strict=True):
            proba_by_head = [head.predict_proba(sub_batch) for head in model.heads]
            proba[row_slice] = model.decision_rule.apply_prior_correction(
                outcome.assemble_proba(proba_by_head)
            )

    list(map_parallel(fill_slice, row_slices))
    return results
