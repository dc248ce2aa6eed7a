"""The statements of the monitoring page, as data. None describes fewer than five groups."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbmagic.findings import MIN_ROWS_TO_DISCLOSE
from nbmagic.metrics.scores import POSITIVE_CLASS_METRICS
from nbmagic.monitoring.calibration import CHECKED_COVERAGE, ClassCalibration
from nbmagic.monitoring.performance import PerformanceResult
from nbmagic.monitoring.validation import ColumnValidationResult
from nbmagic.preprocessing.encoders import MultiSelectParser
from nbmagic.preprocessing.features import CategoricalFeature, NumericFeature

# The model stores row counts but no group counts, so the threshold is well above five.
MIN_TRAINING_ROWS_TO_DISCLOSE = 30


@dataclass(frozen=True)
class MonitoringClaim:
    code: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


class MonitoringSummary:
    """Selects the claims about a `PerformanceResult`."""

    def __init__(self, result: PerformanceResult) -> None:
        self._result, self._rows = result, result.labeled_rows
        self._outcome = result.model.outcome
        self.has_enough_groups = self._can_disclose(self._rows.is_scored)
        scores, positive = result.scores, self._outcome.positive
        if (
            positive is not None
            and not self._outcome.is_multilabel
            and not self._can_disclose_class(positive)
        ):
            scores = scores.drop(list(POSITIVE_CLASS_METRICS))
        self.scores = scores
        self._worse_metrics = scores.index[scores["verdict"] == "worse"].tolist()
        verdict_order = ["broken", "shifted", "ok"]
        self.columns = sorted(
            result.validator.results, key=lambda x: (verdict_order.index(x.verdict), -x.drift.psi)
        )
        # The class with the largest error among those that are miscalibrated, else among all.
        self._calibration = max(
            result.calibration,
            key=lambda x: (
                x.is_miscalibrated,
                x.has_base_rate_changed,
                abs(x.observed_rate - x.mean_probability),
            ),
            default=None,  # A regression has no classes.
        )

    @property
    def selection_metric(self) -> str:
        reference_scores = self._result.model.metadata.reference_scores
        loss = "rmse" if self._outcome.is_regression else "log_loss"
        metric = reference_scores.metric if reference_scores else loss
        return metric if not math.isnan(self.scores["now"].get(metric, math.nan)) else loss

    @property
    def headline_metric(self) -> str:
        """The selection metric, or AUC or MAE in place of a loss; a worse metric if any is."""
        preferred = ["roc_auc", "accuracy", "mae"]
        if self.selection_metric not in ("log_loss", "rmse") and self._result.status != "no_skill":
            preferred.insert(0, self.selection_metric)
        worse_metrics = self._worse_metrics if self._result.status == "degraded" else []
        candidates = worse_metrics or self.scores.index[self.scores["now"].notna()].tolist()
        return next(metric for metric in [*preferred, *candidates] if metric in candidates)

    def list_headline_codes(self) -> list[str]:
        result, calibration = self._result, self._calibration
        if not self.has_enough_groups:
            return ["inconclusive"]
        if result.status == "inconclusive" and result.has_training_rows:
            return ["training_rows"]
        if result.status == "degraded" and result.has_many_new_labels:
            return ["many_new_labels"]
        if result.status == "degraded" and (regression := result.regression_calibration):
            codes = ["worse"] if self._worse_metrics else []
            if regression.is_biased:
                is_high = regression.mean_prediction > regression.observed_mean
                codes.append("overprediction" if is_high else "underprediction")
            return codes or ["low_coverage" if regression.has_low_coverage else "worse"]
        if result.status == "degraded" and calibration:
            if not (calibration.is_biased and calibration.has_base_rate_changed):
                return ["worse" if self._worse_metrics else "miscalibrated"]
            # A new base rate explains a change in accuracy or log loss, but not in AUC.
            is_auc_worse = "roc_auc" in self._worse_metrics
            return ["worse", "new_base_rate"] if is_auc_worse else ["new_base_rate"]
        if result.status != "no_skill" and self.columns and self.columns[0].verdict == "broken":
            return ["fix_rows"]
        if result.status == "stable" and not result.model.metadata.reference_scores:
            return ["beats_baseline"]
        return [result.status]

    def iter_score_claims(self) -> Iterator[MonitoringClaim]:
        reference_scores = self._result.model.metadata.reference_scores
        if self._result.has_training_rows:
            yield MonitoringClaim("optimistic_scores")
        if self._result.model.decision_rule.costs is not None:
            yield MonitoringClaim("cost_baseline")
        if not reference_scores:
            is_edited = bool(self._result.model.metadata.edits)
            yield MonitoringClaim("edited_scores" if is_edited else "no_reference_scores")
            return
        if self._worse_metrics:
            yield MonitoringClaim("worse_metrics", {"metrics": self._worse_metrics})
        elif unknown_metrics := self.scores.index[self.scores["verdict"] == "unknown"].tolist():
            yield MonitoringClaim("unknown_metrics", {"metrics": unknown_metrics})
        else:
            yield MonitoringClaim("no_worse_metric")
        yield MonitoringClaim(f"source_{reference_scores.source}")

    def iter_edit_claims(self) -> Iterator[MonitoringClaim]:
        for edit in self._result.model.metadata.edits:
            terms = list(dict.fromkeys(change.term for change in edit.changes))
            yield MonitoringClaim("edit", {"columns": terms, "reason": edit.reason})

    def iter_reference_model_claims(self) -> Iterator[MonitoringClaim]:
        if "winner" in self.scores:
            winner = self.scores.at[self.selection_metric, "winner"]
            if self._result.has_training_rows or self._result.has_reference_training_rows:
                yield MonitoringClaim("biased_comparison")
            else:
                yield MonitoringClaim(f"winner_{winner}", {"metrics": [self.selection_metric]})

    def iter_calibration_claims(self) -> Iterator[MonitoringClaim]:
        if not (calibration := self._calibration):
            yield from self._iter_regression_calibration_claims()
            return
        if self._can_disclose_class(calibration.class_index):
            parameters = {
                "class": self._get_class_name(calibration),
                "before": calibration.training_rate,
                "after": calibration.observed_rate,
                "predicted": calibration.mean_probability,
            }
            yield MonitoringClaim("predicted_rate", parameters)
            if calibration.has_base_rate_changed:
                yield MonitoringClaim("base_rate", parameters)
        if sign := calibration.confidence_error_sign:
            yield MonitoringClaim("overconfident" if sign > 0 else "underconfident")

    def _iter_regression_calibration_claims(self) -> Iterator[MonitoringClaim]:
        calibration, metadata = self._result.regression_calibration, self._result.model.metadata
        if not calibration or not self.has_enough_groups:
            return
        if self._outcome.target.name not in metadata.hidden_columns:
            means = {
                "training_mean": calibration.training_mean,
                "observed_mean": calibration.observed_mean,
                "predicted_mean": calibration.mean_prediction,
            }
            yield MonitoringClaim("predicted_mean", means)
            if calibration.has_mean_changed:
                yield MonitoringClaim("changed_mean", means)
        if calibration.coverage is not None:
            parameters = {"level": CHECKED_COVERAGE, "coverage": calibration.coverage}
            yield MonitoringClaim("interval_coverage", parameters)

    def iter_column_claims(self) -> Iterator[MonitoringClaim]:
        names_by_code: dict[str, list[Any]] = {}
        for column in (x for x in self.columns if x.verdict != "ok"):
            code = "suspect" if column.verdict == "shifted" and column.issue else column.verdict
            names_by_code.setdefault(f"{code}_columns", []).append(column.profile.encoder.name)
        for code, names in names_by_code.items():
            yield MonitoringClaim(code, {"columns": names})
        if not names_by_code:
            yield MonitoringClaim("no_drift")
            if {"roc_auc", "mae"} & {*self._worse_metrics}:
                yield MonitoringClaim("concept_drift")

    def iter_label_claims(self) -> Iterator[MonitoringClaim]:
        rows = self._rows
        if self._can_disclose(rows.has_new_label):
            counts = rows.new_label_group_counts
            labels = [label for label, count in counts.items() if count >= MIN_ROWS_TO_DISCLOSE]
            policy = self._result.model.metadata.value_policy
            is_public = policy.mark_values(self._outcome.target.name, labels)
            labels = [label for label, flag in zip(labels, is_public, strict=True) if flag]
            yield MonitoringClaim("new_label_rows", {"count": int(rows.has_new_label.sum())})
            if labels:
                yield MonitoringClaim("new_labels", {"values": labels})
        elif rows.has_new_label.any():
            yield MonitoringClaim("few_new_label_rows")
        if self._can_disclose(is_unlabeled := ~rows.is_scored & ~rows.has_new_label):
            yield MonitoringClaim("unlabeled_rows", {"count": int(is_unlabeled.sum())})

    def describe_column(self, result: ColumnValidationResult) -> MonitoringClaim | None:
        """Describe the issue or the most significant drift of a column, if it has one."""
        column, issue, drift = result
        if issue and self._can_disclose(issue.row_mask):
            return MonitoringClaim(f"issue_{issue.code}", {"rate": issue.rate})
        if issue or not drift.has_drifted:
            return None
        feature, rates = drift.feature, {"before": drift.training_rate, "after": drift.current_rate}
        if not isinstance(feature, NumericFeature | CategoricalFeature):
            return MonitoringClaim("word_drift")
        n_groups = self._rows.group_ids.max() + 1
        group_count = round(min(drift.current_rate, 1 - drift.current_rate) * n_groups, 6)
        if 0 < group_count < MIN_ROWS_TO_DISCLOSE:
            return None
        if drift.code >= feature.n_value_codes:
            is_missing = drift.code == feature.n_value_codes
            return MonitoringClaim("missing_drift" if is_missing else "unseen_drift", rates)
        training_count = min(drift.training_rate, 1 - drift.training_rate) * column.n_training_rows
        is_public = training_count >= MIN_TRAINING_ROWS_TO_DISCLOSE
        if isinstance(feature, NumericFeature):
            if not is_public or column.is_hidden:
                is_higher = drift.current_rate > drift.training_rate
                return MonitoringClaim("higher_values" if is_higher else "lower_values")
            digits = 1 - math.floor(math.log10(feature.binning.std))
            threshold = round(float(feature.binning.edges[drift.code - 1]), digits)
            return MonitoringClaim("numeric_drift", {"threshold": threshold, **rates})
        labels, index = feature.labels, drift.code
        if isinstance(column.encoder.parser, MultiSelectParser):
            features = column.encoder.features
            labels = tuple(x.name.removeprefix(str(x.column)).strip(" ()") for x in features)
            index = features.index(feature)
            if drift.code == 0:  # Code 0 is the choice's absence.
                rates = {name: 1 - rate for name, rate in rates.items()}
        elif feature is not column.feature:  # A date part, or the special values of a number.
            is_public = False
        if is_public and column.mark_disclosable(labels)[index]:
            return MonitoringClaim("category_drift", {"values": [labels[index]], **rates})
        return MonitoringClaim("hidden_category_drift", rates)

    def _can_disclose(self, row_mask: np.ndarray) -> bool:
        return self._rows.count_groups(row_mask) >= MIN_ROWS_TO_DISCLOSE

    def _can_disclose_class(self, class_index: int) -> bool:
        row_mask = self._rows.is_scored.copy()
        row_mask[row_mask] = self._outcome.get_class_mask(
            self._rows.evaluation_set.y_true, class_index
        )
        return not row_mask.any() or self._can_disclose(row_mask)

    def _get_class_name(self, calibration: ClassCalibration) -> str | int:
        """Return the display name of the class, or its number from 1 if it is hidden."""
        metadata, target_name = self._result.model.metadata, self._outcome.target.name
        labels, index = [*map(str, self._outcome.classes.tolist())], calibration.class_index
        if custom_name := dict(metadata.class_names).get(labels[index]):
            return custom_name
        is_public = metadata.value_policy.mark_classes(target_name, labels)[index]
        return labels[index] if is_public else index + 1
