"""Screen columns as candidate group keys, without using the labels."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.parsing.values import UniqueValues, get_raw_values, sample_evenly, to_object_array
from nbmagic.preprocessing.encoders import ColumnEncoder
from nbmagic.preprocessing.features import NumericFeature, TextFeature
from nbmagic.preprocessing.groups import ID_SUFFIX_PATTERNS, MISSING_KEY_HASH, GroupKey, hash_column
from nbmagic.preprocessing.roles import UNNAMED_INDEX
from nbmagic.privacy.classifier import NAME_THRESHOLDS, HeaderType
from nbmagic.privacy.lexicon import WordTag
from nbmagic.privacy.name_scores import score_value
from nbmagic.schema_inference.column_names import ColumnNameHint
from nbmagic.training.dataset import Dataset

# A key repeats within this sample unless it has too many groups to memorize.
MAX_SCREENING_ROWS = 20_000
# Group counts are Kish's effective counts of the repeated values, so rare values barely contribute.
MIN_NAMED_GROUPS = 4  # For a name such as patient or id.
MIN_GROUPS = 8  # With fewer groups, a fold would lack an entire type of row.
MIN_ID_GROUPS = 20  # For a name such as plan_id, which with fewer values is a category.
HIGH_GROUP_COUNT = 30  # Above the effective cardinality of typical categories, such as occupations.
# The largest mean group size that suggests a key. Plain words more often name a category.
MAX_ROWS_PER_CODE, MAX_ROWS_PER_WORD = 25, 8
MIN_REPEATED_FRACTION = 0.1  # Fewer repeated rows could not inflate a score much.
MAJORITY_FRACTION = 0.8
N_FORMAT_SAMPLES = 50  # Values inspected to determine a column's format.
# Matches P017, an email address or a full name.
_IDENTIFIER_VALUE_PATTERN = re.compile(r"[\d@]|\w\W+\w")
# Matches P07, ab and Patient B.
_CODE_VALUE_PATTERN = re.compile(r"[\d@]|^[A-Za-z]{1,2}$|[\W_][A-Za-z]$")


@dataclass(frozen=True)
class GroupCandidate:
    """A candidate group key, with its group codes in the screening sample."""

    key: GroupKey
    # Shape (n_screened_rows,), ordered by value. -1 if missing, or a duplicate within its group.
    codes: Array
    effective_group_count: float
    is_numeric: bool = False
    is_quantity: bool = False  # Numbers that are neither consecutive nor named like a key.
    has_key_name: bool = False
    has_category_name: bool = False  # Such as region or occupation.
    has_equal_group_sizes: bool = False  # As in a clinical trial or panel data.
    has_many_small_groups: bool = False
    remains_feature: bool = False  # A quantity or text, which generalizes to new groups.

    @property
    def name(self) -> Hashable:
        return self.key.columns[0]

    @property
    def is_key_by_name_or_size(self) -> bool:
        """Whether this is a key even if no other column identifies its groups."""
        # Counts are consecutive integers too, and concatenated frames repeat their index.
        could_be_id = not self.is_numeric or (self.has_equal_group_sizes and not self.is_quantity)
        return self.has_key_name or (
            self.has_many_small_groups and could_be_id and self.name != UNNAMED_INDEX
        )

    def contains_groups(self, other: "GroupCandidate") -> bool:
        """Return whether every group of `other` is nested within one group of this key."""
        is_present = (other.codes >= 0) & (self.codes >= 0)
        outer_codes, inner_codes = self.codes[is_present], other.codes[is_present]
        outer_by_inner = np.zeros(other.codes.max() + 1, outer_codes.dtype)
        outer_by_inner[inner_codes] = outer_codes
        is_covered = is_present.sum() >= MAJORITY_FRACTION * np.count_nonzero(other.codes >= 0)
        return bool(is_covered and (outer_by_inner[inner_codes] == outer_codes).all())


@dataclass(frozen=True)
class GroupScreening:
    """The candidate group keys of a dataset."""

    row_indices: Array  # A shuffled sample of dataset rows.
    duplicate_ids: Array  # Equal for those of `row_indices` that duplicate each other.
    candidates: list[GroupCandidate]

    @classmethod
    def from_dataset(cls, dataset: Dataset, rows: pd.DataFrame) -> "GroupScreening":
        n_rows, rng = dataset.batch.n_rows, np.random.default_rng(0)
        row_indices = rng.choice(n_rows, min(n_rows, MAX_SCREENING_ROWS), replace=False)
        all_ids = dataset.duplicates.cluster_ids
        duplicate_ids = row_indices if all_ids is None else all_ids[row_indices]
        candidates = _iter_candidates(dataset, rows, row_indices, duplicate_ids)
        return cls(row_indices, duplicate_ids, list(candidates))

    @property
    def key_columns(self) -> list[Hashable]:
        """The whole columns that are keys by name or size, by ascending group count."""
        candidates = sorted(self.candidates, key=lambda candidate: candidate.effective_group_count)
        return [
            candidate.name
            for candidate in candidates
            if candidate.is_key_by_name_or_size and not candidate.key.suffix_pattern
        ]


def list_candidate_columns(dataset: Dataset, rows: pd.DataFrame) -> list[ColumnEncoder]:
    """Return encoders for all columns, used or not, and for the index levels."""
    columns = dataset.schema.columns
    index_names = {*rows.index.names, UNNAMED_INDEX} - {encoder.name for encoder in columns}
    return [*columns, *(ColumnEncoder(x, "ignore", reason="") for x in rows if x in index_names)]


def factorize_hashes(hashes: Array) -> Array:
    """Return one integer code per hash, with -1 for blank values."""
    return np.where(hashes == MISSING_KEY_HASH, -1, pd.factorize(hashes)[0])


def _iter_candidates(
    dataset: Dataset, rows: pd.DataFrame, row_indices: Array, duplicate_ids: Array
) -> Iterator[GroupCandidate]:
    """Yield the columns, and ID prefixes, whose values repeat within `row_indices`."""
    frame_indices = np.flatnonzero(dataset.row_mask)[row_indices]
    n_distinct_rows = len(pd.unique(duplicate_ids))
    repeated = np.flatnonzero(pd.Index(duplicate_ids).duplicated(keep=False))
    min_repeats = MIN_REPEATED_FRACTION * n_distinct_rows / 2
    for encoder in filter(_can_be_group_key, list_candidate_columns(dataset, rows)):
        feature, key_columns = encoder.features[0] if encoder.features else None, (encoder.name,)
        if isinstance(feature, NumericFeature):
            numbers = dataset.batch.values[feature][row_indices]
            sorted_numbers = np.sort(numbers[~np.isnan(numbers)])
            is_repeat = sorted_numbers[1:] == sorted_numbers[:-1]
            if np.count_nonzero(is_repeat) < min_repeats:  # True of most measurements.
                continue
            # Hashing is faster than a binary search per row.
            codes, values = pd.factorize(numbers, sort=True)
            codes_by_key = {GroupKey(key_columns): codes}
        else:
            raw_values = rows[encoder.name].iloc[frame_indices]
            values = to_object_array(
                sample_evenly(raw_values.dropna().array, N_FORMAT_SAMPLES).tolist()
            )
            codes_by_key = {
                GroupKey(key_columns, pattern): factorize_hashes(hash_column(raw_values, pattern))
                for pattern in _find_suffix_patterns(raw_values, values, min_repeats)
            }
        for key, codes in codes_by_key.items():
            is_duplicate = np.zeros(len(codes), bool)
            if len(repeated):  # Equal rows in different groups are not duplicates.
                row_keys = duplicate_ids[repeated] * (len(codes) + 1) + codes[repeated]
                is_duplicate[repeated] = pd.Index(row_keys).duplicated()
            codes = np.where(is_duplicate, -1, codes)
            n_screened = int(np.count_nonzero(~is_duplicate))
            if candidate := _build_candidate(dataset, encoder, key, codes, values, n_screened):
                yield candidate


def _find_suffix_patterns(
    raw_values: pd.Series, sample: Array, min_repeats: float
) -> list[re.Pattern[str] | None]:
    """Return the suffix patterns whose removal makes values repeat, or [None] if they do."""
    max_unique = raw_values.count() - min_repeats
    texts = {
        str(value).strip().casefold()
        for value in UniqueValues.from_values(get_raw_values(raw_values)).values
    }
    if len(texts) <= max_unique:
        return [None]
    if not all(isinstance(value, str) and " " not in value for value in sample):
        return []
    pattern_by_prefixes = {
        frozenset(pattern.sub("", text, 1) for text in texts): pattern
        for pattern in ID_SUFFIX_PATTERNS
    }
    return [
        pattern for prefixes, pattern in pattern_by_prefixes.items() if len(prefixes) <= max_unique
    ]


def _can_be_group_key(encoder: ColumnEncoder) -> bool:
    if not encoder.features or _has_entity_name(encoder.name):
        return True
    feature = encoder.features[0]
    if isinstance(feature, TextFeature):
        return encoder.family == "text"
    return getattr(feature, "n_value_codes", 0) >= MIN_GROUPS and not getattr(feature, "is_date", 0)


def _has_entity_name(name: Hashable) -> bool:
    hint = ColumnNameHint.from_name(name)
    return hint.is_group or hint.words == ("id",)


def _has_common_noun_values(values: Array) -> bool:
    """Return whether `values` are like Math or tablet, and are neither codes nor person names."""
    texts = {str(value).strip() for value in values}
    if np.mean([bool(_CODE_VALUE_PATTERN.search(text)) for text in texts]) >= 0.5:
        return False
    mean_name_score = np.mean([score_value(text, WordTag(0)) for text in sorted(texts)])
    return bool(mean_name_score < NAME_THRESHOLDS[HeaderType.PERSON])


def _build_candidate(
    dataset: Dataset,
    encoder: ColumnEncoder,
    key: GroupKey,
    codes: Array,
    values: Array,
    n_screened: int,
) -> GroupCandidate | None:
    """Return a candidate if the group sizes, name and `values` are consistent with a key."""
    group_sizes = np.bincount(codes[codes >= 0])
    group_sizes, repeated_sizes = group_sizes[group_sizes > 0], group_sizes[group_sizes > 1]
    group_count = repeated_sizes.sum() ** 2 / max(repeated_sizes @ repeated_sizes, 1)
    repeated_fraction = repeated_sizes.sum() / n_screened
    hint, has_key_name = ColumnNameHint.from_name(encoder.name), _has_entity_name(encoder.name)
    min_groups = MIN_NAMED_GROUPS if has_key_name else MIN_GROUPS
    if group_count < min_groups or repeated_fraction < MIN_REPEATED_FRACTION or hint.is_time:
        return None
    feature = encoder.features[0] if encoder.features else None
    is_numeric = isinstance(feature, NumericFeature)
    # Random group sizes are Poisson, with variance near the mean.
    has_equal_sizes = bool(group_sizes.var() < group_sizes.mean() / 3 and group_sizes.mean() > 1.5)
    has_category_name = hint.remove_key_words().is_category
    if has_key_name and len(hint.words) == 1 and group_count < MIN_ID_GROUPS:
        # A column named subject or device can hold types instead of individuals.
        has_key_name = not _has_common_noun_values(values)
    has_key_name |= hint.is_key and (has_equal_sizes or group_count >= MIN_ID_GROUPS)
    has_key_name |= has_equal_sizes and hint.has_key_suffix
    is_quantity = is_numeric and not (has_key_name or len(values) == values[-1] - values[0] + 1)
    has_code_values = not has_category_name and (
        is_numeric
        or np.mean([bool(_IDENTIFIER_VALUE_PATTERN.search(str(value))) for value in values])
        >= MAJORITY_FRACTION
    )
    max_group_size = MAX_ROWS_PER_CODE if has_equal_sizes or has_code_values else MAX_ROWS_PER_WORD
    min_count = max(HIGH_GROUP_COUNT, repeated_fraction * dataset.n_labeled_rows / max_group_size)
    candidate = GroupCandidate(
        key,
        codes,
        group_count,
        is_numeric=is_numeric,
        is_quantity=is_quantity,
        has_key_name=has_key_name and not has_category_name,
        has_category_name=has_category_name,
        has_equal_group_sizes=has_equal_sizes,
        has_many_small_groups=group_count >= min_count,
        remains_feature=is_quantity or (isinstance(feature, TextFeature) and not has_key_name),
    )
    # A few large, unequal groups of IDs with one prefix are batches of serial numbers.
    is_batch = key.suffix_pattern and not has_equal_sizes
    if (is_batch or (encoder.is_declared and feature)) and not candidate.is_key_by_name_or_size:
        return None
    return candidate
