"""The sentences and labels of the monitoring page, in the `report_language`."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

from nbmagic.formatting import format_name, format_number, replace_unprintable
from nbmagic.model.fitted_model import FittedModel
from nbmagic.preprocessing.numeric_target import NumericTarget
from nbmagic.report.monitoring_claims import MonitoringClaim
from nbmagic.report.translation import load_translator
from nbmagic.report.translation import mark_translatable as _

MAX_NAMES_PER_SENTENCE = 3
AMOUNT_DIGITS = 4  # Significant digits of a numeric target's errors and means.
MESSAGES = {
    "stable": _("The model still holds."),
    "beats_baseline": _("The model beats the baseline."),
    "no_skill": _("The model does not beat the baseline."),
    "inconclusive": _("These rows are too few, or too alike, to tell."),
    "worse": _("The model scores worse than expected."),
    "miscalibrated": _("The model’s probabilities are miscalibrated."),
    "new_base_rate": _("The base rate has changed, so the probabilities are miscalibrated."),
    "overprediction": _("The predictions are too high on average."),
    "underprediction": _("The predictions are too low on average."),
    "low_coverage": _("The prediction intervals hold less often than they should."),
    "many_new_labels": _("Many rows have a label that the model cannot predict."),
    "training_rows": _("These rows include training rows, so they cannot confirm the model."),
    "fix_rows": _("Fix the rows first: the model cannot read a column."),
    "optimistic_scores": _("Training rows are included, so the scores are too optimistic."),
    "cost_baseline": _("The baseline always predicts the class with the lowest expected cost."),
    "no_reference_scores": _("This model has no expected scores to compare with."),
    "edit": _("Edited by hand: %(columns)s. Reason: %(reason)s."),
    "edited_scores": _("The expected scores of the unedited model no longer apply."),
    "worse_metrics": _("Significantly worse than expected: %(metrics)s."),
    "unknown_metrics": _("These rows cannot confirm: %(metrics)s."),
    "no_worse_metric": _("No score is worse than expected."),
    "source_folds": _("The expected scores come from cross-validation."),
    "source_test": _("The expected scores come from the test set."),
    "source_new_groups": _("The expected scores come from groups held out of training."),
    "source_later_rows": _("The expected scores come from the latest training rows."),
    "winner_model": _("This model is better than the reference model in %(metrics)s."),
    "winner_reference": _("The reference model is better than this model in %(metrics)s."),
    "winner_equivalent": _("The two models are equivalent in %(metrics)s."),
    "winner_inconclusive": _("These rows cannot tell which model is better in %(metrics)s."),
    "biased_comparison": _(
        "A model was trained on some of these rows, which biases the comparison."
    ),
    "predicted_rate": _("%(class)s: %(predicted)s predicted, %(after)s observed."),
    "base_rate": _("Its base rate went from %(before)s in training to %(after)s."),
    "predicted_mean": _("Mean: %(predicted_mean)s predicted, %(observed_mean)s observed."),
    "changed_mean": _("In training, the mean was %(training_mean)s."),
    "interval_coverage": _("The %(level)s prediction intervals held in %(coverage)s of the rows."),
    "overconfident": _("The probabilities are too extreme."),
    "underconfident": _("The probabilities are too moderate."),
    "broken_columns": _("Most values are unusable in %(columns)s."),
    "suspect_columns": _("Check the source of %(columns)s: some values are implausible."),
    "shifted_columns": _("Drift in %(columns)s changes the predictions."),
    "no_drift": _("No drift that changes the predictions was found."),
    "concept_drift": _("The relation between the columns and the outcome may have changed."),
    "new_label_rows": _("%(count)s rows have a label that the model cannot predict."),
    "few_new_label_rows": _("A few rows have a label that the model cannot predict."),
    "new_labels": _("New labels: %(values)s."),
    "unlabeled_rows": _("%(count)s rows with no label or no weight are not scored."),
    "issue_unrecognized": _("%(rate)s of the values are unreadable or new."),
    "issue_missing": _("%(rate)s of the values are missing."),
    "issue_outliers": _("%(rate)s of the values are far outside the training range."),
    "issue_sentinel": _("%(rate)s of the values look like a new placeholder."),
    "issue_fractions": _("Percentages seem to have become fractions of 1."),
    "word_drift": _("The word frequencies have changed."),
    "higher_values": _("The values are higher than in training."),
    "lower_values": _("The values are lower than in training."),
    "missing_drift": _("Missing values went from %(before)s to %(after)s."),
    "unseen_drift": _("New values went from %(before)s to %(after)s."),
    "numeric_drift": _("Values above about %(threshold)s went from %(before)s to %(after)s."),
    "category_drift": _("%(values)s went from %(before)s to %(after)s."),
    "hidden_category_drift": _("One value went from %(before)s to %(after)s."),
}
# Metrics, and the values of `status`, `verdict` and `winner`.
LABELS = {
    "accuracy": _("Accuracy"),
    "balanced_accuracy": _("Balanced accuracy"),
    "f1": _("Mean F1"),
    "roc_auc": "ROC AUC",
    "log_loss": _("Log loss"),
    "recall": _("Recall"),
    "precision": _("Precision"),
    "average_precision": _("Average precision"),
    "gini": "Gini",
    "ks": "KS",
    "brier": "Brier",
    "within_one": _("Within one class"),
    "steps_off": _("Mean class distance"),
    "cost": _("Cost"),
    "mae": _("Mean absolute error"),
    "rmse": "RMSE",
    "r2": "R²",
    "stable": _("Stable"),
    "degraded": _("Degraded"),
    "no_skill": _("No skill"),
    "inconclusive": _("Inconclusive"),
    "unknown": _("Inconclusive"),
    "holds": _("Stable"),
    "ok": _("No drift"),
    "better": _("Better"),
    "worse": _("Worse"),
    "model": _("Better"),
    "reference": _("Worse"),
    "equivalent": _("Equivalent"),
    "shifted": _("Shifted"),
    "broken": _("Broken"),
}


class MonitoringText:
    """Renders claims with the language and the column names that `model` stores."""

    def __init__(self, model: FittedModel) -> None:
        self.translator = load_translator(model.metadata.report_language)
        self._column_names = dict(model.metadata.column_names)
        self._amount_prefix = self._amount_suffix = ""
        if isinstance(target := model.outcome.target, NumericTarget):
            currency, unit = target.number_format.currency, target.number_format.unit
            if currency and not currency.isalpha():
                self._amount_prefix = currency
            elif currency or unit:
                self._amount_suffix = f"\N{NO-BREAK SPACE}{currency or unit}"

    def render_claims(self, claims: Iterable[MonitoringClaim | None]) -> str:
        return " ".join(
            self.translator.gettext(
                MESSAGES[claim.code],
                **{name: self._format_parameter(name, x) for name, x in claim.parameters.items()},
            )
            for claim in filter(None, claims)
        )

    def format_amount(self, amount: float) -> str:
        """Format an error or a mean of a numeric target, with its unit."""
        if not math.isfinite(amount):
            return "–"
        digits = format_number(float(f"{abs(amount):.{AMOUNT_DIGITS}g}"), grouped=True)
        number = self.translator.localize_number(digits)
        return f"{'-' * int(amount < 0)}{self._amount_prefix}{number}{self._amount_suffix}"

    def get_label(self, key: str) -> str:
        return self.translator.gettext(LABELS.get(key, key))

    def get_column_name(self, name: Hashable) -> str:
        return format_name(self._column_names.get(str(name), name))

    def _format_parameter(self, name: str, value: Any) -> str:
        translator = self.translator
        match name:
            case "metrics":
                return translator.join_items(map(self.get_label, value))
            case "columns" | "values":
                names = map(self.get_column_name if name == "columns" else format_name, value)
                return translator.join_items(map(translator.quote, names), MAX_NAMES_PER_SENTENCE)
            case "class" if isinstance(value, int):
                return translator.gettext("Hidden class %(number)s", number=value)
            case "class":
                return translator.quote(format_name(value))
            case "reason":
                return translator.quote(replace_unprintable(value))
            case "count":
                return translator.format_count(value)
            case "training_mean" | "observed_mean" | "predicted_mean":
                return self.format_amount(value)
            case "threshold":
                return translator.localize_number(format_number(value))
        return translator.format_percent(value)
