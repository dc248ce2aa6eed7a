"""Detection of duplicate rows and duplicate columns."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import quote_names
from nbmagic.findings import Finding
from nbmagic.parsing.values import find_first_indices
from nbmagic.preprocessing.binning import BINNING_SAMPLE_SIZE
from nbmagic.preprocessing.encoders import ColumnEncoder, DateParser
from nbmagic.preprocessing.features import (
    CategoricalFeature,
    Feature,
    FeatureValues,
    NumericFeature,
    TextFeature,
)
from nbmagic.preprocessing.schema import Schema

# 2**64 divided by the golden ratio, which mixes bits uniformly.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
MAX_CODE_LENGTH = 4  # Of an uppercase code, such as FIN for Finance.
N_SCREENING_FEATURES = 5  # If these features make all rows unique, the others are not hashed.
MAX_WORD_PROBABILITY = 0.01  # Few words are more frequent.
# Thresholds on a row's expected number of random repeats, assuming independent columns.
SAME_FOLD_THRESHOLD = 0.05
CERTAIN_DUPLICATE_THRESHOLD = 1e-6
MIN_OVERSAMPLED_ROWS = 20  # Unique rows that repeat. Fewer are not evidence of oversampling.
# A lower factor can be random, and a higher one implies a few discrete columns.
MIN_OVERSAMPLING_FACTOR, MAX_OVERSAMPLING_FACTOR = 1.7, 50
MIN_ROWS_FOR_DUPLICATE_COLUMNS = 30  # With fewer rows, two binary columns may match at random.
# These rows distinguish nearly all columns, so the others are rarely hashed.
Z_SCORE_DECIMALS = 6  # Duplicate columns agree to this precision after standardization.
N_SCREENING_ROWS = 512


@dataclass(frozen=True)
class DuplicateRows:
    """The duplicate rows of a table."""

    # Shape (n_rows,). Equal for duplicates, and numbered by first occurrence.
    cluster_ids: Array | None = None
    n_certain: int = 0  # Rows that repeat an earlier row and cannot be a random match.
    is_estimated: bool = False  # True if computed from a sample of a Dask frame.


def hash_rows(features: Sequence[Feature], values: Sequence[FeatureValues], n_rows: int) -> Array:
    """Return one uint64 hash per row, equal for rows with equal feature values."""
    columns = [
        _to_comparable(*feature_and_values)
        for feature_and_values in zip(features, values, strict=True)
    ]
    hashes = np.zeros(n_rows, np.uint64)
    for start in range(0, n_rows, BINNING_SAMPLE_SIZE):
        chunk = hashes[start : start + BINNING_SAMPLE_SIZE]
        for column in columns:
            # Adding 0.0 converts -0.0 to 0.0.
            bits = np.add(column[start : start + BINNING_SAMPLE_SIZE], 0.0, dtype=np.float64)
            chunk ^= bits.view(np.uint64)
            chunk ^= chunk >> np.uint64(32)
            chunk *= HASH_MULTIPLIER
            chunk ^= chunk >> np.uint64(29)
    return hashes


def find_duplicate_rows(
    features: Sequence[Feature], values: Sequence[FeatureValues], strata: Array
) -> DuplicateRows:
    """Find duplicate rows, as distinct from the random repeats of a few discrete columns."""
    n_rows = len(strata)
    by_cardinality = sorted(
        range(len(features)), key=lambda j: -getattr(features[j], "n_value_codes", np.inf)
    )
    for feature_indices in (by_cardinality[:N_SCREENING_FEATURES], by_cardinality):
        hashes = hash_rows(
            [features[j] for j in feature_indices], [values[j] for j in feature_indices], n_rows
        )
        if not features or np.diff(np.sort(hashes)).all():
            return DuplicateRows()
    pattern_ids = pd.factorize(hashes)[0]
    first_rows = find_first_indices(pattern_ids)
    pattern_counts = np.bincount(pattern_ids)
    repeated = np.flatnonzero(pattern_counts > 1)
    expected_repeats = np.full(len(pattern_counts), np.inf)
    expected_repeats[repeated] = n_rows * estimate_row_probabilities(
        features, values, first_rows[repeated]
    )
    n_conflicting = np.count_nonzero(
        np.bincount(pattern_ids, strata != strata[first_rows][pattern_ids])
    )
    if is_oversampled(
        pattern_counts[repeated],
        expected_repeats[repeated],
        len(pattern_counts),
        n_rows,
        int(n_conflicting),
    ):
        return DuplicateRows(pattern_ids, n_rows - len(pattern_counts))
    if n_added := _count_oversampled_rows(pattern_ids, strata, pattern_counts, expected_repeats):
        return DuplicateRows(pattern_ids, n_added)
    is_duplicate = expected_repeats < SAME_FOLD_THRESHOLD
    if not is_duplicate.any():
        return DuplicateRows()
    cluster_ids = pd.factorize(
        np.where(is_duplicate[pattern_ids], first_rows[pattern_ids], np.arange(n_rows))
    )[0]
    return DuplicateRows(
        cluster_ids, int((pattern_counts[expected_repeats < CERTAIN_DUPLICATE_THRESHOLD] - 1).sum())
    )


def _count_oversampled_rows(
    pattern_ids: Array, strata: Array, pattern_counts: Array, expected_repeats: Array
) -> int:
    """Count the duplicates in classes that were oversampled to match an unmodified class."""
    keys, counts = np.unique(
        strata.astype(np.int64) * len(pattern_counts) + pattern_ids, return_counts=True
    )
    classes, patterns = np.divmod(keys, len(pattern_counts))
    class_slices = np.split(np.arange(len(keys)), np.flatnonzero(np.diff(classes)) + 1)
    reference_mean_count = counts[max(class_slices, key=len)].mean()
    n_added = 0
    for class_slice in class_slices:
        repeated, n_rows = class_slice[counts[class_slice] > 1], int(counts[class_slice].sum())
        repeat_counts, repeated_patterns = counts[repeated], patterns[repeated]
        n_conflicting = int(np.count_nonzero(repeat_counts < pattern_counts[repeated_patterns]))
        if n_rows >= MIN_OVERSAMPLING_FACTOR * reference_mean_count * len(
            class_slice
        ) and is_oversampled(
            repeat_counts,
            expected_repeats[repeated_patterns],
            len(class_slice),
            n_rows,
            n_conflicting,
        ):
            n_added += n_rows - len(class_slice)
    return n_added


def is_oversampled(
    pattern_counts: Array, expected_repeats: Array, n_unique: int, n_rows: int, n_conflicting: int
) -> bool:
    """Return whether many rows repeat far more than expected, nearly always with one label."""
    if (
        len(pattern_counts) < MIN_OVERSAMPLED_ROWS
        or np.median(pattern_counts) > MAX_OVERSAMPLING_FACTOR
    ):
        return False
    exceeds_expected = np.median((pattern_counts - 1) / expected_repeats.clip(1e-300)) > 2.5
    is_mostly_repeats = n_unique < 0.55 * n_rows and len(pattern_counts) > 0.45 * n_unique
    return bool(
        exceeds_expected and is_mostly_repeats and n_conflicting < 0.3 * len(pattern_counts)
    )


def estimate_row_probabilities(
    features: Sequence[Feature],
    values: Sequence[FeatureValues],
    row_indices: Array,
    reference_values: Sequence[FeatureValues] = (),
) -> Array:
    """Return the probability of each row in `row_indices`, assuming independent features.

    Value frequencies come from `reference_values` if it is given, else from `values`.
    """
    probabilities = np.ones(len(row_indices))
    for feature, feature_values, reference in zip(
        features, values, reference_values or values, strict=True
    ):
        column = _to_comparable(feature, feature_values)
        sample = np.sort(
            _to_comparable(feature, reference[:: reference.shape[0] // BINNING_SAMPLE_SIZE | 1])
        )
        matches = sample.searchsorted(column[row_indices], "right") - sample.searchsorted(
            column[row_indices]
        )
        frequency = matches.clip(1) / len(sample)
        # A few alternative texts repeat at random, as categories do.
        is_categorical = 0 < np.count_nonzero(np.diff(sample)) ** 2 <= len(sample)
        if isinstance(feature, TextFeature) and not is_categorical:
            n_words = feature.count_known_words(feature_values)[row_indices].clip(max=100)
            frequency = np.minimum(frequency, MAX_WORD_PROBABILITY**n_words)
        probabilities = (probabilities * frequency).clip(1e-200)
    return probabilities


def _to_comparable(feature: Feature, values: FeatureValues) -> Array:
    """Return one number per row, shape (n_rows,). Word counts are randomly projected."""
    if isinstance(feature, TextFeature):
        # Integer weights make the sum independent of the order of addition.
        return values @ np.random.default_rng(0).integers(2**40, size=values.shape[1]).astype(float)
    return values


def exclude_duplicate_columns(
    schema: Schema, values: Sequence[FeatureValues], keep: Collection[Hashable]
) -> Schema:
    """Exclude each column that duplicates another, up to scaling or relabeling."""
    values_by_feature = dict(zip(schema.features, values, strict=True))
    if not values or values[0].shape[0] < MIN_ROWS_FOR_DUPLICATE_COLUMNS:
        return schema
    columns_by_first_value = defaultdict(list)
    for column in (column for column in schema.columns if column.features):
        feature = column.features[0]
        columns_by_first_value[
            _standardize_first_value(feature, values_by_feature[feature])
        ].append(column)
    groups = [group for group in columns_by_first_value.values() if len(group) > 1]
    for rows in (slice(N_SCREENING_ROWS), slice(None)):
        columns_by_hash = defaultdict(list)
        for column in (column for group in groups for column in group):
            # Calendar parts are functions of the timestamp.
            compared_features = column.features[
                : 1 if isinstance(column.parser, DateParser) else None
            ]
            columns_by_hash[
                tuple(
                    _hash_feature(item, values_by_feature[item][rows]) for item in compared_features
                )
            ].append(column)
        groups = [group for group in columns_by_hash.values() if len(group) > 1]
    for group in groups:
        first, *duplicates = sorted(group, key=_rank_duplicate_column)
        names = [item.name for item in duplicates if not item.is_declared and item.name not in keep]
        if names:
            columns = (first.name, *names)
            finding = Finding("twin_columns", columns, {"is_exact": True}, ("keep", names))
            schema = schema.exclude_columns(names, f"an exact copy of {quote_names([first.name])}")
            schema = replace(schema, findings=(*schema.findings, finding))
    return schema


def _rank_duplicate_column(column: ColumnEncoder) -> tuple[bool, bool, bool]:
    """Return a sort key that prefers a declared column, and then a label to its code."""
    feature = column.features[0]
    labels = feature.labels if isinstance(feature, CategoricalFeature) else ()
    has_digits = all(any(map(str.isdigit, label)) for label in labels)
    is_abbreviated = all(label.isupper() and len(label) <= MAX_CODE_LENGTH for label in labels)
    return not column.is_declared, has_digits, is_abbreviated and not has_digits


def _standardize_first_value(feature: Feature, values: FeatureValues) -> float | None:
    """Return the z-score of a numeric feature's first value, a cheap screening key; else None."""
    if not isinstance(feature, NumericFeature) or math.isnan(value := float(values[0])):
        return None
    binning = feature.binning
    return round(value / binning.std - binning.mean / binning.std, Z_SCORE_DECIMALS)


def _hash_feature(feature: Feature, values: FeatureValues) -> bytes:
    """Return a digest of `values` that is invariant to scaling, shifting and relabeling."""
    if isinstance(feature, NumericFeature):
        binning = feature.binning
        standardized = np.divide(values, binning.std, dtype=np.float64) - binning.mean / binning.std
        comparable = standardized.round(Z_SCORE_DECIMALS) + 0.0
    else:
        comparable = (
            pd.factorize(values)[0] if values.ndim == 1 else _to_comparable(feature, values)
        )
    return blake2b(np.ascontiguousarray(comparable).data, digest_size=16).digest()
