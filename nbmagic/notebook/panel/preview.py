"""Preview of pending edits, scored from the stored out-of-fold probabilities without a refit."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import cast

import numpy as np
import pandas as pd

from nbmagic.diagnostics.data_quality import resolve_metric
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.metrics.scores import ScoreEstimate
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.heads import MixtureHead
from nbmagic.model.outcome import Outcome
from nbmagic.model_selection.leaderboard import Prediction, ScoredPredictions
from nbmagic.notebook.panel.run_config import RunConfig
from nbmagic.notebook.panel.state import FitResult
from nbmagic.options import Options
from nbmagic.summary.summary import Summary
from nbmagic.training.decision_rules import (
    build_baseline_rule,
    build_decision_rule,
    infer_positive_class,
    set_positive_class,
)

DECISION_OPTIONS = ("positive", "threshold", "costs")
PROBABILITY_METRICS = ("roc_auc", "average_precision", "log_loss", "gini", "ks")


@dataclass(frozen=True, kw_only=True)
class _CachedScoredPredictions(ScoredPredictions):
    """Caches `PROBABILITY_METRICS`, which require a sort and do not depend on the decision rule."""

    fit: FitResult

    def estimate_metric(self, metric: str, prediction: Prediction) -> ScoreEstimate:
        fitted_predictions = self.fit.summary.cv_predictions.predictions.items()
        name = next(
            (
                variant
                for variant, fitted_prediction in fitted_predictions
                if fitted_prediction.proba is prediction.proba
            ),
            None,
        )
        if (
            name is None
            or metric not in PROBABILITY_METRICS
            or self.evaluation_set.decision_rule is None
        ):
            return super().estimate_metric(metric, prediction)
        key, cache = (
            (name, metric, self.evaluation_set.decision_rule.outcome.positive),
            self.fit.estimate_cache,
        )
        if key not in cache:
            cache[key] = super().estimate_metric(metric, prediction)
        return cache[key]


@dataclass(frozen=True, eq=False)
class ScorePreview:
    """Scores under edited options.

    Uses the final priors and threshold; a refit learns them per fold.
    """

    run_config: RunConfig  # The fit's configuration with the previewable edits applied.
    edits: tuple[str, ...]
    decision_rule: DecisionRule  # Of the recommended model.
    scored: ScoredPredictions
    leaderboard: pd.DataFrame
    metric: str
    best: str

    @classmethod
    def from_fit(cls, fit: FitResult, run_config: RunConfig) -> "ScorePreview":
        """Rescore `fit` with those edits in `run_config` that require no refit."""
        summary, edits = fit.summary, _list_previewable_edits(fit, run_config)
        unchanged_options = {
            name: value
            for name, value in fit.run_config.effective_options.items()
            if name not in edits
        }
        preview_config = RunConfig(run_config.target, unchanged_options).set_options(
            **{name: run_config.effective_options.get(name) for name in edits}
        )
        decision_rule, scored = summary.get_model().decision_rule, summary.cv_predictions
        if not edits:
            return cls(
                preview_config,
                (),
                decision_rule,
                scored,
                summary.leaderboard,
                summary.metric,
                summary.best,
            )
        predictions, options = dict(scored.predictions), preview_config.options
        if options.family_weights and "family_weights" in edits and "weighted" in predictions:
            predictions["weighted"] = _reweight_families(summary, options.family_weights)
        if set(edits) & set(DECISION_OPTIONS):
            decision_rule = _build_decision_rule(summary, summary.best, options)
            for name, prediction in predictions.items():
                if summary.outcome.is_multilabel and (
                    name == "baseline" or "threshold" not in edits
                ):
                    continue  # Its threshold was learned per fold.
                y_pred = _build_decision_rule(summary, name, options).predict(prediction.proba)
                predictions[name] = Prediction(prediction.proba, y_pred)
            scored = replace(
                scored, evaluation_set=replace(scored.evaluation_set, decision_rule=decision_rule)
            )
        field_values = {
            field.name: getattr(scored, field.name) for field in fields(ScoredPredictions)
        }
        scored = replace(_CachedScoredPredictions(**field_values, fit=fit), predictions=predictions)
        metric = resolve_metric(decision_rule, options)
        leaderboard = scored.build_leaderboard(metric)
        best = scored.select_best(metric)
        return cls(preview_config, edits, decision_rule, scored, leaderboard, metric, best)


def _list_previewable_edits(fit: FitResult, run_config: RunConfig) -> tuple[str, ...]:
    """Return the edits that need no refit. Learning `family_weights` again needs one."""
    outcome, effective_options = fit.summary.outcome, run_config.effective_options
    previewable = {*DECISION_OPTIONS, "metric", *{"family_weights"} & effective_options.keys()}
    if "threshold" not in effective_options and outcome.is_multilabel:
        previewable.remove("threshold")  # Only a refit can learn the multilabel threshold.
    # The monotonic constraints were fitted for the other class.
    if (
        "monotone" in fit.run_config.effective_options
        and _build_outcome(fit.summary, run_config.options).positive != outcome.positive
    ):
        previewable -= {"positive", "threshold"}
    return tuple(
        name for name in run_config.list_fit_differences(fit.run_config) if name in previewable
    )


def _build_outcome(summary: Summary, options: Options) -> Outcome:
    """Return the outcome of `summary` with the positive class that a refit would have."""
    outcome = summary.outcome
    if options.positive is not None:
        return set_positive_class(outcome, options.positive)
    if summary.options.positive is None:
        return outcome
    if not outcome.is_binary:
        return replace(outcome, positive=None)
    return replace(
        outcome, positive=infer_positive_class(outcome.target, summary.class_frequencies)
    )


def _build_decision_rule(summary: Summary, variant: str, options: Options) -> DecisionRule:
    """Return the decision rule of `variant` under `options`."""
    outcome = _build_outcome(summary, options)
    decision_rule = build_decision_rule(outcome, options, summary.class_frequencies)
    if outcome.is_multilabel:
        fitted_rule = summary.models.get(variant, summary.get_model()).decision_rule
        return replace(
            fitted_rule, outcome=outcome, threshold=decision_rule.threshold or fitted_rule.threshold
        )
    return (
        build_baseline_rule(decision_rule, options, summary.class_frequencies)
        if variant == "baseline"
        else decision_rule
    )


def get_fitted_weights(summary: Summary) -> dict[str, float]:
    """Return the `weighted` variant's family weights averaged over labels, or {} if absent."""
    if "weighted" not in summary.models:
        return {}
    if summary.outcome.is_regression:
        return summary.compute_regression_weights("weighted")
    heads = cast(list[MixtureHead], summary.models["weighted"].heads)
    return {
        family: float(np.mean([head.weights[family] for head in heads]))
        for family in heads[0].weights
    }


def make_zero_weights_error(summary: Summary) -> NbmagicError:
    families = quote_names(get_fitted_weights(summary))
    return NbmagicError(f"At least one of {families} needs a weight above 0. Raise another first.")


def _reweight_families(summary: Summary, weights: Mapping[str, float]) -> Prediction:
    """Return out-of-fold predictions of the `weighted` variant with the given family `weights`."""
    nonzero_weights = {
        name: weights[name] for name in get_fitted_weights(summary) if weights.get(name)
    }
    if not nonzero_weights:
        raise make_zero_weights_error(summary)
    decision_rule, predictions = (
        summary.models["weighted"].decision_rule,
        summary.cv_predictions.predictions,
    )
    family_proba = [
        decision_rule.apply_prior_correction(predictions[name].proba, -1)
        for name in nonzero_weights
    ]
    proba = decision_rule.apply_prior_correction(
        np.average(family_proba, axis=0, weights=list(nonzero_weights.values()))
    )
    return Prediction(proba, decision_rule.predict(proba))
