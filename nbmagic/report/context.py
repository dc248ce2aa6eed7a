"""Display names, colors and class selections shared by all sections of the report."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nbmagic import formatting
from nbmagic.model.regression import RegressionHead
from nbmagic.preprocessing.features import Feature
from nbmagic.preprocessing.numeric_target import NumericTarget
from nbmagic.report.reported_scores import ReportedScores, select_reported_scores
from nbmagic.report.translation import load_translator, mark_translatable
from nbmagic.summary.summary import Summary
from nbmagic.summary.target_profile import TargetProfile

# The Okabe-Ito palette: color-blind safe, and visible on both white and black.
PALETTE = ("#1f83c4", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
# From the lowest to the highest plotted band of a numeric target.
BAND_PALETTE = ("#1f83c4", "#56b4e9", "#009e73", "#e69f00", "#d55e00")
GRAY = "#8a919c"
MAX_LISTED_CLASSES = 30  # A wider confusion matrix does not fit a printed page.
# Labels that, like numbers and short codes, are meaningless without the target's name.
GENERIC_LABELS = {"true", "false", "yes", "none", "low", "medium", "high"}


@dataclass(frozen=True)
class DisplayClass:
    """Display attributes of a class or, for a multilabel target, a label."""

    index: int
    name: str
    phrase: str  # The quoted name, for use in a sentence.
    color: str
    frequency: float

    @property
    def legend_name(self) -> str:
        """The name for a legend that contains only this class."""
        return self.phrase[1:-1]


class ReportContext:
    """A `Summary` with the display names, colors and class selections derived from it."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.outcome = summary, summary.outcome
        self.best_variant, self.cv_predictions = summary.best, summary.cv_predictions
        self.decision_rule = summary.get_model().decision_rule
        self.translator = load_translator(summary.options.report_language)
        # Several sections display the same bins of a feature.
        self.display_bin_cache: dict[Hashable, list[Any]] = {}

    @cached_property
    def reported_scores(self) -> ReportedScores:
        return select_reported_scores(self.summary)

    @property
    def target_profile(self) -> TargetProfile:
        """The profile of the target, which must be numeric."""
        assert self.summary.target_profile is not None
        return self.summary.target_profile

    @property
    def is_multiplicative(self) -> bool:
        """Whether the recommended model is a regression whose terms are factors."""
        head = self.summary.get_model().heads[0]
        return isinstance(head, RegressionHead) and head.is_multiplicative

    @cached_property
    def classes(self) -> tuple[DisplayClass, ...]:
        if isinstance(self.outcome.target, NumericTarget):
            return self._build_bands(self.outcome.target.edges.tolist())
        colors = dict(zip(self._select_largest_classes(len(PALETTE)), PALETTE, strict=False))
        labels = self.outcome.classes.tolist()
        has_generic_labels = not self.outcome.is_multilabel and all(
            len(str(label)) < 3
            or not isinstance(label, str)
            or label.strip().lower() in GENERIC_LABELS
            for label in labels
        )
        custom_names = self.summary.options.class_names or {}
        # The key "0" also matches the class 0.
        custom_names_by_text = {str(label): name for label, name in custom_names.items()}
        name_overrides = {
            label: name
            for label in labels
            if (name := custom_names.get(label, custom_names_by_text.get(str(label))))
        }
        is_name_public = self.summary.disclosure.is_class_name_visible
        placeholder = mark_translatable("Person %(number)s")
        if any(is_name_public) or self.summary.target in self.summary.options.hide:
            placeholder = (
                mark_translatable("Hidden label %(number)s")
                if self.outcome.is_multilabel
                else mark_translatable("Hidden class %(number)s")
            )
        default_names = [
            label
            if is_name_public[index]
            else self.translator.gettext(placeholder, number=index + 1)
            for index, label in enumerate(labels)
        ]
        names = formatting.format_unique_names(
            name_overrides.get(label, default_name)
            for label, default_name in zip(labels, default_names, strict=True)
        )
        classes = []
        for index, (label, name) in enumerate(zip(labels, names, strict=True)):
            prefix = f"{self.target_name} = " * (has_generic_labels and label not in name_overrides)
            frequency = float(self.summary.class_frequencies[index])
            classes.append(
                DisplayClass(index, name, f"“{prefix}{name}”", colors.get(index, GRAY), frequency)
            )
        return tuple(classes)

    @property
    def target_name(self) -> str:
        return self.get_column_name(self.outcome.target.name)

    def get_column_name(self, name: Hashable) -> str:
        return self._column_names.get(name) or formatting.format_name(name)

    def get_feature_name(self, feature: Feature) -> str:
        """Return the display name of `feature`, such as "date (weekday)"."""
        suffix = feature.suffix
        return self.get_column_name(
            feature.column
        ) + f" ({formatting.format_name(suffix, 40)})" * bool(suffix)

    def quote_columns(self, names: Iterable[Hashable], max_count: int = 8) -> str:
        return formatting.join_items(
            (f"“{self.get_column_name(name)}”" for name in names), max_count
        )

    @cached_property
    def plotted_classes(self) -> tuple[DisplayClass, ...]:
        """The classes that have a distinct color and therefore appear in charts."""
        return tuple(class_ for class_ in self.classes if class_.color != GRAY)

    @cached_property
    def curve_classes(self) -> tuple[DisplayClass, ...]:
        """The classes whose probabilities are plotted.

        Binary curves are symmetric, so one suffices.
        """
        return (self.focus_class,) if self.outcome.is_binary else self.plotted_classes

    @cached_property
    def listed_classes(self) -> tuple[DisplayClass, ...]:
        """The classes that appear in tables."""
        return tuple(
            self.classes[index] for index in self._select_largest_classes(MAX_LISTED_CLASSES)
        )

    @cached_property
    def profiled_classes(self) -> tuple[DisplayClass, ...]:
        """The classes with enough groups for the disclosure policy to allow their statistics."""
        return tuple(
            class_
            for class_ in self.classes
            if self.summary.disclosure.is_class_profiled[class_.index]
        )

    @property
    def is_explainable(self) -> bool:
        """Whether to explain the model. Without skill it shows noise; a tiny class leaks PII."""
        return self.summary.beats_baseline and len(self.profiled_classes) > (
            not self.outcome.is_multilabel
        )

    @cached_property
    def positive_class(self) -> DisplayClass | None:
        """The configured positive class; else the rare class, if it is costly or one of two."""
        if self.outcome.positive is not None:
            return self.classes[self.outcome.positive]
        rare_class, costs = self.rare_class, self.decision_rule.costs
        if rare_class is None or self.outcome.is_binary:
            return rare_class
        miss_costs = np.zeros(len(self.classes)) if costs is None else costs.max(axis=1)
        return (
            rare_class
            if miss_costs[rare_class.index] == miss_costs.max() > miss_costs.min()
            else None
        )

    @cached_property
    def focus_class(self) -> DisplayClass:
        """The class used in examples: the positive, the highest or the hardest large class."""
        if self.positive_class and (
            self.outcome.is_binary or self.positive_class in self.profiled_classes
        ):
            return self.positive_class
        candidates = [
            class_ for class_ in self.plotted_classes if class_ in self.profiled_classes
        ] or list(self.plotted_classes)
        if self.outcome.is_ordinal or self.outcome.is_regression:
            return candidates[-1]
        y_true = self.cv_predictions.evaluation_set.y_true
        proba = self.cv_predictions.predictions[self.best_variant].proba

        def compute_mean_proba(class_: DisplayClass) -> float:
            true_class_proba = proba[
                self.outcome.get_class_mask(y_true, class_.index), class_.index
            ]
            return float(true_class_proba.sum() / max(len(true_class_proba), 1))

        min_frequency = max(class_.frequency for class_ in candidates) / 2
        return min(
            (class_ for class_ in candidates if class_.frequency >= min_frequency),
            key=compute_mean_proba,
        )

    @property
    def rare_class(self) -> DisplayClass | None:
        """The minority class, if the imbalance makes accuracy misleading."""
        return None if self.summary.rare_class is None else self.classes[self.summary.rare_class]

    @property
    def prior_correction_text(self) -> str:
        """A description of the model's prior correction, or "" if it has none."""
        if self.decision_rule.prior_correction is None:
            return ""
        if not self.summary.options.balance:
            return f"as if the {self.outcome.plural_noun} had the given priors"
        if self.outcome.is_multilabel:
            return "as if each label applied to half the cases"
        return "as if the classes were equally common"

    def describe_plotted_classes(self) -> str:
        if len(self.plotted_classes) == len(self.classes):
            return ""
        total = f"{len(self.classes):,} {self.outcome.plural_noun}"
        return f"Charts draw {len(self.plotted_classes)} of the {total}."

    @cached_property
    def _column_names(self) -> dict[Hashable, str]:
        names = {name: name for name in self.summary.encoders}
        names |= self.summary.options.column_names or {}
        return dict(zip(names, formatting.format_unique_names(names.values()), strict=True))

    def _build_bands(self, edges: list[float]) -> tuple[DisplayClass, ...]:
        """Return the bands of a numeric target, with a color for a few evenly spaced ones."""
        profile, is_profiled = self.target_profile, self.summary.disclosure.is_class_profiled
        texts = [profile.display_format.format_number(edge) for edge in edges]
        names = [f"< {texts[0]}", *map(" … ".join, pairwise(texts)), f"≥ {texts[-1]}"]
        profiled_indices = np.flatnonzero(is_profiled).tolist() or [0]
        positions = np.linspace(0, len(profiled_indices) - 1, len(BAND_PALETTE)).round()
        colors = {profiled_indices[int(x)]: y for x, y in zip(positions, BAND_PALETTE, strict=True)}
        bands = []
        for index, frequency in enumerate(self.summary.class_frequencies.tolist()):
            # An edge can be a rare value, such as the highest of a few counts.
            is_public = is_profiled[index : index + 2].all() and not profile.is_hidden
            hidden_name = self.translator.gettext("Band %(number)s", number=index + 1)
            name = names[index] if is_public else hidden_name
            phrase = f"“{self.target_name} {name}”"
            bands.append(DisplayClass(index, name, phrase, colors.get(index, GRAY), frequency))
        return tuple(bands)

    def _select_largest_classes(self, max_count: int) -> list[int]:
        """Return the sorted indices of the positive, the rare and the largest classes."""
        frequencies = self.summary.class_frequencies.copy()
        required_indices = [self.summary.rare_class, self.outcome.positive]
        frequencies[[index for index in required_indices if index is not None]] = np.inf
        return sorted(np.argsort(-frequencies, kind="stable")[:max_count].tolist())
