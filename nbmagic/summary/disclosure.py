"""The disclosure policy: a report displays only non-PII values shared by at least five groups.

A group is the set of rows of one entity, such as one patient. Without a group key, each row is a
group.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE, Finding, QuotedValue
from nbmagic.model.terms import MISSING_LABEL
from nbmagic.model_selection.breakdowns import POOLED_GROUP_LABEL
from nbmagic.parsing.numbers import NumberFormat
from nbmagic.parsing.values import UniqueValues, get_raw_values, sample_evenly
from nbmagic.preprocessing.encoders import ColumnEncoder, MultiSelectParser
from nbmagic.preprocessing.features import CategoricalFeature, NumericFeature, TextFeature
from nbmagic.preprocessing.roles import add_index_columns
from nbmagic.preprocessing.vocabulary import tokenize_text, validate_language
from nbmagic.privacy import classifier
from nbmagic.privacy.lexicon import WORD_PATTERN
from nbmagic.privacy.policy import HiddenReason, ValuePolicy
from nbmagic.privacy.tokens import is_pii_token
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.schema_inference.duplicates import hash_rows
from nbmagic.summary.display_format import DisplayFormat
from nbmagic.training.dataset import Dataset

MIN_GROUP_COUNT = MIN_ROWS_TO_DISCLOSE
# Sampling rows can suppress a value that could be displayed, but never the reverse.
MAX_SAMPLE_ROWS, MIN_ROWS_PER_CLASS = 20_000, 200
MAX_DOCUMENTS_PER_WORD = 30
PII_SAMPLE_SIZE = 60  # raw values classified for a column that no model uses
FORMAT_SAMPLE_SIZE = 300  # sufficient to include any frequent censored value, such as "<0.5"
MIN_FREQUENT_COVERAGE = 0.2
# A column with fewer names lists staff, such as doctors, and is not a group key
MIN_PERSON_COUNT = 10
MAX_SITE_COUNT = 30  # a group key with fewer values, all of them words, lists sites and not people
MAX_DISPLAY_BINS, GROUPS_PER_DISPLAY_BIN = 10, 25  # in smaller bins, sampling error dominates


@dataclass(frozen=True)
class Disclosure:
    """What a report must suppress, in addition to the values that the profiles mask."""

    hidden_columns: dict[Hashable, HiddenReason]  # all of their values are suppressed
    partly_hidden_columns: tuple[Hashable, ...]  # some of their values may be PII
    is_class_profiled: Array  # per class: whether it has enough groups to be described
    is_class_name_visible: list[bool]  # per class
    visible_quotes: frozenset[QuotedValue]
    is_group_name_visible: dict[Hashable, list[bool]]  # per value of each `by` column
    n_groups: int | None  # None unless groups have several rows


def _get_categories(encoder: ColumnEncoder) -> Sequence[str]:
    """Return the options of a multi-select column, or the categories of a categorical one."""
    if isinstance(encoder.parser, MultiSelectParser):
        return [feature.suffix for feature in encoder.features]
    first_feature = next(iter(encoder.features), None)
    return first_feature.labels if isinstance(first_feature, CategoricalFeature) else ()


class DisclosurePolicy:
    """Decides which values of a dataset a report may display."""

    def __init__(
        self,
        dataset: Dataset,
        frame: pd.DataFrame,
        train_mask: Array,
        candidate_keys: list[Hashable],
    ) -> None:
        """`train_mask` selects the rows of `dataset` from which the profiles are computed."""
        self._dataset, self._frame, self._train_mask = dataset, add_index_columns(frame), train_mask
        self._values, self._revealed_columns = dataset.batch.values, set(dataset.options.reveal)
        self._value_policy = ValuePolicy(self._revealed_columns, set(dataset.options.hide))
        self._candidate_keys = candidate_keys
        self.language = validate_language(dataset.options.language)
        self._dtypes = self._frame.dtypes.to_dict()
        self._n_columns = frame.shape[1]  # the index levels follow these columns
        self._encoders = {encoder.name: encoder for encoder in dataset.schema.columns}

    def build_disclosure(
        self, findings: Iterable[Finding], scores_by_group: dict[Hashable, pd.DataFrame]
    ) -> Disclosure:
        group_counts = [group_ids.max() + 1 for group_ids in self._group_id_arrays]
        quotes = (quote for finding in findings for quote in finding.quoted_values)
        return Disclosure(
            hidden_columns={
                name: pii_type
                for name, pii_type in self._hidden_columns.items()
                if name in self._dataset.schema.used_columns
            },
            partly_hidden_columns=tuple(
                encoder.name
                for encoder in self._encoders.values()
                if self._is_partly_hidden(encoder)
            ),
            is_class_profiled=self.is_class_profiled,
            is_class_name_visible=self._find_visible_class_names(),
            visible_quotes=frozenset(filter(self._can_quote, quotes)),
            is_group_name_visible={
                name: self._find_visible_group_names(name, scores.index)
                for name, scores in scores_by_group.items()
            },
            n_groups=int(min(group_counts))
            if group_counts and len(self._train_mask) <= MAX_SAMPLE_ROWS
            else None,
        )

    def is_hidden(self, column: Hashable) -> bool:
        return column in self._hidden_columns

    @cached_property
    def is_class_profiled(self) -> Array:
        return self._find_supported_classes(np.ones(len(self._sample_indices), bool))

    def _find_supported_classes(self, row_mask: Array) -> Array:
        """Return a mask of the classes with at least MIN_GROUP_COUNT groups in `row_mask`."""
        labels = self._dataset.labels[self._sample_indices]
        n_classes = len(self._dataset.target.classes)
        if labels.ndim == 1:
            return self._count_groups(labels[row_mask], n_classes, row_mask) >= MIN_GROUP_COUNT
        rows, classes = np.nonzero(labels * row_mask[:, None])
        return self._count_groups(classes, n_classes, rows) >= MIN_GROUP_COUNT

    def find_observed_classes(self, feature: NumericFeature) -> Array:
        """Return a mask of the classes in which at least MIN_GROUP_COUNT groups have a value."""
        is_present = ~np.isnan(self._values[feature][self._sample_indices])
        return (
            self.is_class_profiled if is_present.all() else self._find_supported_classes(is_present)
        )

    def find_visible_categories(self, feature: CategoricalFeature) -> Array:
        """Return a mask of the displayable categories, followed by the missing value."""
        n_codes, is_revealed = feature.n_value_codes + 1, feature.column in self._revealed_columns
        if self.is_hidden(feature.column):
            return np.zeros(n_codes, bool)
        codes = feature.to_codes(self._values[feature][self._sample_indices])
        row_counts, unique_row_counts = (
            np.bincount(code_array, minlength=n_codes)[:n_codes]
            for code_array in (codes, codes[self._unique_row_indices])
        )
        is_visible = unique_row_counts >= MIN_GROUP_COUNT
        # A few discrete columns cannot form five distinct rows, so equal rows are not duplicates.
        if row_counts[is_visible].sum() < row_counts.sum() / 2:
            is_visible = row_counts >= MIN_GROUP_COUNT
        if is_revealed:
            return is_visible
        is_visible &= self._count_groups(codes, n_codes) >= MIN_GROUP_COUNT
        encoder = self._encoders[feature.column]
        if isinstance(encoder.parser, MultiSelectParser):  # the feature name contains the option
            is_visible &= (
                is_visible[:-1].all()
                and self._non_pii_masks[encoder.name][encoder.features.index(feature)]
            )
        else:
            is_visible[:-1] &= self._find_non_pii_categories(feature)
        # If most values are rare, as ticket numbers are, the few frequent ones are identifiers too.
        is_visible[:-1] &= (
            row_counts[:-1] @ is_visible[:-1] >= MIN_FREQUENT_COVERAGE * row_counts[:-1].sum()
        )
        return is_visible

    def assign_display_bins(self, feature: NumericFeature) -> Array:
        """Return the display bin of each bin and of the missing value, or -1 if suppressed.

        Every display bin holds at least MIN_GROUP_COUNT groups.
        """
        codes = feature.to_codes(self._values[feature][self._sample_indices])
        n_groups = self._count_groups(0 * codes, 1)[0]
        max_bins = min(max(int(n_groups) // GROUPS_PER_DISPLAY_BIN, 2), MAX_DISPLAY_BINS)
        display_bins = feature.binning.merge_bins(max_bins)
        n_bins = display_bins.max() + 1
        counts = self._count_groups(np.append(display_bins, n_bins)[codes], n_bins + 1)
        # A small bin merges into its predecessor; leading small bins merge into the first large
        # one.
        merged_bins = (np.cumsum(counts[:-1] >= MIN_GROUP_COUNT) - 1).clip(0)
        is_visible = counts[:-1].max() >= MIN_GROUP_COUNT and not self.is_hidden(feature.column)
        missing_bin = merged_bins[-1] + 1 if counts[-1] >= MIN_GROUP_COUNT else -1
        return (
            np.append(merged_bins[display_bins], missing_bin)
            if is_visible
            else np.full(len(display_bins) + 1, -1)
        )

    def find_visible_range(self, feature: NumericFeature) -> tuple[float, float] | None:
        """Return the fifth group's value from each end, as extremes can identify a person."""
        values = self._values[feature][self._sample_indices].astype(np.float64)
        n_present = np.count_nonzero(~np.isnan(values))
        if self.is_hidden(feature.column) or n_present < 2 * MIN_GROUP_COUNT:
            return None
        if not self._group_id_arrays:
            values.sort()  # NaN sorts last.
            return float(values[MIN_GROUP_COUNT - 1]), float(values[n_present - MIN_GROUP_COUNT])
        order = np.argsort(values)[:n_present]
        bounds = []
        for rows in (order, order[::-1]):
            first_occurrences = [
                np.flatnonzero(~pd.Index(x[rows]).duplicated()) for x in self._group_id_arrays
            ]
            if min(map(len, first_occurrences)) < 2 * MIN_GROUP_COUNT:
                return None
            position = max(indices[MIN_GROUP_COUNT - 1] for indices in first_occurrences)
            bounds.append(values[rows[position]])
        return float(min(bounds)), float(max(bounds))

    def filter_visible_words(
        self, feature: TextFeature, rankings: Iterable[Array]
    ) -> Iterator[Iterator[int]]:
        """Yield each of `rankings` without the words that must be suppressed."""
        word_matrix = self._values[feature][self._sample_indices[self._unique_row_indices]].tocsc()
        is_frequent = (np.diff(word_matrix.indptr) >= MIN_GROUP_COUNT) & (
            not self.is_hidden(feature.column)
        )
        texts = self._get_raw_values(feature.column).iloc[self._unique_row_indices].tolist()

        def is_visible(word_index: int) -> bool:
            """Check the raw documents, since a frequent stem can consist of rare surface forms."""
            parts, matching_rows = feature.words[word_index].split(), []  # a unigram or a bigram
            prefix_pattern = re.compile("|".join(["'", *(re.escape(x[:2]) for x in parts)]))
            start, stop = word_matrix.indptr[word_index : word_index + 2]
            rows = word_matrix.indices[start:stop]
            for row in sample_evenly(rows, MAX_DOCUMENTS_PER_WORD):
                chunks = str(texts[row]).lower().split()
                candidate_chunks = filter(prefix_pattern.search, chunks)
                if set(parts).issubset(tokenize_text(" ".join(candidate_chunks), self.language)):
                    matching_rows.append(row)
                if len(matching_rows) == 2 * MIN_GROUP_COUNT and not self._group_id_arrays:
                    break
            if feature.column in self._revealed_columns:
                return len(matching_rows) >= MIN_GROUP_COUNT
            row_indices = self._unique_row_indices[matching_rows]
            documents = [str(texts[x]) for x in matching_rows]
            n_groups = self._count_groups(0 * row_indices, 1, row_indices)[0]
            return n_groups >= MIN_GROUP_COUNT and not any(
                is_pii_token(part, documents, self.language) for part in parts
            )

        for ranking in rankings:
            yield filter(is_visible, ranking[is_frequent[ranking]].tolist())

    def infer_display_format(self, feature: NumericFeature) -> DisplayFormat:
        """Infer the display format from what raw values share: a unit, and censored values."""
        name = feature.column
        number_format = getattr(self._encoders[name].parser, "number_format", None)
        if not isinstance(number_format, NumberFormat) or self._dtypes[name].kind in "biuf":
            return DisplayFormat()
        raw_values = [text.strip() for text in self._sample_texts(name, FORMAT_SAMPLE_SIZE)]
        return DisplayFormat.from_raw_values(number_format, raw_values, feature.binning.maximum)

    def _is_partly_hidden(self, encoder: ColumnEncoder) -> bool:
        if encoder.name in self._revealed_columns or self.is_hidden(encoder.name):
            return False
        other_masks = (
            self._find_non_pii_categories(x)
            for x in encoder.features[1:]
            if isinstance(x, CategoricalFeature)
        )
        return not all(map(all, [self._non_pii_masks.get(encoder.name, ()), *other_masks]))

    def _find_non_pii_categories(self, feature: CategoricalFeature) -> list[bool]:
        """Return a non-PII mask. Later features are date parts, or texts in a numeric column."""
        is_first_feature = feature is self._encoders[feature.column].features[0]
        return (
            self._non_pii_masks[feature.column]
            if is_first_feature
            else classifier.mark_disclosable_values("", feature.labels)
        )

    @cached_property
    def _non_pii_masks(self) -> dict[Hashable, list[bool]]:
        """A mask of the non-PII categories or options of each column that is not hidden."""
        return {
            name: classifier.mark_disclosable_values(name, values)
            for name, encoder in self._encoders.items()
            if (values := _get_categories(encoder)) and not self.is_hidden(name)
        }

    def _find_visible_group_names(self, name: Hashable, groups: pd.Index) -> list[bool]:
        if self.is_hidden(name):
            return [False] * len(groups)
        texts = [*map(str, groups)]
        names = [x for x in texts if x not in (MISSING_LABEL, POOLED_GROUP_LABEL)]
        is_visible = dict(zip(names, self._value_policy.mark_values(name, names), strict=True))
        return [is_visible.get(text, True) for text in texts]

    def _find_visible_class_names(self) -> list[bool]:
        target = self._dataset.target
        return self._value_policy.mark_classes(target.name, [*map(str, target.classes.tolist())])

    def _can_quote(self, quote: QuotedValue) -> bool:
        if quote.n_rows < MIN_GROUP_COUNT or quote.column not in self._frame.columns:
            return False
        if quote.column in self._revealed_columns:
            return True
        if self.is_hidden(quote.column) or not all(
            classifier.mark_disclosable_values("", [quote.text])
        ):
            return False
        if not self._group_id_arrays:
            return True
        unique_values = UniqueValues.from_values(get_raw_values(self._get_raw_values(quote.column)))
        is_match = np.array(
            [str(value).strip() == quote.text.strip() for value in unique_values.values], bool
        )
        rows = np.flatnonzero(unique_values.broadcast_to_rows(is_match, False))
        return bool(self._count_groups(0 * rows, 1, rows)[0] >= MIN_GROUP_COUNT)

    def _count_groups(self, codes: Array, n_codes: int, rows: Array | slice = slice(None)) -> Array:
        """Count the distinct groups of each code, as the minimum over all group keys."""
        counts = np.bincount(codes, minlength=n_codes)[:n_codes]
        for group_ids in self._group_id_arrays:
            unique_combinations = pd.unique(
                codes.astype(np.int64) * len(group_ids) + group_ids[rows]
            )
            counts = np.minimum(
                counts,
                np.bincount(unique_combinations // len(group_ids), minlength=n_codes)[:n_codes],
            )
        return counts

    @cached_property
    def _hidden_columns(self) -> dict[Hashable, HiddenReason]:
        pii_types = {name: pii_type for name, pii_type in self._pii_types.items() if pii_type}
        text_columns = {
            feature.column for feature in self._values if isinstance(feature, TextFeature)
        }
        # Text displays only words
        for name in (key for key in self._key_columns if key not in text_columns):
            pii_types.setdefault(name, "keys")
        return {
            name: reason
            for name in (*pii_types, *self._dataset.options.hide)
            if (reason := self._value_policy.get_hidden_reason(name, pii_types.get(name)))
        }

    @cached_property
    def _pii_types(self) -> dict[Hashable, classifier.PiiType | None]:
        index_pii_types = {
            x: classifier.classify_column_pii(x, self._sample_texts(x))
            for x in self._frame.columns[self._n_columns :]
        }
        return {
            name: self._classify_pii(encoder) for name, encoder in self._encoders.items()
        } | index_pii_types

    def _classify_pii(self, encoder: ColumnEncoder) -> classifier.PiiType | None:
        name, feature = encoder.name, next(iter(encoder.features), None)
        if values := _get_categories(encoder):
            return classifier.classify_column_pii(name, values)
        if isinstance(feature, NumericFeature):
            return (
                "keys"
                if ColumnNameHint.from_name(name).is_pii_key and not feature.is_date
                else None
            )
        classify = classifier.classify_text_pii if feature else classifier.classify_column_pii
        return classify(name, self._sample_texts(name))

    @cached_property
    def _key_columns(self) -> list[Hashable]:
        """The candidate keys, except columns of ordinary words such as job titles."""

        def is_ordinary_text(name: Hashable) -> bool:
            texts = self._sample_texts(name)
            has_digits = any(map(str.isdigit, "".join(texts)))
            return (
                not has_digits
                and all(map(WORD_PATTERN.search, texts))
                and not classifier.classify_column_pii(name, texts)
            )

        return [name for name in self._candidate_keys if not is_ordinary_text(name)]

    @cached_property
    def _group_id_arrays(self) -> list[Array]:
        """One array of group ids, of shape (n_sample_rows,), per group key."""
        group_column = self._dataset.options.groups_column
        declared_keys = [] if group_column is None else [group_column]
        person_columns = [x for x, pii_type in self._pii_types.items() if pii_type]
        # A key that the diagnostics detected is in `groups`, but not in the options.
        id_arrays = (
            [self._dataset.groups[self._sample_indices]]
            if group_column is None and self._dataset.groups is not None
            else []
        )
        id_arrays = [pd.factorize(key_values)[0] for key_values in id_arrays]
        for name in dict.fromkeys([*declared_keys, *self._key_columns, *person_columns]):
            codes = UniqueValues.from_values(get_raw_values(self._get_raw_values(name))).inverse
            n_values = len(np.unique(codes[codes >= 0]))
            if name in declared_keys:
                texts = self._sample_texts(name)
                is_site_column = n_values < (
                    MAX_SITE_COUNT if all(map(WORD_PATTERN.search, texts)) else MIN_GROUP_COUNT
                )
                if is_site_column and not classifier.classify_column_pii(name, texts):
                    continue
            elif name not in self._key_columns and not self._is_person_key(name, n_values):
                continue
            codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
            if codes.max() + 1 < len(codes):
                id_arrays.append(codes)
        return id_arrays

    def _is_person_key(self, name: Hashable, n_values: int) -> bool:
        is_person_column = (
            self._pii_types[name] in ("people", "contact")
            or ColumnNameHint.from_name(name).is_pii_key
        )
        return is_person_column and n_values >= MIN_PERSON_COUNT

    def _get_raw_values(self, name: Hashable) -> pd.Series:
        return self._frame[name].iloc[self._frame_indices]

    def _sample_texts(self, name: Hashable, max_count: int = PII_SAMPLE_SIZE) -> list[str]:
        raw_values = self._frame[name].iloc[sample_evenly(self._frame_indices, max_count)].dropna()
        return list(dict.fromkeys(map(str, raw_values)))

    @cached_property
    def _frame_indices(self) -> Array:
        return np.flatnonzero(self._dataset.row_mask)[self._sample_indices]

    @cached_property
    def _sample_indices(self) -> Array:
        """Evenly spaced rows and the first of each class, with one per duplicate cluster."""
        dataset, rows = self._dataset, np.flatnonzero(self._train_mask)
        if len(rows) > MAX_SAMPLE_ROWS:
            strata = dataset.strata[rows]
            # Once every stratum is full, later rows need no running count.
            n_leading = MAX_SAMPLE_ROWS
            counts = np.bincount(strata[:n_leading], minlength=int(strata.max()) + 1)
            leading = pd.Series(strata[: n_leading if counts.min() >= MIN_ROWS_PER_CLASS else None])
            is_selected = np.zeros(len(rows), bool)
            is_selected[: len(leading)] = leading.groupby(leading).cumcount() < MIN_ROWS_PER_CLASS
            is_selected[:: -(-len(rows) // MAX_SAMPLE_ROWS)] = True
            rows = rows[is_selected]
        cluster_ids = dataset.duplicates.cluster_ids
        if cluster_ids is None:
            return rows
        keys = (
            dataset.strata[rows].astype(np.int64) * (int(cluster_ids.max()) + 1) + cluster_ids[rows]
        )
        return rows[~pd.Index(keys).duplicated()]

    @cached_property
    def _unique_row_indices(self) -> Array:
        """The indices within the sample that remain once even coincidental repeats are dropped."""
        values = [feature_values[self._sample_indices] for feature_values in self._values.values()]
        hashes = hash_rows(list(self._values), values, len(self._sample_indices))
        return np.flatnonzero(~pd.Index(hashes).duplicated())
