"""Out-of-sample predictions of every model, their ranking, and the choice of `best`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.metrics.differences import SIGNIFICANCE_LEVEL, Difference, Verdict
from nbmagic.metrics.scores import LOWER_IS_BETTER, EvaluationSet, ScoreEstimate
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.options import FAMILIES, VARIANTS, Options
from nbmagic.parallel import map_parallel

MIN_PARALLEL_PROBA_SIZE = 30_000  # On smaller arrays, thread startup costs more than scoring.
# Familywise over all variants. Far below the documented 5%, because out-of-fold scores on noise
# vary more than their row-level standard error implies.
SKILL_SIGNIFICANCE_LEVEL = 0.001
# The equivalence margin, as a fraction of the reference model's distance from a perfect score.
RELATIVE_MARGIN = 0.1
ONE_STANDARD_ERROR_LEVEL = 0.16  # The one-sided significance level of one standard error.
# Per variant, once one of its columns is significantly associated with the target.
ASSOCIATED_SKILL_SIGNIFICANCE_LEVEL = 0.15


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted probabilities and labels of one model."""

    proba: Array  # Shape (n_rows, n_classes).
    y_pred: Array
    # Prediction intervals of a regression, shape (n_rows, n_coverage_levels, 2).
    bounds: Array | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        proba = np.concatenate([part.proba for part in parts])
        bounds = [part.bounds for part in parts if part.bounds is not None]
        y_pred = np.concatenate([part.y_pred for part in parts])
        return cls(proba, y_pred, np.concatenate(bounds) if len(bounds) == len(parts) else None)


