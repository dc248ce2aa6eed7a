"""The test set, which is loaded before fitting and scored once after `best` is selected."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbmagic.arrays import Array
from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.metrics.scores import EvaluationSet
from nbmagic.model.dask_prediction import is_dask
from nbmagic.model.feature_layout import FeatureBatch
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model_selection.cross_validation import predict_model_sets
from nbmagic.model_selection.leaderboard import ScoredPredictions
from nbmagic.model_selection.splits import Split, build_evaluation_set
from nbmagic.options import Options
from nbmagic.preprocessing.frames import find_empty_rows, require_columns, to_pandas_frame
from nbmagic.preprocessing.groups import assign_group_ids, hash_column
from nbmagic.preprocessing.roles import ColumnRoles, require_positive_weight
from nbmagic.training.dataset import Dataset
from nbmagic.training.input_validation import get_preview_rows, select_labels


@dataclass(frozen=True)
class HoldoutSet:
    """The encoded test rows and their labels."""

    frame: pd.DataFrame
    row_indices: Array  # Positions in `frame`, shape (n_test_rows,).
    batch: FeatureBatch
    evaluation_set: EvaluationSet
    # Set only for a `test` frame: its row count, and the rows with a missing or unseen label.
    n_input_rows: int = 0
    n_unscored_rows: int = 0

    def score_models(
        self,
        models: dict[str, FittedModel],
        dataset: Dataset,
        frame: pd.DataFrame,
        options: Options,
        train_mask: Array,
    ) -> ScoredPredictions:
        """Predict the test rows, after fitting any reference models on the `train_mask` rows."""
        (predictions,) = predict_model_sets(self.batch, models)
        if options.rivals:
            from nbmagic.model_selection.reference_models import predict_reference_models

            rows = self.frame.iloc[self.row_indices]
            decision_rule = models["baseline"].decision_rule
            predictions |= predict_reference_models(
                dataset, frame, train_mask, rows, self.batch, decision_rule
            )
        return ScoredPredictions(self.row_indices, self.evaluation_set, predictions)


def load_holdout(
    dataset: Dataset,
    frame: pd.DataFrame,
    target_columns: list[Hashable],
    options: Options,
    train_mask: Array,
) -> HoldoutSet | None:
    """Return the labeled rows of `options.test`, or else the rows outside `train_mask`, or None."""
    if options.test is None:
        return _build_from_dataset(dataset, frame, train_mask)
    try:
        if is_dask(options.test):
            return _build_from_dask_frame(dataset, options.test, target_columns, options)
        return _build_from_frame(dataset, to_pandas_frame(options.test), target_columns, options)
    except NbmagicError as error:
        raise NbmagicError(f"In the test frame: {error}") from None


def _build_from_dataset(
    dataset: Dataset, frame: pd.DataFrame, train_mask: Array
) -> HoldoutSet | None:
    test_indices = np.flatnonzero(dataset.exclude_missing_keys(~train_mask))
    if not len(test_indices):
        return None
    weights = np.ones(dataset.batch.n_rows) if dataset.weights is None else dataset.weights
    split = Split(train_mask, test_indices, weights[test_indices])
    row_indices = np.flatnonzero(dataset.row_mask)[test_indices]
    evaluation_set = build_evaluation_set(dataset, [split])
    return HoldoutSet(frame, row_indices, dataset.batch[test_indices], evaluation_set)


def _build_from_dask_frame(
    dataset: Dataset, frame: Any, target_columns: list[Hashable], options: Options
) -> HoldoutSet:
    """Build a holdout set from a weighted sample of a Dask frame."""
    from nbmagic.training.dask.loading import sample_test_frame

    _require_labels(get_preview_rows(frame), target_columns, check_values=False)
    weight_column = options.sample_weight if options.sample_weight in frame.columns else None
    roles = ColumnRoles({name: name for name in target_columns}, weight_column)
    sample, n_rows = sample_test_frame(frame, roles, dataset.target, options)
    holdout = _build_from_frame(dataset, sample.rows, target_columns, options)
    evaluation_set = replace(
        holdout.evaluation_set, weights=holdout.evaluation_set.weights * sample.sampling_weights
    )
    return replace(
        holdout,
        evaluation_set=evaluation_set,
        n_input_rows=n_rows,
        n_unscored_rows=n_rows - int(sample.stratum_sizes.sum()),
    )


def _require_labels(
    frame: pd.DataFrame, target_columns: list[Hashable], *, check_values: bool = True
) -> None:
    """Raise if `frame` lacks the target columns or, with `check_values`, if they are empty."""
    is_absent = not any(name in frame.columns for name in target_columns)
    if is_absent or (
        check_values and len(frame) and find_empty_rows(frame.reindex(columns=target_columns)).all()
    ):
        raise NbmagicError(
            f"There are no labels in {quote_names(target_columns)}, so no row can be scored. "
            "For unlabeled rows, omit test and call result.predict(rows)."
        )
    require_columns(frame, target_columns)


def _build_from_frame(
    dataset: Dataset, frame: pd.DataFrame, target_columns: list[Hashable], options: Options
) -> HoldoutSet:
    """Encode the rows of a `test` frame that have a known label and a positive weight."""
    _require_labels(frame, target_columns)
    labels, is_known_label = dataset.target.encode(select_labels(frame, target_columns))
    weight_column = options.sample_weight if options.sample_weight in frame.columns else None
    weights = ColumnRoles(dict.fromkeys(target_columns), weight_column).get_weights(frame)
    require_positive_weight((weights > 0).sum(), len(frame))
    weights = weights[is_known_label]
    row_indices = np.flatnonzero(is_known_label)[weights > 0]
    if not len(row_indices):
        raise NbmagicError(
            f"None of the {len(frame):,} rows has a label that occurs in the training data."
        )
    batch = FeatureBatch(
        dataset.batch.layout, dataset.schema.transform(frame.iloc[row_indices]), len(row_indices)
    )
    cluster_ids = np.arange(len(row_indices))
    if options.groups_column in frame.columns:
        cluster_ids = assign_group_ids(hash_column(frame[options.groups].iloc[row_indices]))
    evaluation_set = EvaluationSet(
        labels[weights > 0], weights[weights > 0], 0 * row_indices, cluster_ids
    )
    is_nonempty = ~find_empty_rows(frame)
    return HoldoutSet(
        frame,
        row_indices,
        batch,
        evaluation_set,
        int(is_nonempty.sum()),
        int((is_nonempty & ~is_known_label).sum()),
    )
