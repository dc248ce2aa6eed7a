"""Masks of the missing, unparseable, unseen and out-of-range values in a column of new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from nbmagic.arrays import Array
from nbmagic.model.fitted_model import FittedModel
from nbmagic.monitoring.sensitivity import ScoreSensitivity
from nbmagic.parsing.dates import UNIX_TIME_RANGE
from nbmagic.parsing.periods import contains_period, split_period_label
from nbmagic.parsing.values import (
    NUMERIC_MISSING_TOKENS,
    RawValues,
    UniqueValues,
    canonicalize_value,
    normalize_value,
    to_label,
)
from nbmagic.preprocessing.encoders import CategoryParser, ColumnEncoder, TextParser
from nbmagic.preprocessing.features import (
    N_RESERVED_CODES,
    CategoricalFeature,
    FeatureValues,
    NumericFeature,
    TextFeature,
)
from nbmagic.preprocessing.vocabulary import to_document, tokenize_text
from nbmagic.privacy.classifier import PiiType
from nbmagic.schema_inference.column_names import ColumnNameHint

MAX_UNPARSEABLE_RATE = 0.05  # In a numeric training column; more frequent words become categories.
SINGLETON_COUNT_THRESHOLD = 1.5  # Between 1 and 2, because stored frequencies are rounded.
YEAR_RANGE = (1900, 2100)


@dataclass(frozen=True, eq=False)
class MonitoredColumn:
    """One column of new rows. Masks have shape (n_rows,); raw values are fetched lazily."""

    encoder: ColumnEncoder
    feature_values: list[FeatureValues]  # One array per feature of `encoder`.
    fetch_raw_values: Callable[[], RawValues]
    model: FittedModel
    sensitivity: ScoreSensitivity

    @property
    def n_training_rows(self) -> int:
        return self.model.metadata.n_rows

    @property
    def feature(self) -> NumericFeature | CategoricalFeature | TextFeature:
        return self.encoder.features[0]  # type: ignore[return-value]

    @property
    def n_rows(self) -> int:
        return self.feature_values[0].shape[0]

    @cached_property
    def raw_values(self) -> RawValues:
        return self.fetch_raw_values()

    @cached_property
    def unrecognized_mask(self) -> Array:
        """Rows whose raw value is present but could not be encoded."""
        if not self.unencoded_mask.any():
            return self.unencoded_mask
        unrecognized = self.encoder.find_unparsed_rows(self.raw_values, self.feature_values[0])
        if isinstance(self.feature, NumericFeature):
            return self.filter_mask(unrecognized, lambda text: text not in NUMERIC_MISSING_TOKENS)
        return unrecognized

    @property
    def missing_mask(self) -> Array:
        if (
            isinstance(self.encoder.parser, CategoryParser)
            and self.encoder.parser.is_missing_a_category
        ):
            return self.feature_values[0] == self.encoder.parser.missing_code
        return self.unencoded_mask & ~self.unrecognized_mask

    @property
    def unparseable_mask(self) -> Array:
        return self.unrecognized_mask & isinstance(self.feature, NumericFeature)

    @property
    def unseen_mask(self) -> Array:
        return self.unrecognized_mask & (not isinstance(self.feature, NumericFeature))

    @property
    def out_of_range_mask(self) -> Array:
        if not isinstance(self.feature, NumericFeature):
            return np.zeros(self.n_rows, bool)
        return (self.feature_values[0] < self.feature.binning.minimum) | (
            self.feature_values[0] > self.feature.binning.maximum
        )

    @cached_property
    def unexpected_mask(self) -> Array:
        """`unrecognized_mask` without the values that name a new period, such as the next year."""
        if (
            isinstance(self.feature, CategoricalFeature)
            and self.unrecognized_mask.any()
            and self.is_temporal
        ):
            known_periods = {*map(split_period_label, self.feature.labels)}
            known_formats = {period_format for period_format, _ in known_periods}

            def is_unexpected(text: str) -> bool:
                period_format, period = split_period_label(text)
                return (
                    period_format not in known_formats or (period_format, period) in known_periods
                )

            return self.filter_mask(self.unrecognized_mask, is_unexpected)
        return self.unrecognized_mask

    @cached_property
    def is_temporal(self) -> bool:
        """Whether the column represents time, so that new values are expected."""
        feature = self.feature
        if isinstance(feature, CategoricalFeature):
            return all(map(contains_period, feature.labels))
        if isinstance(feature, TextFeature):
            return False
        low, high = feature.binning.minimum, feature.binning.maximum
        time_ranges = [YEAR_RANGE, UNIX_TIME_RANGE, np.multiply(UNIX_TIME_RANGE, 1000)]
        return feature.is_date or any(
            start <= low <= high <= end and low % 1 == 0 for start, end in time_ranges
        )

    @property
    def expected_unrecognized_rate(self) -> float:
        """The expected proportion of unrecognized values among non-missing values.

        This is a leave-one-out estimate: a category with one training row would be unseen.
        """
        feature = self.feature
        if isinstance(feature, NumericFeature):
            return min(self.encoder.missing_rate, MAX_UNPARSEABLE_RATE)
        if isinstance(self.encoder.parser, TextParser):
            return min(self.encoder.parser.no_known_word_rate + 1 / (self.n_training_rows + 1), 1)
        frequencies = feature.frequencies[:-N_RESERVED_CODES]
        singleton_frequency = frequencies[
            frequencies * self.n_training_rows < SINGLETON_COUNT_THRESHOLD
        ].sum()
        if isinstance(self.encoder.parser, CategoryParser):
            codes = np.fromiter(self.encoder.parser.mapping.by_canonical_value.values(), int)
            n_pooled = int((codes == len(frequencies) - 1).sum()) - 1
            singleton_frequency += min(
                frequencies[-1], max(n_pooled, 0) / max(self.n_training_rows, 1)
            )
        pruned_frequency = feature.frequencies[-1]  # Pruned categories count as unseen.
        rate = (singleton_frequency + pruned_frequency) / (
            frequencies.sum() + pruned_frequency or 1
        )
        return float(min(rate + 1 / (self.n_training_rows + 1), 1))

    def compute_unknown_word_p_values(self) -> Array:
        """Return each text's binomial p-value for its number of words that training never saw."""
        feature, parser = self.feature, self.encoder.parser
        assert isinstance(feature, TextFeature)
        assert isinstance(parser, TextParser)
        # The Good-Turing estimate: unknown words are as frequent as those of one training row.
        row_counts = feature.frequencies[feature.is_unigram] * self.n_training_rows
        n_singletons = np.count_nonzero(row_counts < SINGLETON_COUNT_THRESHOLD)
        unknown_rate = min((n_singletons + 1) / (row_counts.sum() + 1), 1)
        language, stop_words = parser.vocabulary.language, set(parser.vocabulary.stop_words)
        n_words = np.fromiter(
            (
                len(set(tokenize_text(to_document(x), language)) - stop_words)
                for x in self.raw_values
            ),
            int,
        )
        n_unknown = (n_words - feature.count_known_words(self.feature_values[0])).clip(0)
        return special.bdtrc(n_unknown - 1, n_words, unknown_rate)

    @property
    def is_hidden(self) -> bool:
        """Whether no number from the column may be quoted."""
        name = self.encoder.name
        pii_type: PiiType | None = "keys" if ColumnNameHint.from_name(name).is_pii_key else None
        return self.model.metadata.value_policy.get_hidden_reason(name, pii_type) is not None

    def mark_disclosable(self, labels: Sequence[str]) -> Array:
        """Return a mask of the column's `labels` that a message or page may quote."""
        return np.array(
            self.model.metadata.value_policy.mark_values(self.encoder.name, labels), bool
        )

    def measure_importance(self) -> float:
        """Return the mean absolute change in log-odds if every value were missing."""
        changes = -self.feature.frequencies
        if not isinstance(self.feature, TextFeature):
            changes[self.feature.n_value_codes] += 1
        return self.sensitivity.measure_score_change(self.feature, changes)

    @cached_property
    def unencoded_mask(self) -> Array:
        """Rows whose first feature has no value, whether missing or unrecognized."""
        values = self.feature_values[0]
        if isinstance(self.feature, TextFeature):
            return ~self.feature.has_known_words(values)
        return (
            np.isnan(values)
            if isinstance(self.feature, NumericFeature)
            else values >= self.feature.n_value_codes
        )

    def filter_mask(self, mask: Array, predicate: Callable[[str], bool]) -> Array:
        """Return `mask`, restricted to the rows whose normalized text satisfies `predicate`."""
        unique_values, filtered = UniqueValues.from_values(self.raw_values[mask]), mask.copy()
        texts = (
            to_label(normalize_value(canonicalize_value(value))) for value in unique_values.values
        )
        filtered[mask] = unique_values.broadcast_to_rows(
            np.fromiter(map(predicate, texts), bool), False
        )
        return filtered
