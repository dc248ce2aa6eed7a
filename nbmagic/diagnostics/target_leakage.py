"""Detect columns that almost certainly leak the target.

Each test counts the errors of a simple rule on one column, or on the equality of two.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from scipy.special import xlogy

from nbmagic.arrays import Array
from nbmagic.diagnostics.ablation import iter_ablations
from nbmagic.diagnostics.numeric_target_leakage import find_derived_columns
from nbmagic.diagnostics.results import LeakMechanism
from nbmagic.metrics.differences import compare_losses
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model_selection.splits import build_splits
from nbmagic.parsing.values import sample_evenly
from nbmagic.preprocessing.encoders import CategoryParser
from nbmagic.preprocessing.features import NumericFeature, TextFeature
from nbmagic.preprocessing.frames import find_empty_rows
from nbmagic.training.dataset import Dataset
from nbmagic.training.input_validation import select_labels
from nbmagic.training.training_set import TrainingSet

MAX_RELATIVE_ERROR = 0.01  # A leak's errors as a fraction of the baseline's.
# Per class boundary, and lower because a legitimate measurement can nearly separate two classes.
MAX_THRESHOLD_RELATIVE_ERROR = 0.003
MIN_RECALL = 0.8  # Per class, so that a small class does not fit within the error budget.
MIN_COVERAGE = 0.75  # Of each class, the fraction to which a rule must apply.
MIN_CLASS_ROWS = 5
# The log-likelihood, in nats, that a rule must gain over the baseline. A chance fit has a
# probability of about exp(-12). Below the second value, see `confirm_measurement_leaks`.
MIN_EVIDENCE, MIN_MEASUREMENT_EVIDENCE = 12, 120
MEASUREMENT_SIGNIFICANCE_LEVEL = 1e-9  # Requires about 30 errors by the other columns.
MAX_MISSINGNESS_CLASSES = 5  # With more classes, a column is often inapplicable to an entire class.
# From this cardinality, a column may be a group key, and two columns are seldom equal by chance.
MIN_HIGH_CARDINALITY = 8
# All feature pairs are screened for equality, so these limits bound the run time.
MAX_COMPARED_FEATURES, MAX_COMPARED_CLASSES, N_SCREENING_ROWS_PER_CLASS = 200, 30, 32

LeaksByColumn = dict[Hashable, LeakMechanism]


def find_leaking_columns(
    dataset: Dataset, training_set: TrainingSet, rows: pd.DataFrame, target_columns: list[Hashable]
) -> tuple[LeaksByColumn, set[Hashable]]:
    """Return the columns that alone determine every class or, if multilabel, any one label.

    The second result holds those among them that need `confirm_measurement_leaks`.
    """
    if dataset.options.is_regression:
        return find_derived_columns(training_set), set()
    # A few groups with one class each are determined by any of their attributes.
    if (
        training_set.n_folds == 1
        and dataset.cluster_ids is not None
        and (pd.Series(dataset.strata).groupby(dataset.cluster_ids).nunique() == 1).all()
    ):
        return {}, set()
    missing_codes = {
        encoder.name: encoder.parser.missing_code
        for encoder in dataset.schema.columns
        if isinstance(encoder.parser, CategoryParser)
    }
    dropped_batch = _sample_dropped_rows(dataset, rows, target_columns)
    leaks: LeaksByColumn = {}
    confirmed_columns = set()
    for labeled_set, class_mask in _iter_single_label_sets(training_set):
        # The negatives of a label are heterogeneous, so a column may apply to only some of them.
        excluded_class = 0 if dataset.target.is_multilabel else None
        for index, mechanism, is_confirmed in _iter_coded_leaks(
            labeled_set, class_mask, missing_codes, excluded_class
        ):
            column = labeled_set.layout.coded_features[index].column
            if dropped_batch and _is_refuted_by_dropped_rows(labeled_set, index, dropped_batch):
                continue
            if leaks.get(column) in (None, "high_cardinality"):
                leaks[column] = mechanism
            if is_confirmed:
                confirmed_columns.add(column)
        for feature in labeled_set.layout.text_features:
            if text_mechanism := _detect_text_leak(
                labeled_set, feature, class_mask, excluded_class
            ):
                leaks[feature.column] = text_mechanism
                confirmed_columns.add(feature.column)
    return leaks, {*leaks} - confirmed_columns


def confirm_measurement_leaks(dataset: Dataset, train_mask: Array, leaks: LeaksByColumn) -> bool:
    """Return whether the columns other than `leaks` misclassify significantly many rows.

    In a small table, a legitimate measurement can separate the classes. The classes are then so
    distinct that the other columns nearly do too.
    """
    *_, ablated = iter_ablations(dataset, build_splits(dataset, train_mask), leaks)
    evaluation_set, y_pred = ablated.evaluation_set, ablated.predictions["ablated"].y_pred
    losses = (y_pred != evaluation_set.y_true).reshape(len(y_pred), -1).mean(axis=1)
    increase = compare_losses(
        losses,
        np.zeros_like(losses),
        evaluation_set.weights,
        evaluation_set.cluster_ids,
        MEASUREMENT_SIGNIFICANCE_LEVEL,
    )
    return increase.sign > 0


def find_leaking_pairs(
    training_set: TrainingSet, columns: tuple[Hashable, ...]
) -> list[tuple[Hashable, Hashable]]:
    """Return the pairs of numeric columns that are equal for exactly one class.

    The likelier leak is first: the significantly more predictive column, or else the later one.
    """
    features = [
        feature
        for feature in training_set.layout.numeric_features
        if feature.n_value_codes >= MIN_HIGH_CARDINALITY
    ][:MAX_COMPARED_FEATURES]
    features.sort(key=lambda feature: columns.index(feature.column))
    values, pairs = [training_set.sample.values[feature] for feature in features], []
    for labeled_set, class_mask in _iter_single_label_sets(training_set) if features else ():
        for i, j in _screen_equal_pairs(values, labeled_set.labels, class_mask):
            is_equal, is_present = values[i] == values[j], ~np.isnan(values[i] + values[j])
            equal_counts, present_counts = (
                np.bincount(labeled_set.labels[mask], minlength=len(class_mask))[class_mask]
                for mask in (is_equal, is_present)
            )
            if is_present.mean() >= MIN_COVERAGE and _matches_class(equal_counts, present_counts):
                earlier_evidence, later_evidence = (
                    _compute_evidence(pd.crosstab(features[k].to_codes(values[k]), is_equal).values)
                    for k in (i, j)
                )
                pair = features[i].column, features[j].column
                pairs.append(
                    pair if earlier_evidence > later_evidence + MIN_EVIDENCE else pair[::-1]
                )
    return list(dict.fromkeys(pairs))


def has_class_exclusive_values(training_set: TrainingSet, column: Hashable) -> bool:
    """Return whether the column's mode, or all its other values, occur in only one class.

    An example is a refund above 0. A legitimate symptom can do the same, so this warrants a warning
    but not exclusion.
    """
    layout = training_set.layout
    index = layout.feature_indices.get(layout.features_by_column[column][0])
    if index is None:  # A text column.
        return False
    for labeled_set, class_mask in _iter_single_label_sets(training_set):
        counts = _count_rows_by_code(labeled_set)[layout.get_code_slice(index), class_mask]
        class_counts, mode_counts = counts.sum(axis=0), counts[counts.sum(axis=1).argmax()]
        if any(
            _is_class_exclusive(x, class_counts) for x in (mode_counts, class_counts - mode_counts)
        ):
            return True
    return False


def _screen_equal_pairs(values: list[Array], labels: Array, class_mask: Array) -> Array:
    """Return the index pairs that, in a small sample, are mostly equal in only one class."""
    equal_fractions = []
    for class_index in np.flatnonzero(class_mask)[:MAX_COMPARED_CLASSES]:
        row_indices = sample_evenly(
            np.flatnonzero(labels == class_index), N_SCREENING_ROWS_PER_CLASS
        )
        sample = np.array([column[row_indices] for column in values])
        equal_fractions.append((sample[:, None] == sample).mean(axis=2))
    *_, second_highest, highest = np.sort(equal_fractions, axis=0)
    return np.argwhere(np.triu((highest >= 0.5) & (second_highest <= 1 - MIN_RECALL), 1))


def _iter_single_label_sets(training_set: TrainingSet) -> Iterator[tuple[TrainingSet, Array]]:
    """Yield `training_set`, or one per label, with a mask of the classes large enough to test."""
    labels = training_set.labels
    for labeled_set in (
        map(training_set.select_label, range(labels.shape[1]))
        if labels.ndim == 2
        else [training_set]
    ):
        class_counts = np.bincount(labeled_set.labels, minlength=labeled_set.n_classes)
        if (class_mask := class_counts >= MIN_CLASS_ROWS).sum() > 1:
            yield labeled_set, class_mask


def _count_rows_by_code(training_set: TrainingSet) -> Array:
    """Return the class weights of each code, shape (n_codes, n_classes), in units of rows."""
    statistics = training_set.total_statistics
    return statistics.counts * (training_set.n_rows / statistics.class_counts.sum())


def _compute_evidence(table: Array) -> float:
    """Return the log-likelihood ratio of a contingency table against independence."""
    table = table.clip(0)  # Differences of weighted counts have rounding errors.
    cells, rows, columns, total = (
        xlogy(x, x).sum() for x in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    return float(cells - rows - columns + total)


def _count_mode_errors(counts: Array) -> Array:
    """Return the errors of predicting the most frequent class; classes are on the last axis."""
    return counts.sum(axis=-1) - counts.max(axis=-1)


def _is_within_budget(error_count: float, class_counts: Array) -> bool:
    return round(error_count) <= round(MAX_RELATIVE_ERROR * float(_count_mode_errors(class_counts)))


def _iter_coded_leaks(
    training_set: TrainingSet,
    class_mask: Array,
    missing_codes: dict[Hashable, int],
    excluded_class: int | None,
) -> Iterator[tuple[int, LeakMechanism, bool]]:
    """Yield (feature index, mechanism, is_confirmed) for each leaking number or category."""
    layout = training_set.layout
    if not layout.coded_features:
        return
    all_counts = _count_rows_by_code(training_set)[:, class_mask]
    class_counts = all_counts[layout.get_code_slice(0)].sum(axis=0)
    label_entropy, n_boundaries = _compute_evidence(np.diag(class_counts)), len(class_counts) - 1
    # A value that occurs in one fold, such as a group's attribute, predicts no other fold.
    is_repeated = (
        training_set.statistics.counts.any(axis=2).sum(axis=0) > 1
        if training_set.n_folds > 1
        else all_counts.sum(axis=1).round() > 1
    )
    all_errors = _count_mode_errors(all_counts)
    # Skips most features of a wide table: a leak's bins are pure, except at the class boundaries.
    max_errors = (1 - MIN_RECALL) / 2 * _count_mode_errors(class_counts) + 1
    for index, feature in enumerate(layout.coded_features):
        code_slice, n_values = layout.get_code_slice(index), feature.n_value_codes
        counts, missing_code = all_counts[code_slice], missing_codes.get(feature.column, n_values)
        # "x" or blank is equivalent to a 1/0 flag.
        is_flag = missing_code != n_values and n_values == 2
        if counts[missing_code].any() and _is_missingness_leak(
            class_counts - counts[missing_code], class_counts, excluded_class, is_flag=is_flag
        ):
            yield index, "missingness", True
            continue
        if np.sort(all_errors[code_slice][:n_values])[:-n_boundaries].sum() > max_errors:
            continue
        is_continuous = isinstance(feature, NumericFeature) and n_values > len(class_mask) + 1
        is_confirmed = not is_continuous or label_entropy >= MIN_MEASUREMENT_EVIDENCE
        if (
            is_continuous
            and label_entropy >= MIN_EVIDENCE
            and _is_threshold_separable(
                training_set.sample.values[feature], training_set.labels, class_mask
            )
        ):
            yield index, "values", is_confirmed
            continue
        # If each class is one run of bins, the threshold test above has decided.
        modes = counts[:n_values].argmax(axis=1)[counts[:n_values].any(axis=1)]
        has_one_run_per_class = np.count_nonzero(np.diff(modes)) <= n_boundaries
        if is_continuous and has_one_run_per_class and n_values > 2 * MIN_HIGH_CARDINALITY:
            continue
        # A few missing values must not mask a leak, so also test without them.
        counts = counts * is_repeated[code_slice, None]
        if any(_is_deterministic(x, class_counts) for x in (counts, counts[:n_values])):
            is_key_like = n_values >= MIN_HIGH_CARDINALITY
            yield index, "high_cardinality" if is_key_like else "values", is_confirmed


def _is_deterministic(counts: Array, class_counts: Array) -> bool:
    """Return whether the modal class of each row of `counts` recovers every class."""
    covered_counts = counts.sum(axis=0)
    correct_counts = np.bincount(counts.argmax(axis=1), counts.max(axis=1), len(class_counts))
    # Each further value could have had any class.
    chance_evidence = (np.count_nonzero(counts.any(axis=1)) - 1) * np.log(len(class_counts))
    return bool(
        (covered_counts >= MIN_COVERAGE * class_counts).all()
        and (correct_counts >= MIN_RECALL * covered_counts).all()
        and _is_within_budget((covered_counts - correct_counts).sum(), covered_counts)
        and _compute_evidence(counts) >= MIN_EVIDENCE + chance_evidence
    )


def _is_missingness_leak(
    present_counts: Array, class_counts: Array, excluded_class: int | None, *, is_flag: bool = False
) -> bool:
    """Return whether a column is present for only one class, or missing for only one of a few.

    Unless `is_flag` or the class is `excluded_class`, it may be present in only part of its class.
    """
    may_be_partial = not is_flag and present_counts.argmax() != excluded_class
    return (
        _matches_class(present_counts, class_counts)
        or (may_be_partial and _is_class_exclusive(present_counts, class_counts))
        or (
            len(class_counts) <= MAX_MISSINGNESS_CLASSES
            and _matches_class(class_counts - present_counts, class_counts)
        )
    )


def _build_one_vs_rest_table(subset_counts: Array, class_counts: Array) -> Array:
    """Return counts by [in the subset or not, in the class that it covers most or not]."""
    class_index = (subset_counts / class_counts.clip(1e-300)).argmax()
    return np.array(
        [
            (counts[class_index], counts.sum() - counts[class_index])
            for counts in (subset_counts, class_counts - subset_counts)
        ]
    )


def _matches_class(subset_counts: Array, class_counts: Array) -> bool:
    """Return whether the counted rows are exactly one class, up to the error budget."""
    table = _build_one_vs_rest_table(subset_counts, class_counts)
    return _is_deterministic(table, table.sum(axis=0))


def _is_class_exclusive(subset_counts: Array, class_counts: Array) -> bool:
    """Return whether the counted rows lie in one class, and cover enough of it to raise a score."""
    table = _build_one_vs_rest_table(subset_counts, class_counts)
    inside_count, outside_count = table[0]
    return bool(
        inside_count >= (1 - MIN_COVERAGE) * table[:, 0].sum()
        and _is_within_budget(outside_count, class_counts)
        and outside_count <= (1 - MIN_RECALL) * inside_count
        and _compute_evidence(table) >= MIN_EVIDENCE
    )


def _detect_text_leak(
    training_set: TrainingSet, feature: TextFeature, class_mask: Array, excluded_class: int | None
) -> LeakMechanism | None:
    """Detect leakage through missing text, or through an exclusive word for all classes but one."""
    class_indicators = (training_set.labels[:, None] == np.flatnonzero(class_mask)).astype(float)
    class_counts = class_indicators.sum(axis=0)
    if _is_missingness_leak(
        training_set.sample.has_words(feature) @ class_indicators, class_counts, excluded_class
    ):
        return "missingness"
    counts = (training_set.sample.values[feature] > 0).T @ class_indicators
    is_candidate_word = (counts >= MIN_RECALL * class_counts).sum(axis=1) == 1
    matched_classes = {
        (word_counts / class_counts).argmax()
        for word_counts in counts[is_candidate_word]
        if _matches_class(word_counts, class_counts)
    }
    return "values" if len(matched_classes) >= len(class_counts) - 1 else None


def _is_threshold_separable(values: Array, labels: Array, class_mask: Array) -> bool:
    """Return whether one threshold between each two adjacent classes separates them.

    The classes are ordered by their median value. A row counts as one error per threshold that it
    is on the wrong side of.
    """
    row_mask = class_mask[labels] & ~np.isnan(values)
    if (
        np.bincount(labels, row_mask, len(class_mask))
        < MIN_COVERAGE * np.bincount(labels, minlength=len(class_mask))
    )[class_mask].any():
        return False
    values, labels = values[row_mask], labels[row_mask]
    value_ranks = np.unique(values, return_inverse=True)[1]
    total_below = np.bincount(value_ranks).cumsum()
    lower_below, error_count, baseline_error_count = np.zeros_like(total_below), 0, 0
    medians = pd.Series(values).groupby(labels).median().sort_values()
    for label in medians.index[:-1]:
        lower_below += np.bincount(
            value_ranks[labels == label], minlength=len(total_below)
        ).cumsum()
        n_lower = lower_below[-1]
        boundary_errors = (total_below - 2 * lower_below + n_lower).min()
        n_minority = min(n_lower, len(values) - n_lower)
        if boundary_errors > (1 - MIN_RECALL) * min(n_minority, np.count_nonzero(labels == label)):
            return False
        error_count += boundary_errors
        baseline_error_count += n_minority
    max_relative_error = MAX_THRESHOLD_RELATIVE_ERROR * (len(medians) - 1)
    return bool(error_count <= round(max_relative_error * baseline_error_count))


def _sample_dropped_rows(
    dataset: Dataset, frame: pd.DataFrame, target_columns: list[Hashable]
) -> FeatureBatch | None:
    """Return a sample of the rows left without any label by `top_labels`, or None."""
    if (
        not (dataset.target.is_multilabel and dataset.target.requires_label)
        or dataset.row_mask.all()
    ):
        return None
    rows = frame.iloc[sample_evenly(np.flatnonzero(~dataset.row_mask))]
    # These rows were dropped for their weight.
    has_label = dataset.target.encode(select_labels(rows, target_columns))[1]
    rows = rows[~has_label & ~find_empty_rows(rows[target_columns])]
    return (
        FeatureBatch(dataset.batch.layout, dataset.schema.transform(rows), len(rows))
        if len(rows)
        else None
    )


def _is_refuted_by_dropped_rows(
    training_set: TrainingSet, index: int, dropped_batch: FeatureBatch
) -> bool:
    """Return whether the feature predicts the label for dropped rows, none of which has it.

    If `top_labels` retains only one TV genre, "is a TV show" determines it in the retained rows.
    """
    negative_counts, positive_counts = training_set.total_statistics.counts[
        dropped_batch.get_codes(slice(index, index + 1))[0]
    ].T
    return bool(
        np.count_nonzero(positive_counts > negative_counts)
        > 1 + MAX_RELATIVE_ERROR * dropped_batch.n_rows
    )
