"""The mutable builder that assembles a `ColumnEncoder` for each column type."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.parsing import dates
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.patterns import ValuePatterns
from nbmagic.parsing.ranges import RangeFormat
from nbmagic.parsing.sentinels import is_sentinel_number
from nbmagic.parsing.values import (
    NUMERIC_MISSING_TOKENS,
    RawValues,
    UniqueValues,
    canonicalize_value,
    get_code_dtype,
    get_natural_sort_key,
    normalize_value,
    sample_evenly,
    to_label,
    to_object_array,
)
from nbmagic.preprocessing import encoders
from nbmagic.preprocessing.binning import (
    BINNING_SAMPLE_SIZE,
    Binning,
    choose_bin_count,
    estimate_value_frequencies,
)
from nbmagic.preprocessing.categories import (
    BASE_CATEGORY_LIMIT,
    BLANK_LABEL,
    MAX_CATEGORIES,
    MAX_CATEGORY_ENTRIES,
    MAX_WORD_ENTRIES,
    POOLED_LABEL,
    MergedCategories,
    ValueNotices,
    count_by_label,
    merge_categories,
)
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder, SpecialValues
from nbmagic.preprocessing.features import (
    N_RESERVED_CODES,
    CategoricalFeature,
    FeatureValues,
    NumericFeature,
    TextFeature,
    to_date,
)
from nbmagic.preprocessing.multilabel import parse_labels
from nbmagic.preprocessing.vocabulary import Vocabulary, to_document, tokenize_and_stem
from nbmagic.schema_inference.multi_select import MAX_CHOICES
from nbmagic.schema_inference.numeric.outliers import (
    MIN_REPEATS,
    can_contain_outliers,
    find_outliers,
)

NO_SPECIAL_VALUE_LABEL = "(none)"


@dataclass(eq=False)
class EncoderBuilder:
    """The options for one column, and the features, values and notices built for it so far."""

    name: Hashable
    raw_values: RawValues
    frame: pd.DataFrame
    weights: Array | None
    labels: Array | None  # Used only to select stop words and to detect integer codes.
    # Two per label if multilabel. More classes lower the limits on bins and vocabulary size.
    n_classes: int
    family: str | None  # Set only if the user declared it.
    keep: bool
    distribution: str | None
    language: str | None
    keeps_outliers: bool = False  # If True, outliers stay numeric unless they are sentinels.
    detect_codes: bool = True  # If False, the labels never make an integer column categorical.
    notices: ValueNotices = field(default_factory=dict)
    special_values: SpecialValues = field(default_factory=SpecialValues)
    patterns: ValuePatterns = field(default_factory=ValuePatterns)
    # Of the categories, or of the multi-select choices.
    category_names: list[str] = field(default_factory=list)
    features: list[NumericFeature | CategoricalFeature | TextFeature] = field(default_factory=list)
    # One entry per element of `features`.
    values: list[FeatureValues] = field(default_factory=list)

    @property
    def is_requested(self) -> bool:
        """Whether the user requested the column, in which case no check may exclude it."""
        return self.keep or self.family is not None or self.distribution is not None

    def make_family_error(self, cause: str, suggestion: str) -> NbmagicError:
        """Return the error for a declared family that the column's values do not support."""
        option = self.family or "distributions"
        return NbmagicError(
            f"Column {quote_names([self.name])} is listed under {option}, but {cause}. {suggestion}"
        )

    def exclude_column(
        self, notice: str, reason: str, missing_fraction: float = 0.0
    ) -> ColumnEncoder:
        """Return an encoder that ignores the column, and make `notice` its only notice."""
        self.notices = {notice: []}
        return ColumnEncoder(self.name, "ignore", reason, missing_rate=float(missing_fraction))

    def exclude_as_empty(self) -> ColumnEncoder:
        return self.exclude_column("empty", "has no values", 1.0)

    def exclude_as_constant(self) -> ColumnEncoder:
        return self.exclude_column("constant", "has the same value in every row")

    def fit_binning(self, numbers: Array, number_format: NumberFormat | None = None) -> Binning:
        """Fit a binning to `numbers` without outliers, which are recorded as special values.

        A column with a declared family has no outliers.
        """
        low, high = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
        values, frequencies = estimate_value_frequencies(numbers, self.weights)
        if (self.family is None or self.keeps_outliers) and can_contain_outliers(values, low, high):
            unique_numbers, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
            is_outlier = find_outliers(unique_numbers.astype(np.float64), counts)
            for index in np.flatnonzero(is_outlier):
                value = self.raw_values[int(np.argmax(numbers == unique_numbers[index]))]
                is_outlier[index] = not (number_format and number_format.has_explicit_scale(value))
                if self.keeps_outliers:
                    is_outlier[index] &= counts[index] >= MIN_REPEATS and (
                        not number_format or is_sentinel_number(unique_numbers[index])
                    )
            if is_outlier.any():
                self._record_outliers(numbers, unique_numbers[is_outlier], counts[is_outlier])
                inliers = np.where(np.isin(numbers, unique_numbers[is_outlier]), np.nan, numbers)
                values, frequencies = estimate_value_frequencies(inliers, self.weights)
                low = float(unique_numbers[~is_outlier][0])
                high = float(unique_numbers[~is_outlier][-1])
        return Binning.from_sample(
            values, frequencies, low, high, choose_bin_count(self.frame.shape, self.n_classes)
        )

    def build_numeric(
        self,
        numbers: Array,
        binning: Binning,
        number_format: NumberFormat | RangeFormat,
        family: str,
        reason: str,
        range_labels: tuple[tuple[float, str], ...] = (),
    ) -> ColumnEncoder:
        """Build the encoder of a numeric column. `numbers` has shape (n_rows,)."""
        inliers, special_codes = self.special_values.split_values(self.raw_values, numbers)
        missing_fraction = self._add_numeric_feature(
            family, inliers, binning, range_labels=range_labels
        )
        self._add_special_value_features(special_codes, to_label)
        parser = encoders.NumberParser(number_format, family == "multinomial", self.special_values)
        return self._build_encoder(reason, parser, missing_fraction)

    def build_categorical(
        self,
        unique_values: UniqueValues,
        number_format: NumberFormat | None = None,
        reason: str | None = None,
    ) -> ColumnEncoder:
        """Build the encoder of a categorical or binary column, pooling the rarest categories."""
        row_counts = unique_values.count_rows()
        weighted_counts = (
            row_counts if self.weights is None else unique_values.count_rows(self.weights)
        )
        is_declared = self.family == "categorical" or (
            self.family is not None and len(row_counts) <= 2
        )
        merged = merge_categories(
            unique_values.values, weighted_counts, row_counts, is_declared=is_declared
        )
        n_values = len(merged.representatives)
        if not n_values:
            return self.exclude_as_empty()
        if self.family == "bernoulli" and n_values > 2:
            raise self.make_family_error(
                f"it has {n_values:,} unique values; expected 2",
                "List it under categorical instead.",
            )
        max_categories = max(
            BASE_CATEGORY_LIMIT, min(MAX_CATEGORIES, MAX_CATEGORY_ENTRIES // self.n_classes)
        )
        labels, category_indices = self._select_top_categories(merged, max_categories, "pooled")
        if n_values == 1:
            if min(unique_values.inverse.min(), merged.codes.min()) >= 0 and not self.is_requested:
                return self.exclude_as_constant()
            labels = [BLANK_LABEL, *labels]
            category_indices = category_indices + 1
            reason = "one value, or else blank"
        self.patterns = ValuePatterns.from_categories(unique_values.values)
        mapping = merged.mapping.map_codes(category_indices)
        parser = CategoryParser(
            mapping, len(labels), number_format, is_missing_a_category=n_values == 1
        )
        code_lookup = np.append(category_indices, parser.missing_code).astype(
            get_code_dtype(len(labels) + N_RESERVED_CODES)
        )
        reason = reason or ("two values" if n_values == 2 else f"{n_values:,} categories")
        if n_values > 2 and np.mean(merged.counts == 1) > 0.5:
            reason += ", most of them in one row only"
        counts = np.bincount(category_indices, merged.counts, len(labels) + N_RESERVED_CODES)
        counts[parser.missing_code] = max(self._total_weight - counts.sum(), 0)
        codes = unique_values.broadcast_to_rows(code_lookup[merged.codes], parser.missing_code)
        return self.build_from_codes(labels, parser, codes, reason, counts / counts.sum())

    def build_from_codes(
        self,
        labels: list[str],
        parser: CategoryParser,
        codes: Array,
        reason: str,
        frequencies: Array,
    ) -> ColumnEncoder:
        """Build a categorical encoder from precomputed `codes` of shape (n_rows,)."""
        family = self.family or ("bernoulli" if len(labels) == 2 else "categorical")
        self._add_feature(
            CategoricalFeature(str(self.name), self.name, family, frequencies, tuple(labels)), codes
        )
        return self._build_encoder(reason, parser, frequencies[parser.missing_code])

    def build_multi_select(self, unique_values: UniqueValues, separator: str) -> ColumnEncoder:
        """Build the encoder of a multi-select column, with one binary feature per choice."""
        choice_counts: Counter[object] = Counter()
        row_counts = unique_values.count_rows()
        is_missing = np.zeros(len(unique_values.values), bool)
        for index, value in enumerate(unique_values.values):
            is_missing[index] = (selected := parse_labels(value, separator)) is None
            choice_counts.update(
                dict.fromkeys(
                    (choice for choice in selected or () if choice != ""), row_counts[index]
                )
            )
        merged = merge_categories(
            to_object_array([*choice_counts]), np.array([*choice_counts.values()]), is_target=True
        )
        choices, category_indices = self._select_top_categories(
            merged, MAX_CHOICES, "pooled_answers"
        )
        parser = encoders.MultiSelectParser(
            separator, merged.mapping.map_codes(category_indices), len(choices)
        )
        for choice_name, codes in zip(choices, parser.transform(self.raw_values), strict=True):
            self._add_derived_feature(choice_name, "bernoulli", codes, ("no", "yes"))
        self.notices["multi_select"] = []
        self.patterns = ValuePatterns.from_categories(unique_values.values)
        self.record_notice("markers", unique_values.values[is_missing], row_counts[is_missing])
        combinations = np.transpose(parser.transform(unique_values.values[~is_missing])).tolist()
        self.record_merges(
            unique_values.values[~is_missing],
            row_counts[~is_missing],
            to_object_array([*map(tuple, combinations)]),
        )
        reason = f"sets of up to {len(choices)} answers"
        return self._build_encoder(reason, parser, self.features[0].frequencies[-2])

    def build_dates(self, seconds: Array, date_format: dates.DateFormat) -> ColumnEncoder:
        """Build the encoder of a date column: a numeric feature and its varying calendar parts."""
        if np.isnan(seconds).all():
            return self.exclude_as_empty()
        if self.family == "multinomial":
            raise self.make_family_error(
                "its values are dates, not counts", "Remove it from multinomial."
            )
        # Values such as 20240131 were dates and not numbers.
        self.notices.pop("numbers_as_text", None)
        if date_format.is_ambiguous:
            self.notices["day_first" if date_format.field_order == "dmy" else "month_first"] = []
        binning = self.fit_binning(seconds)
        seconds, special_codes = self.special_values.split_values(self.raw_values, seconds)
        missing_fraction = self._add_numeric_feature("gaussian", seconds, binning, is_date=True)
        parts = dates.extract_varying_parts(seconds)
        for part, codes in parts.items():
            self._add_derived_feature(part, "categorical", codes, dates.DATE_PARTS[part])
        self._add_special_value_features(special_codes, _format_date)
        reason = "dates, used as time" + (f" and as {', '.join(parts)}" if parts else "")
        return self._build_encoder(
            reason,
            encoders.DateParser(date_format, tuple(parts), self.special_values),
            missing_fraction,
        )

    def build_text(self, unique_values: UniqueValues, reason: str = "free text") -> ColumnEncoder:
        """Build the encoder of a text column, and learn its vocabulary."""
        # The last entry serves index -1, a missing value.
        texts = [*map(to_document, unique_values.values), ""]
        document_weights = unique_values.count_rows(self.weights)
        document_weights = np.append(
            document_weights, max(self._total_weight - document_weights.sum(), 0)
        )
        sample_indices = sample_evenly(np.arange(len(self.raw_values)), BINNING_SAMPLE_SIZE)
        examples = (
            None
            if self.labels is None
            else (unique_values.inverse[sample_indices], self.labels[sample_indices])
        )
        max_words = MAX_WORD_ENTRIES // self.n_classes
        tokens = tokenize_and_stem(texts, self.language, has_shape_tokens=not self.keep)
        vocabulary, counts = Vocabulary.fit_transform(
            texts,
            document_weights,
            self.language,
            examples,
            max_words,
            has_shape_tokens=not self.keep,
            tokens=tokens,
        )
        if len(vocabulary.words) == max_words:
            self.notices["rare_words"] = []
        is_blank = to_object_array(texts) == ""
        missing_fraction = document_weights[is_blank].sum() / self._total_weight
        self.record_notice(
            "markers",
            unique_values.values[is_blank[:-1]],
            unique_values.count_rows()[is_blank[:-1]],
        )
        if not vocabulary.words:
            return self.exclude_column(
                "only_stop_words", "has no words but stop words", missing_fraction
            )
        feature = TextFeature(
            str(self.name),
            self.name,
            "text",
            compute_document_frequencies(counts, document_weights),
            vocabulary.words,
        )
        row_counts = counts[unique_values.inverse]
        if len(self.raw_values) <= BINNING_SAMPLE_SIZE:
            # For `reselect_stop_words`. As an attribute of the matrix, the tokens are freed with
            # the training rows, and no subset of the rows inherits them.
            row_counts.tokenization = texts, unique_values.inverse % len(texts), tokens
        self._add_feature(feature, row_counts)
        reason = f"{reason}, with {feature.is_unigram.sum():,} different words"
        has_recurring_word = counts @ (feature.frequencies * len(self.raw_values) > 1.5) > 0
        out_of_vocabulary_fraction = (
            document_weights[~(has_recurring_word | is_blank)].sum()
            / document_weights[~is_blank].sum()
        )
        return self._build_encoder(
            reason,
            encoders.TextParser(vocabulary, float(out_of_vocabulary_fraction)),
            missing_fraction,
        )

    def record_notice(self, notice: str, raw_values: Array, row_counts: Array) -> None:
        """Record the unique `raw_values` and their `row_counts` under `notice`, if any."""
        if len(raw_values):
            self.notices.setdefault(notice, []).append(count_by_label(raw_values, row_counts))

    def record_unparsed(
        self, unique_values: UniqueValues, numbers: Array, is_other_unit: Any = np.False_
    ) -> None:
        """Record the values whose entry in `numbers` is NaN. Those that repeat become categories.

        `is_other_unit` is a mask of the ones that are amounts in another unit.
        """
        raw_values, row_counts = unique_values.values, unique_values.count_rows()
        is_missing_token, is_unparseable = find_unparsed(raw_values, numbers)
        texts = count_by_label(
            map(to_label, raw_values[is_unparseable]), row_counts[is_unparseable]
        )
        categories = {
            *[text for text, n in texts.items() if n >= MIN_REPEATS][: BASE_CATEGORY_LIMIT - 1]
        }
        self.special_values = SpecialValues(
            categories=tuple(sorted(categories, key=get_natural_sort_key))
        )
        is_category = is_unparseable.copy()
        self.patterns = ValuePatterns.from_values(raw_values, numbers, categories)
        is_category[is_unparseable] = [
            to_label(value) in categories for value in raw_values[is_unparseable]
        ]
        masks = (
            is_missing_token,
            is_unparseable & is_other_unit,
            is_category & ~is_other_unit,
            is_unparseable & ~is_category & ~is_other_unit,
        )
        for notice, mask in zip(
            ("markers", "other_units", "special_values", "unparseable"), masks, strict=True
        ):
            self.record_notice(notice, raw_values[mask], row_counts[mask])
        self.record_merges(raw_values, row_counts, numbers)

    def record_merges(self, raw_values: Array, row_counts: Array, values: Array) -> None:
        """Record the unique `raw_values` that are formatted differently but parse to one value."""
        indices_by_value = defaultdict(list)
        for index in np.flatnonzero(pd.Series(values).duplicated(keep=False) & pd.notna(values)):
            indices_by_value[values[index]].append(index)
        for indices in indices_by_value.values():
            if len({to_label(value) for value in raw_values[indices]}) > 1:
                self.record_notice("spellings", raw_values[indices], row_counts[indices])

    def compute_frequencies(self, codes: Array, n_categories: int) -> Array:
        """Return the weighted frequency of each code in a systematic sample of the rows."""
        weights = None if self.weights is None else sample_evenly(self.weights, BINNING_SAMPLE_SIZE)
        counts = np.bincount(
            sample_evenly(codes, BINNING_SAMPLE_SIZE), weights, n_categories + N_RESERVED_CODES
        )
        return counts / (counts.sum() or 1)

    @property
    def _total_weight(self) -> float:
        return len(self.frame) if self.weights is None else self.weights.sum()

    def _select_top_categories(
        self, merged: MergedCategories, max_categories: int, notice: str
    ) -> tuple[list[str], Array]:
        """Return at most `max_categories` labels, and the category index of each value.

        The rarest values are pooled into the last category.
        """
        self.notices |= merged.notices
        order = np.argsort(-merged.counts, kind="stable")
        retained = np.sort(order[: max_categories - 1] if len(order) > max_categories else order)
        if isinstance(self.raw_values, pd.Categorical) and self.raw_values.ordered:
            ranks = self.raw_values.categories.get_indexer(
                to_object_array(merged.representatives)[retained]
            )
            retained = retained[np.argsort(ranks, kind="stable")]
        category_indices = np.full(len(order), len(retained))
        category_indices[retained] = np.arange(len(retained))
        pooled = order[len(retained) :]
        if len(pooled):
            self.notices[notice] = []
        self.category_names = [to_label(merged.representatives[code]) for code in retained]
        return self.category_names + [POOLED_LABEL] * bool(len(pooled)), category_indices

    def _record_outliers(self, numbers: Array, outliers: Array, counts: Array) -> None:
        """Record `outliers` as special values.

        Repeated ones are sentinels and become categories.
        """
        is_repeated = counts >= MIN_REPEATS
        for notice, subset in (
            ("sentinels", outliers[is_repeated]),
            ("outliers", outliers[~is_repeated]),
        ):
            unique_values = UniqueValues.from_values(self.raw_values[np.isin(numbers, subset)])
            self.record_notice(notice, unique_values.values, unique_values.count_rows())
        self.special_values = SpecialValues(
            tuple(outliers.tolist()),
            (*self.special_values.categories, *outliers[is_repeated].tolist()),
        )

    def _add_derived_feature(
        self, part: str, family: str, codes: Array, labels: tuple[str, ...]
    ) -> None:
        frequencies = self.compute_frequencies(codes, len(labels))
        self._add_feature(
            CategoricalFeature(
                f"{self.name} ({part})", self.name, family, frequencies, labels, suffix=part
            ),
            codes,
        )

    def _add_special_value_features(
        self, special_codes: list[Array], format_value: Callable[[float], str]
    ) -> None:
        labels = (
            category if isinstance(category, str) else format_value(category)
            for category in self.special_values.categories
        )
        for codes in special_codes:
            self._add_derived_feature(
                "other values", "categorical", codes, (NO_SPECIAL_VALUE_LABEL, *labels)
            )

    def _add_feature(
        self, feature: NumericFeature | CategoricalFeature | TextFeature, values: FeatureValues
    ) -> None:
        if self.weights is not None:
            unweighted_frequencies = (
                compute_document_frequencies(values)
                if isinstance(feature, TextFeature)
                else np.bincount(feature.to_codes(values), minlength=len(feature.frequencies))
                / len(values)
            )
            feature = replace(feature, unweighted_frequencies=unweighted_frequencies)
        self.features.append(feature)
        self.values.append(values)

    def _add_numeric_feature(
        self, family: str, numbers: Array, binning: Binning, **feature_options: Any
    ) -> float:
        """Add a numeric feature and return its fraction of missing values."""
        weights = None if self.weights is None else sample_evenly(self.weights, BINNING_SAMPLE_SIZE)
        is_missing = np.isnan(sample_evenly(numbers, BINNING_SAMPLE_SIZE))
        missing_fraction = (
            float(np.average(is_missing, weights=weights)) if is_missing.any() else 0.0
        )
        frequencies = np.concatenate(
            [binning.frequencies * (1 - missing_fraction), [missing_fraction, 0]]
        )
        name = str(self.name)
        self._add_feature(
            NumericFeature(
                name, self.name, family, frequencies, binning, self.distribution, **feature_options
            ),
            numbers,
        )
        return missing_fraction

    def _build_encoder(
        self, reason: str, parser: encoders.ColumnParser, missing_fraction: float
    ) -> ColumnEncoder:
        family, is_declared = self.features[0].family, self.family is not None
        if self.distribution and not isinstance(self.features[0], NumericFeature):
            raise NbmagicError(
                f"distributions applies only to numeric columns, but {quote_names([self.name])} "
                f"has family {family!r}. Remove it from distributions."
            )
        reason = f"listed under {family}" if is_declared else reason
        encoder_fields = (
            tuple(self.features),
            parser,
            float(missing_fraction),
            is_declared,
            self.patterns,
        )
        return ColumnEncoder(self.name, family, reason, *encoder_fields)


def find_unparsed(raw_values: Array, numbers: Array) -> tuple[Array, Array]:
    """Return masks of the missing-value tokens and of the other non-null, unparsed values."""
    is_missing_token, is_unparseable = np.zeros((2, len(raw_values)), bool)
    for index in np.flatnonzero(np.isnan(numbers)):
        if (value := canonicalize_value(raw_values[index])) is not None:
            is_missing_token[index] = normalize_value(value) in NUMERIC_MISSING_TOKENS
            is_unparseable[index] = not is_missing_token[index]
    return is_missing_token, is_unparseable


def _format_date(seconds: float) -> str:
    return str(to_date(seconds))


def compute_document_frequencies(counts: FeatureValues, weights: Array | None = None) -> Array:
    """Return the weighted fraction of documents that contain each word. Shape (n_words,)."""
    weights = np.ones(counts.shape[0]) if weights is None else weights
    return (counts > 0).T @ (weights / (weights.sum() or 1))
