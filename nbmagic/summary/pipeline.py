"""The pipeline from a raw frame to a `Summary`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from nbmagic.arrays import Array
from nbmagic.diagnostics import data_quality
from nbmagic.diagnostics.collinearity import find_collinear_groups
from nbmagic.diagnostics.dominant_features import find_dominant_features
from nbmagic.diagnostics.frequency_tables import expand_frequency_table, is_frequency_table
from nbmagic.diagnostics.group_leakage import compute_cluster_ids
from nbmagic.diagnostics.monotonicity import find_contradicted_constraints
from nbmagic.diagnostics.recent_change import find_recent_change
from nbmagic.diagnostics.results import DiagnosticResults
from nbmagic.diagnostics.safeguards import SafeguardResult, apply_safeguards
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.findings import Finding, sort_findings
from nbmagic.metrics.risk_coverage import fit_risk_coverage_curve
from nbmagic.model.dask_prediction import is_dask
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.inspection.importance import (
    TermImportances,
    aggregate_by_column,
    compute_term_importances,
)
from nbmagic.model_selection.breakdowns import compute_group_scores
from nbmagic.model_selection.cross_validation import add_out_of_fold_bounds, cross_validate_variants
from nbmagic.model_selection.holdout import load_holdout
from nbmagic.model_selection.leaderboard import ScoredPredictions, to_score_rows
from nbmagic.model_selection.splits import Split, build_splits
from nbmagic.monitoring.validation import RowValidator, build_test_findings
from nbmagic.options import FAMILIES, VARIANTS, Options
from nbmagic.parallel import limit_blas_threads
from nbmagic.preprocessing.features import TextFeature
from nbmagic.preprocessing.frames import require_columns, to_pandas_frame
from nbmagic.preprocessing.roles import add_index_columns
from nbmagic.progress import track_progress
from nbmagic.summary.disclosure import DisclosurePolicy
from nbmagic.summary.effect_significance import find_insignificant_features
from nbmagic.summary.model_metadata import attach_monitoring_metadata
from nbmagic.summary.partial_dependence import compute_partial_dependence
from nbmagic.summary.profiles import build_profiles, find_correlations, find_date_range
from nbmagic.summary.summary import PipelineRowCounts, Summary
from nbmagic.summary.target_profile import build_target_profile
from nbmagic.summary.top_words import find_top_words
from nbmagic.training.binned import find_unbinned_variants
from nbmagic.training.dataset import Dataset
from nbmagic.training.input_validation import load_compare_inputs
from nbmagic.training.monotonicity import find_non_monotonic_variants
from nbmagic.training.stop_word_selection import reselect_stop_words
from nbmagic.training.trainer import Trainer
from nbmagic.training.training_set import TrainingSet
from nbmagic.training.variants import STACKING_VARIANTS, list_families

FAMILY_COLUMN_TYPES = {
    "gaussian": "continuous",
    "bernoulli": "two-valued",
    "multinomial": "count",
    "categorical": "category",
    "text": "free-text",
}
# MAX_IMPORTANCE_SCORES is n_rows * n_classes, enough for two significant digits.
MIN_IMPORTANCE_ROWS, MAX_IMPORTANCE_SCORES = 500, 8_000
# n_rows * n_classes * n_features; bounds the time on a wide table.
MAX_IMPORTANCE_ENTRIES = 2_000_000
MAX_REPORTED_TEXT_COLUMNS = 2  # Text columns whose top words the report shows.


def copy_frame(frame: Any, error_prefix: str = "") -> Any:
    """Return a copy of `frame` that later mutation of the original does not affect."""
    if is_dask(frame):
        return frame.copy()  # Column assignment mutates a Dask frame.
    try:
        # From pandas 3, shallow copies are copy-on-write.
        return to_pandas_frame(frame).copy(deep=pd.__version__.startswith("2."))
    except NbmagicError as error:
        raise NbmagicError(f"{error_prefix}{error}") from None


def summarize_frame(frame: Any, target: Any, options: Options) -> tuple[Summary, pd.DataFrame]:
    """Return the summary and the in-memory rows that its row indices refer to."""
    with limit_blas_threads():
        rows, target_columns, dataset = load_compare_inputs(frame, target, options)
        extra_findings = []
        if is_frequency_table(dataset, rows):
            rows, dataset, finding = expand_frequency_table(rows, target, dataset)
            extra_findings.append(finding)
        pipeline = _SummaryPipeline(rows, target_columns, options)
        return pipeline.build_summary(dataset, extra_findings), rows


@dataclass(frozen=True)
class _SummaryPipeline:
    """The inputs shared by the steps that build a `Summary`."""

    rows: pd.DataFrame
    target_columns: list[Hashable]
    options: Options

    def build_summary(self, dataset: Dataset, extra_findings: list[Finding]) -> Summary:
        """Apply the safeguards, cross-validate the variants and compute every reported number."""
        options = self.options
        dataset.require_usable_column()
        data_quality.validate_class_names(dataset, options)
        require_columns(self.rows, [*options.by, *options.reveal, *options.hide])
        if options.column_names:  # An index level can be the group or time column.
            require_columns(add_index_columns(self.rows.head()), options.column_names)
        for name in set(options.by) & set(self.target_columns):
            raise NbmagicError(f"{quote_names([name])} is the target. Remove it from by.")
        safeguards = apply_safeguards(dataset, self.rows, self.target_columns)
        train_mask, training_set = safeguards.train_mask, safeguards.training_set
        dataset = reselect_stop_words(safeguards.dataset, self.rows, train_mask)
        if dataset is not safeguards.dataset:
            training_set = dataset.build_training_set(VARIANTS, train_mask)
            safeguards = replace(safeguards, dataset=dataset, training_set=training_set)
        trainer = Trainer(dataset, training_set)
        metric = data_quality.resolve_metric(trainer.decision_rule, options)
        holdout = load_holdout(dataset, self.rows, self.target_columns, options, train_mask)
        if holdout and options.test is not None:
            extra_findings += data_quality.iter_holdout_findings(
                dataset, holdout, self.target_columns
            )
            extra_findings += data_quality.iter_group_overlap_findings(
                safeguards.group_key, self.rows, holdout
            )
        cv_splits = build_splits(dataset, train_mask)
        absent_variants = _find_absent_variants(dataset, cv_splits)
        variants = [name for name in VARIANTS if name not in absent_variants]
        if variants == ["baseline"]:
            option = "max_bins" if options.max_bins else "monotone"
            raise NbmagicError(
                f"With {option}, the only variant for this table is column_stacked, which needs "
                f"{dataset.config.min_rows_for_folds} distinct rows or groups in a training split, "
                f"and two per class or quantile band. Add rows or groups, or remove {option}."
            )

        n_fits = (len(cv_splits) + 1) * len(variants) * dataset.n_heads
        with track_progress(n_fits, "Comparing") as advance_progress:
            cv_result = cross_validate_variants(
                dataset, self.rows, trainer, cv_splits, variants, advance_progress
            )
        scored = cv_result.scored.apply_decision_rule(trainer.decision_rule, options)
        cv_result = replace(cv_result, scored=scored)
        models = {
            name: _attach_risk_coverage(model, scored) for name, model in cv_result.models.items()
        }
        leaderboard = scored.build_leaderboard(metric)
        test_predictions = test_scores = None
        if holdout:
            test_predictions = holdout.score_models(models, dataset, self.rows, options, train_mask)
            test_predictions = test_predictions.apply_decision_rule(trainer.decision_rule, options)
            test_scores = test_predictions.build_leaderboard(metric).drop(columns="tied")
            test_scores = test_scores.loc[leaderboard.index]
        best = scored.select_best(metric)
        if trainer.outcome.is_regression:
            scored = add_out_of_fold_bounds(scored, best, dataset, self.rows, cv_splits)
        if holdout and options.test is not None:
            extra_findings += _validate_test_frame(models[best].compacted, holdout.frame)

        n_scores = min(
            MAX_IMPORTANCE_SCORES, MAX_IMPORTANCE_ENTRIES // len(dataset.schema.features)
        )
        n_rows = max(MIN_IMPORTANCE_ROWS, n_scores // trainer.outcome.n_outputs)
        row_slice = slice(None, None, -(-training_set.sample.n_rows // n_rows))
        sample, weights = training_set.masked_sample[row_slice], training_set.weights[row_slice]
        term_importances = compute_term_importances(models[best].heads, sample, weights)
        importance = dict.fromkeys(dataset.schema.used_columns, 0.0) | aggregate_by_column(
            term_importances
        )
        features = [encoder.features[0] for encoder in dataset.schema.columns if encoder.features]
        features.sort(key=lambda feature: -importance[feature.column])
        disclosure_policy = DisclosurePolicy(dataset, self.rows, train_mask, safeguards.key_columns)
        class_priors = trainer.outcome.compute_class_frequencies(
            training_set.total_statistics.class_counts
        )
        text_features = [feature for feature in features if isinstance(feature, TextFeature)]
        distributions = trainer.distributions
        dataset_indices = (dataset.row_mask.cumsum() - 1)[scored.row_indices]
        cluster_ids = compute_cluster_ids(dataset, self.rows, safeguards.key_columns)
        cluster_ids = cluster_ids[dataset_indices]
        diagnostics = self._run_post_fit_diagnostics(
            safeguards,
            cv_splits,
            cv_result.split_models,
            scored,
            leaderboard,
            best,
            term_importances,
            cluster_ids,
        )
        extra_findings += diagnostics.iter_findings()
        extra_findings += find_contradicted_constraints(
            training_set, trainer.outcome, options.monotone or {}, importance
        )
        by_group = {
            column: compute_group_scores(
                scored, best, trainer.outcome, self.rows[column], cluster_ids
            )
            for column in options.by
        }
        time_column = diagnostics.time_check and diagnostics.time_check.column
        period = find_date_range(dataset, self.rows, time_column)
        findings = self._collect_findings(dataset, training_set, extra_findings, importance)
        profiles = build_profiles(features, training_set, distributions, disclosure_policy)
        partial_dependence = compute_partial_dependence(
            models[best], sample, weights, profiles.values(), class_priors
        )
        target_profile = build_target_profile(
            dataset, self.rows[self.target_columns[0]], train_mask, partial_dependence
        )
        if target_profile:
            insignificant_features = find_insignificant_features(
                scored, best, dataset.batch, dataset_indices, partial_dependence
            )
            target_profile = replace(target_profile, insignificant_features=insignificant_features)
        summary = Summary(
            target=self.target_columns if len(self.target_columns) > 1 else self.target_columns[0],
            options=options if options.test is None else replace(options, test=...),
            metric=metric,
            best=best,
            diagnostics=diagnostics,
            models=models,
            absent=absent_variants,
            cv_predictions=scored,
            test_predictions=test_predictions,
            leaderboard=leaderboard,
            test_scores=test_scores,
            family_ablations=cv_result.score_family_ablations(metric),
            findings=findings,
            disclosure=disclosure_policy.build_disclosure(findings, by_group),
            period=None if period is None or period.column in options.hide else period,
            row_counts=PipelineRowCounts(
                n_input=dataset.n_input_rows,
                n_labeled=dataset.n_labeled_rows,
                n_duplicates=dataset.duplicates.n_certain,
                n_train=training_set.n_rows,
                n_sampled=training_set.sample.n_rows if training_set.n_folds > 1 else 0,
                n_scored=scored.n_rows,
                n_test=len(test_predictions.row_indices) if test_predictions else 0,
                n_folds=len(cv_splits)
                if options.has_custom_splits or dataset.times is not None
                else min(options.cv, dataset.fold_assigner.count_clusters(train_mask)),
                n_scored_folds=len(cv_splits),
            ),
            class_frequencies=class_priors,
            group_ids=cluster_ids,
            scores_by_group=by_group,
            rare_class=data_quality.find_headline_rare_class(dataset),
            term_importances=term_importances,
            profiles=profiles,
            partial_dependence=partial_dependence,
            target_profile=target_profile,
            correlations=find_correlations(training_set.sample, features),
            top_words={
                feature.column: find_top_words(
                    feature, training_set, class_priors, disclosure_policy
                )
                for feature in text_features[:MAX_REPORTED_TEXT_COLUMNS]
            },
            text_model_trials=tuple(
                tuple(head.smoothing_trials["text"])
                for head in trainer.head_trainers
                if "text" in head.smoothing_trials
            ),
        )
        return attach_monitoring_metadata(summary, dataset, self.rows)

    def _run_post_fit_diagnostics(
        self,
        safeguards: SafeguardResult,
        cv_splits: list[Split],
        split_models: list[FittedModel],
        scored: ScoredPredictions,
        leaderboard: pd.DataFrame,
        best: str,
        term_importances: TermImportances,
        cluster_ids: Array,
    ) -> DiagnosticResults:
        """Add the diagnostics that need scores.

        If `best` is the baseline, use the top other variant.
        """
        ranked_variants = (name for name in leaderboard.index if name in VARIANTS[1:])
        variant = next(ranked_variants) if best == "baseline" else best
        scores = to_score_rows(leaderboard)[variant]
        diagnostics = safeguards.complete_diagnostics(scores)
        if best == "baseline":
            return replace(diagnostics, has_skill=False)
        if any(
            check and not check.is_applied
            for check in (diagnostics.group_check, diagnostics.time_check)
        ):
            # The splits are known to be optimistically biased, which explains a high score.
            return diagnostics
        # With test_size, the latest rows form the test set, which is scored separately.
        if diagnostics.time_check and not (
            self.options.test_size or self.options.has_custom_splits
        ):
            recent_change = find_recent_change(diagnostics.time_check, scored, best, cluster_ids)
            diagnostics = replace(diagnostics, recent_change=recent_change)
        dominant_features = find_dominant_features(
            safeguards.dataset,
            safeguards.training_set,
            cv_splits,
            split_models,
            scored.predictions[best].proba,
            scores,
            term_importances,
        )
        return replace(diagnostics, dominant_features=dominant_features)

    def _collect_findings(
        self,
        dataset: Dataset,
        training_set: TrainingSet,
        extra_findings: list[Finding],
        importance: dict[Hashable, float],
    ) -> tuple[Finding, ...]:
        """Return all findings, the most severe first."""
        collinear_groups = [
            tuple(sorted(group, key=lambda name: -importance[name]))
            for group in find_collinear_groups(training_set.sample, importance)
        ]
        # An expanded frequency table has duplicate rows by construction.
        is_expanded = any(finding.code == "frequency_table" for finding in extra_findings)
        return sort_findings(
            [
                *extra_findings,
                *(() if is_expanded else data_quality.iter_duplicate_findings(dataset)),
                *dataset.target.findings,
                *data_quality.iter_class_findings(dataset, self.options, self.target_columns),
                *dataset.schema.findings,
                *data_quality.iter_collinearity_findings(collinear_groups),
            ]
        )


def _validate_test_frame(model: FittedModel, rows: pd.DataFrame) -> list[Finding]:
    """Return findings for the columns of `rows` that are broken or have drifted."""
    return build_test_findings(RowValidator(model, rows, model.transform(rows)).to_frame())


def _attach_risk_coverage(model: FittedModel, scored: ScoredPredictions) -> FittedModel:
    """Return `model` with a risk-coverage curve estimated from its out-of-fold predictions."""
    if model.outcome.is_regression:
        return model
    evaluation_set, proba = scored.evaluation_set, scored.predictions[model.variant].proba
    n_clusters = int(evaluation_set.cluster_ids.max()) + 1
    risk_coverage = fit_risk_coverage_curve(
        model.decision_rule, proba, evaluation_set.y_true, evaluation_set.weights, n_clusters
    )
    return replace(model, risk_coverage=risk_coverage)


def _find_absent_variants(dataset: Dataset, cv_splits: list[Split]) -> dict[str, str]:
    """Map each variant that cannot be fitted to the reason."""
    families = list_families(dataset.batch.layout)
    absent_variants = {
        family: f"the table has no {FAMILY_COLUMN_TYPES[family]} column"
        for family in FAMILIES
        if family not in families
    }
    if len(families) == 1:
        reason = f"there is only one family to combine, so it would equal {families[0]}"
        absent_variants |= dict.fromkeys(("averaged", "weighted"), reason)
    if all(dataset.count_inner_folds(split.train_mask) == 1 for split in cv_splits):
        absent_variants |= dict.fromkeys(
            STACKING_VARIANTS, "the table has too few distinct rows or groups to learn from folds"
        )
    return (
        find_non_monotonic_variants(dataset.batch.layout, dataset.options.monotone)
        | find_unbinned_variants(dataset.options)
        | absent_variants
    )
