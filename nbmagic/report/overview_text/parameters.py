"""Rendering of one claim: its message, with each parameter formatted for the locale."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from nbmagic import formatting
from nbmagic.model.terms import MISSING_LABEL
from nbmagic.parsing.dates import DATE_PARTS
from nbmagic.preprocessing.categories import BLANK_LABEL, POOLED_LABEL
from nbmagic.preprocessing.encoders import DateParser, MultiSelectParser
from nbmagic.preprocessing.features import CategoricalFeature, Feature, NumericFeature, to_date
from nbmagic.report.context import ReportContext
from nbmagic.report.overview.claim import Claim
from nbmagic.report.overview.observed_rates import ValueBin
from nbmagic.report.overview_text.messages import MESSAGES, REGRESSION_MESSAGES
from nbmagic.report.reported_scores import ScoreInterval
from nbmagic.report.translation import Translator
from nbmagic.report.translation import mark_translatable as _
from nbmagic.report.value_ranges import find_range_bounds
from nbmagic.schema_inference.encoder_builder import NO_SPECIAL_VALUE_LABEL
from nbmagic.summary.display_format import DisplayFormat

MIN_TRIALS_FOR_PERCENTAGE = 20  # Below this, a percentage would overstate the precision.
MAX_LISTED_NAMES = 2
MAX_CATEGORY_LENGTH = 32
# Parameter -> its placeholder in the messages, where the two names differ.
PLACEHOLDER_NAMES = {
    "class_index": "class_name",
    "class_indices": "class_name",
    "relative_effect": "effect",
    "relative_step": "step",
}
# For a numeric target, parameters with these endings are differences in the target's units.
TARGET_UNIT_SUFFIXES = ("score", "baseline", "error", "width")
EFFECT_DIGITS = 2  # Significant digits of a feature's effect.
MAX_PERCENT_DECIMALS = 2
METRIC_NAMES = {
    # Translators: metric names stand inside a sentence, as its subject.
    "accuracy": _("accuracy"),
    "f1": _("the label score"),
    "roc_auc": _("the ranking score"),
    "recall": _("the share found"),
    "mae": _("the typical error"),
}
# Labels that nbmagic gives, as opposed to the user's values.
GENERATED_LABELS = {
    MISSING_LABEL: _("(missing)"),
    POOLED_LABEL: _("(other)"),
    BLANK_LABEL: _("(blank)"),
    NO_SPECIAL_VALUE_LABEL: _("(any other)"),
}
CHOICE_LABELS = (_("no"), _("yes"))  # By the code of a multi-select column's feature.
DATE_PART_NAMES = {"month": _("month"), "weekday": _("weekday"), "hour": _("hour")}
DURATION_UNITS = {
    " days": _("%(range)s days"),
    " hours": _("%(range)s hours"),
    " minutes": _("%(range)s minutes"),
    " seconds": _("%(range)s seconds"),
}


class ClaimRenderer:
    """Renders claims as plain text, with the report's display names."""

    def __init__(self, context: ReportContext, translator: Translator) -> None:
        self.context, self.translator = context, translator

    def render_claim(self, claim: Claim) -> str:
        texts = {
            PLACEHOLDER_NAMES.get(name, name): self.format_parameter(name, value)
            for name, value in claim.parameters.items()
        }
        overrides = REGRESSION_MESSAGES if self.context.outcome.is_regression else {}
        return self.translator.gettext(overrides.get(claim.code) or MESSAGES[claim.code], **texts)

    def format_parameter(self, name: str, value: Any) -> str:
        """Format `value` by its `name`. Any other integer is a count, and a float a proportion."""
        translator = self.translator
        match name:
            case "class_index":
                return translator.quote(self.context.classes[value].legend_name)
            case "class_indices":  # One class, or an ordered class and all above it.
                class_name = self.format_parameter("class_index", value[0])
                if len(value) == 1:
                    return class_name
                return translator.gettext("%(class_name)s or higher", class_name=class_name)
            case "column":
                return translator.quote(self.context.get_column_name(value))
            case "classes" | "columns":
                item_name = "column" if name == "columns" else "class_index"
                names = (self.format_parameter(item_name, item) for item in value)
                return translator.join_items(names, MAX_LISTED_NAMES)
            case "model_name":
                return formatting.format_name(value)
            case "worst_group" | "best_group":
                return self._quote_label(value)
            case "high_bin" | "low_bin":
                return translator.quote(self.format_bin(value))
            case "metric":
                return translator.gettext(METRIC_NAMES[value])
            case "first_month" | "last_month":
                return translator.format_month(value)
            case "cost" | "baseline_cost" | "saving":
                return translator.localize_number(formatting.format_amount(value))
            case "interval" if self.context.outcome.is_regression:
                return self.format_target_difference(value.low, value.high)
            case "interval" | "proportion_interval":
                return self._format_interval(value)
            case "effect":
                return self.format_target_difference(value, n_digits=EFFECT_DIGITS)
            case "relative_effect":
                rounded = round(float(f"{value * 100:.{EFFECT_DIGITS}g}"), MAX_PERCENT_DECIMALS)
                percentage = formatting.format_number(rounded, grouped=True)
                return translator.localize_number(f"{percentage}%")
            case "step":  # A feature's display format, and a difference of its values.
                feature_format, step = value
                step_format = feature_format.to_difference_format()
                return self._append_unit(self._format_number(step_format, step), step_format.suffix)
        if self.context.outcome.is_regression and name.endswith(TARGET_UNIT_SUFFIXES):
            return self.format_target_difference(getattr(value, "value", value))
        if isinstance(value, Integral):
            return translator.format_count(int(value))
        if not isinstance(value, ScoreInterval):
            return translator.format_percent(value)
        if has_few_trials(value):
            return f"{value.n_successes}/{value.n_trials}"
        return translator.format_percent(value.value)

    def format_target_difference(self, *bounds: float, n_digits: int = 3) -> str:
        """Format a nonnegative difference of a numeric target, or a range of two."""
        profile = self.context.target_profile
        texts = (
            self._format_number(profile.difference_format, profile.round_difference(x, n_digits))
            for x in bounds
        )
        return self._append_unit("–".join(texts), profile.difference_format.suffix)

    def format_feature_name(self, feature: Feature) -> str:
        """Return the column's name, with the date part or choice of a derived feature."""
        name, part = self.context.get_column_name(feature.column), feature.suffix
        if part in DATE_PART_NAMES and self._has_parser(feature, DateParser):
            return f"{name} ({self.translator.gettext(DATE_PART_NAMES[part])})"
        if self._has_parser(feature, MultiSelectParser):
            return f"{name} ({formatting.format_name(part, MAX_CATEGORY_LENGTH)})"
        return name

    def format_bin(self, bin_: ValueBin) -> str:
        feature, code, translator = bin_.profile.feature, int(bin_.codes[0]), self.translator
        if bin_.is_missing:
            return translator.gettext(GENERATED_LABELS[MISSING_LABEL])
        if not isinstance(feature, CategoricalFeature):
            return self._format_range(bin_)
        label = feature.labels[code]
        if feature.suffix in DATE_PARTS and self._has_parser(feature, DateParser):
            return translator.format_date_part(feature.suffix, code, label)
        if self._has_parser(feature, MultiSelectParser):
            return translator.gettext(CHOICE_LABELS[code])
        if label in GENERATED_LABELS:
            return translator.gettext(GENERATED_LABELS[label])
        return formatting.format_unique_names(feature.labels, MAX_CATEGORY_LENGTH)[code]

    def _has_parser(self, feature: Feature, parser_type: type) -> bool:
        return isinstance(self.context.summary.encoders[feature.column].parser, parser_type)

    def _quote_label(self, label: str) -> str:
        if label in GENERATED_LABELS:
            label = self.translator.gettext(GENERATED_LABELS[label])
        return self.translator.quote(label)

    def _format_interval(self, score: ScoreInterval) -> str:
        low, high = (formatting.format_per_100(bound) for bound in (score.low, score.high))
        if low == high or ("." in high and score.low > 0.9):
            low, high = f"{min(score.low * 100, 99.9):.1f}", f"{score.high * 100:.1f}"
        if low == high:  # Round outward, so that the bounds differ and contain the interval.
            low = f"{math.floor(score.low * 1000) / 10:.1f}"
            high = f"{math.ceil(score.high * 1000) / 10:.1f}"
        return self.translator.localize_number(f"{low}–{high}%")

    def _format_range(self, bin_: ValueBin) -> str:
        feature, display_format = bin_.profile.feature, bin_.profile.display_format
        assert isinstance(feature, NumericFeature)
        lower, upper = find_range_bounds(bin_.profile, bin_.codes)
        if lower == upper and lower in display_format.censored_labels:
            return display_format.censored_labels[lower]
        bounds = list(dict.fromkeys(bound for bound in (lower, upper) if bound is not None))
        unit = ""
        if feature.is_date:
            texts = [self.translator.format_numeric_date(to_date(bound)) for bound in bounds]
        elif feature.range_labels:
            texts = [*map(formatting.format_name, feature.to_display_values(np.array(bounds)))]
        else:
            texts = [self._format_number(display_format, bound) for bound in bounds]
            unit = display_format.suffix
        relation = "≤" if lower is None else "≥" if upper is None else ""
        # An unspaced dash is unreadable beside a minus sign or inside a date.
        is_compact = not (feature.range_labels or feature.is_date or min(bounds) < 0)
        return self._append_unit(relation + ("–" if is_compact else " … ").join(texts), unit)

    def _append_unit(self, text: str, unit: str) -> str:
        if unit in DURATION_UNITS:
            return self.translator.gettext(DURATION_UNITS[unit], range=text)
        return text + unit

    def _format_number(self, display_format: DisplayFormat, value: float) -> str:
        """Format `value` with its prefix, but not its unit, which may contain a period."""
        text = display_format.format_number(abs(value))
        digits = text.removeprefix(display_format.prefix).removesuffix(display_format.suffix)
        return (
            "-" * int(value < 0) + display_format.prefix + self.translator.localize_number(digits)
        )


def has_few_trials(proportion: ScoreInterval) -> bool:
    return 0 < proportion.n_trials < MIN_TRIALS_FOR_PERCENTAGE