def to_score_rows(score_table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Map each model of a leaderboard to its scores. Several times faster than `to_dict`."""
    columns, rows = score_table.columns.tolist(), score_table.to_numpy(float).tolist()
    return {
        name: {
            column: value for column, value in zip(columns, row, strict=True) if column != "tied"
        }
        for name, row in zip(score_table.index.tolist(), rows, strict=True)
    }


@dataclass(frozen=True)
class ScoredPredictions:
    """The predictions of several models on the same validation or test rows."""

    row_indices: Array  # Frame position of each scored row.
    evaluation_set: EvaluationSet
    predictions: dict[str, Prediction]
    # Families with a column that is significantly associated with the target.
    associated_families: frozenset[str] = frozenset()

    @cached_property
    def n_rows(self) -> int:
        """The number of distinct rows; a repeated splitter scores a row more than once."""
        return int(np.count_nonzero(np.bincount(self.row_indices)))

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.evaluation_set.metrics

    def apply_decision_rule(
        self, decision_rule: DecisionRule, options: Options
    ) -> "ScoredPredictions":
        """Return a copy with the metrics of `decision_rule`, reweighted to `options.priors`."""
        evaluation_set = replace(self.evaluation_set, decision_rule=decision_rule)
        if (
            options.priors
            and decision_rule.priors is not None
            and not decision_rule.outcome.is_multilabel
        ):
            evaluation_set = evaluation_set.reweight_to_priors(decision_rule.priors)
        scored = replace(self, evaluation_set=evaluation_set)
        # Skill depends on the weights, but not on the decision rule.
        if evaluation_set.weights is self.evaluation_set.weights and "skilled_variants" in vars(
            self
        ):
            vars(scored)["skilled_variants"] = self.skilled_variants
        return scored

    def estimate_metric(self, metric: str, prediction: Prediction) -> ScoreEstimate:
        return self.evaluation_set.estimate_score(metric, prediction.proba, prediction.y_pred)

    def compute_scores(
        self, prediction: Prediction, metrics: Sequence[str] = ()
    ) -> dict[str, float]:
        """Return each metric, with its confidence bounds as `<metric>_low` and `<metric>_high`."""
        values, interval_bounds = {}, {}
        estimate_metric = cache(partial(self.estimate_metric, prediction=prediction))
        for metric in metrics or self.metrics:
            if metric == "gini":  # Reuses the AUC, which requires a sort.
                estimate = estimate_metric("roc_auc").rescale(2, offset=-1)
            else:
                estimate = estimate_metric(metric)
            values[metric] = estimate.value
            interval_bounds[f"{metric}_low"], interval_bounds[f"{metric}_high"] = (
                self.evaluation_set.compute_interval(metric, estimate)
            )
        return values | interval_bounds

    def compare_models(self, first: str, second: str, metric: str) -> Difference:
        """Return the paired improvement of model `first` over `second`; positive is better."""
        names = (second, first) if metric in LOWER_IS_BETTER else (first, second)
        minuend, subtrahend = (self.estimate_metric(metric, self.predictions[x]) for x in names)
        return self.evaluation_set.compare_scores(minuend, subtrahend)

    def is_significantly_better(self, first: str, second: str, metric: str) -> bool:
        return self.compare_models(first, second, metric).sign > 0

    def rank_models(
        self, metric: str, names: Sequence[str] = (), significance_level: float = 0
    ) -> dict[str, Verdict]:
        """Map `names` (default: all models), best first, to their verdict against the first.

        A significant difference is "different" even within the margin. The default
        `significance_level` has a Bonferroni correction, since any model could have ranked first.
        """
        estimates = {
            name: self.estimate_metric(metric, self.predictions[name])
            for name in names or self.predictions
        }
        errors = {
            name: estimate.value if metric in LOWER_IS_BETTER else 1 - estimate.value
            for name, estimate in estimates.items()
        }
        top, *others = sorted(
            errors, key=lambda name: round(errors[name] / estimates[name].scale, 12)
        )
        significance_level = significance_level or 2 * SIGNIFICANCE_LEVEL / max(len(others), 2)
        verdicts: dict[str, Verdict] = {top: "equivalent"}
        for name in others:
            compare = partial(self.evaluation_set.compare_scores, estimates[top], estimates[name])
            # A tie with the baseline would claim that no variant has skill.
            is_strict = name == "baseline" and self.skill_verdict != "equivalent"
            margin = 0 if is_strict else RELATIVE_MARGIN * errors[top]
            if compare(significance_level).sign:
                verdicts[name] = "different"
            else:  # Two one-sided tests at 5%.
                is_tied = compare(2 * SIGNIFICANCE_LEVEL).classify(margin) == "equivalent"
                verdicts[name] = "equivalent" if is_tied else "inconclusive"
        # Random predictions beat a constant prediction on F1.
        if (
            verdicts.get("baseline") == "different"
            and top in VARIANTS
            and not self.skilled_variants
        ):
            verdicts["baseline"] = "inconclusive"
        return verdicts

    def build_leaderboard(self, metric: str) -> pd.DataFrame:
        """Return the scores of every model, ranked by `metric`, with a `tied` column."""
        ranking = self.rank_models(metric)
        predictions = [self.predictions[name] for name in ranking]
        is_large = predictions[0].proba.size >= MIN_PARALLEL_PROBA_SIZE
        rows = list(map_parallel(self.compute_scores, predictions, use_threads=is_large))
        leaderboard = pd.DataFrame(
            np.array([[*row.values()] for row in rows], float),
            pd.Index(list(ranking), name="variant"),
            list(rows[0]),
        )
        leaderboard["tied"] = [verdict == "equivalent" for verdict in ranking.values()]
        return leaderboard

    @cached_property
    def skilled_variants(self) -> list[str]:
        """The variants that significantly beat the baseline, simplest first, for any metric."""
        variants = [name for name in VARIANTS[1:] if name in self.predictions]
        # Compare with the empirical priors: `balance` or drift makes the baseline's own
        # probabilities easy to beat.
        evaluation_set, shape = self.evaluation_set, self.predictions["baseline"].proba.shape
        labels, normalized_weights = evaluation_set.y_true, evaluation_set.normalized_weights
        best_constant = (
            normalized_weights @ labels
            if labels.ndim == 2 or evaluation_set.is_regression
            else np.bincount(labels, normalized_weights, shape[1])
        )
        loss_metric = "rmse" if evaluation_set.is_regression else "log_loss"
        baseline_loss = evaluation_set.estimate_score(
            loss_metric, np.broadcast_to(best_constant, shape), labels
        )

        def has_skill(name: str) -> bool:
            is_associated = (
                name in self.associated_families
                if name in FAMILIES
                else bool(self.associated_families)
            )
            significance_level = (
                ASSOCIATED_SKILL_SIGNIFICANCE_LEVEL
                if is_associated
                else SKILL_SIGNIFICANCE_LEVEL / len(variants)
            )
            loss = self.estimate_metric(loss_metric, self.predictions[name])
            if evaluation_set.compare_scores(baseline_loss, loss, significance_level).sign > 0:
                return True
            auc = self.estimate_metric("roc_auc", self.predictions[name])
            return evaluation_set.compare_auc_with_chance(auc, significance_level).sign > 0

        return list(filter(has_skill, variants))

    @cached_property
    def skill_verdict(self) -> Verdict:
        """The variants against the baseline. "equivalent" means that none has a useful AUC."""
        if self.skilled_variants:
            return "different"
        for name in self.predictions.keys() & VARIANTS[1:]:
            auc = self.estimate_metric("roc_auc", self.predictions[name])
            value, _, high = self.evaluation_set.compare_auc_with_chance(auc)
            # An AUC below 0.5 is sampling error, so it does not lower the bound.
            if not high - min(value, 0) <= RELATIVE_MARGIN * 0.5:
                return "inconclusive"
        return "equivalent"

    def select_best(self, metric: str) -> str:
        """Return the recommended variant, or "baseline" if none has skill. See docs/scores.md."""
        if not self.skilled_variants:
            return "baseline"
        names = self.skilled_variants
        verdicts = self.rank_models(metric, names)
        gains = {
            name: self.compare_models(name, "baseline", metric)
            for name in names
            if verdicts[name] != "different"
        }
        min_gain = 1e-12 * self.evaluation_set.get_metric_scale(metric)
        grades = {name: (gain.sign, gain.value > min_gain) for name, gain in gains.items()}
        names = [name for name in grades if grades[name] >= grades[next(iter(verdicts))]]
        if self.evaluation_set.is_regression:
            # Only the terms of `column_stacked` are in the target's units, so it wins a tie.
            names.sort(key=lambda name: name != "column_stacked")
            verdicts = self.rank_models(metric, names)
            return next(name for name in names if verdicts[name] != "different")
        # Log loss separates models whose labels are too alike for `metric` to do so.
        verdicts = self.rank_models("log_loss", names, ONE_STANDARD_ERROR_LEVEL)
        return next(name for name in names if verdicts[name] == "equivalent")
