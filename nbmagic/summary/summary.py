"""`Summary`: all values that the report and the panel display, without the input rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics.results import DiagnosticResults
from nbmagic.exceptions import NbmagicError, make_unknown_name_error
from nbmagic.findings import Finding
from nbmagic.metrics.differences import Verdict
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import StackingHead
from nbmagic.model.inspection.importance import TermImportances, aggregate_by_column
from nbmagic.model.outcome import Outcome
from nbmagic.model_selection.interval_coverage import measure_coverage
from nbmagic.model_selection.leaderboard import ScoredPredictions, to_score_rows
from nbmagic.options import FAMILIES, Options
from nbmagic.preprocessing.encoders import ColumnEncoder
from nbmagic.summary.disclosure import Disclosure
from nbmagic.summary.partial_dependence import PartialDependence
from nbmagic.summary.profiles import Correlation, DateRange, FeatureProfile
from nbmagic.summary.target_profile import TargetProfile
from nbmagic.summary.top_words import TopWords
from nbmagic.training.variants import SmoothingTrial


@dataclass(frozen=True)
class PipelineRowCounts:
    """The number of rows used by each step."""

    n_input: int
    n_labeled: int
    n_duplicates: int  # in excess of those expected by coincidence
    n_train: int  # labeled rows outside the test set, used by the final models
    n_sampled: int  # used by the final models' meta-learners
    n_scored: int
    n_test: int
    n_folds: int
    n_scored_folds: int


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The result of the comparison pipeline. It is private and may change in any release."""

    target: Any  # a column name, or a list of them
    options: Options  # a `test` frame is replaced by Ellipsis
    metric: str
    best: str
    diagnostics: DiagnosticResults
    models: dict[str, FittedModel]  # fitted on all labeled rows outside the test set
    absent: dict[str, str]
    cv_predictions: ScoredPredictions
    test_predictions: ScoredPredictions | None
    leaderboard: pd.DataFrame
    test_scores: pd.DataFrame | None
    # Family -> the scores of `stacked` without it, and whether they are significantly worse.
    family_ablations: dict[str, tuple[dict[str, float], bool]]
    findings: tuple[Finding, ...]
    disclosure: Disclosure
    period: DateRange | None
    row_counts: PipelineRowCounts
    class_frequencies: Array  # in the training rows
    group_ids: Array  # one integer per scored row
    scores_by_group: dict[Hashable, pd.DataFrame]  # the recommended model's scores, per `by` column
    rare_class: int | None
    term_importances: TermImportances
    profiles: dict[Hashable, FeatureProfile]  # for the used columns
    partial_dependence: PartialDependence  # of the recommended model
    target_profile: TargetProfile | None  # None unless the target is numeric
    correlations: tuple[Correlation, ...]
    top_words: dict[Hashable, TopWords]
    # The text family's candidates, per head
    text_model_trials: tuple[tuple[SmoothingTrial, ...], ...]
    frame_name: str = "frame"  # the frame expression in the magic's cell
    cell_body: str = ""  # the option assignments in that cell
    tuned_options: tuple[str, ...] = ()  # options that were tuned on these scores

    @property
    def outcome(self) -> Outcome:
        return self.models["baseline"].outcome

    @property
    def beats_baseline(self) -> bool:
        return self.best != "baseline"

    @cached_property
    def score_rows(self) -> dict[str, dict[str, float]]:
        """The leaderboard's scores by model, without the cost of indexing a frame."""
        return to_score_rows(self.leaderboard)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict of each model against the top one, in leaderboard order."""
        return self.cv_predictions.rank_models(self.metric)

    @cached_property
    def interval_coverage(self) -> pd.DataFrame | None:
        """The out-of-fold coverage of the recommended regression's prediction intervals."""
        scored = self.cv_predictions
        return measure_coverage(scored.evaluation_set, scored.predictions[self.best].bounds)

    @property
    def drifted_columns(self) -> tuple[Hashable, ...]:
        """The columns whose distribution differs in the `test` frame."""
        drift_findings = (x for x in self.findings if x.code in ("test_broken", "test_shifted"))
        return tuple(name for finding in drift_findings for name in finding.columns)

    @cached_property
    def encoders(self) -> dict[Hashable, ColumnEncoder]:
        """The encoder of every non-target column, in input order."""
        return {encoder.name: encoder for encoder in self.models["baseline"].schema.columns}

    @cached_property
    def importance(self) -> dict[Hashable, float]:
        """The normalized importance of every used column in the recommended model, descending."""
        importances = dict.fromkeys(self.profiles, 0.0) | aggregate_by_column(self.term_importances)
        return dict(sorted(importances.items(), key=lambda item: -item[1]))

    @cached_property
    def nonzero_importance(self) -> dict[Hashable, float]:
        """The entries of `importance` that are greater than 0."""
        return {name: value for name, value in self.importance.items() if value > 0}

    @property
    def columns(self) -> pd.DataFrame:
        """One row per column: family, distribution, reason, missing rate and importance."""
        distributions = {name: profile.distribution for name, profile in self.profiles.items()}
        return pd.DataFrame(
            [
                (
                    encoder.family,
                    distributions.get(name),
                    encoder.reason,
                    encoder.missing_rate,
                    self.importance.get(name, 0.0),
                )
                for name, encoder in self.encoders.items()
            ],
            pd.Index(list(self.encoders), name="column", tupleize_cols=False),
            ["family", "distribution", "reason", "missing", "importance"],
        )

    def get_variant_encoders(self, variant: str) -> list[ColumnEncoder]:
        """Return the encoders of the columns that `variant` uses, most important first."""
        encoders = [self.encoders[name] for name in self.importance if variant != "baseline"]
        if variant not in FAMILIES:
            return encoders
        return [
            encoder
            for encoder in encoders
            if any(feature.family == variant for feature in encoder.features)
        ]

    def get_model(self, variant: str | None = None) -> FittedModel:
        """Return the model of `variant`, by default the recommended one."""
        if variant in self.absent:
            raise NbmagicError(f"The {variant} variant is absent: {self.absent[variant]}.")
        if variant is not None and variant not in self.models:
            raise make_unknown_name_error("variant", variant, self.models)
        return self.models[variant or self.best]

    def get_deployable_model(self, variant: str | None = None) -> FittedModel:
        """Return `get_model(variant)`, but the baseline only if `variant` names it."""
        if variant is None and not self.beats_baseline:
            raise NbmagicError(
                'No variant showed skill, so best is "baseline", which ignores every column and '
                "predicts the same for every row. To export a model anyway, name it in save() or "
                'to_sql(), as in variant="baseline".'
            )
        return self.get_model(variant)

    def resolve_model_name(self, name: str | None) -> str:
        """Validate the name of a scored variant or reference model; None means `best`."""
        return (
            name
            if name is not None and name in self.cv_predictions.predictions
            else self.get_model(name).variant
        )

    def compute_regression_weights(self, variant: str) -> dict[str, float]:
        """Return the weight of each family's prediction in a regression's ensemble `variant`."""

        def get_coefficient_norm(name: str, family: str) -> float:
            head = cast(StackingHead, self.models[name].heads[0])
            return float(np.linalg.norm(head.coefficients[family]))

        return {
            family: get_coefficient_norm(variant, family)
            / (get_coefficient_norm(family, family) or 1)
            for family in self.models[variant].heads[0].families
        }

    def get_score(self, variant: str, metric: str) -> float:
        return self.score_rows[variant][metric]

    def __repr__(self) -> str:
        table = self.leaderboard[[*self.cv_predictions.metrics, "tied"]].round(3)
        return f"Comparison for {self.outcome.target.name!r}; best: {self.best}\n{table}"
