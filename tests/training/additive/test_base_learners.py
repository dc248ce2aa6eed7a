import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbmagic.options import Options
from nbmagic.training.additive.base_learners import DenseTableLearner
from nbmagic.training.additive.derivatives import compute_derivatives
from nbmagic.training.dataset import Dataset
from nbmagic.training.logistic import LogisticTargets


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tables_of_unequal_shapes_give_consistent_scores(rng, n_classes):
    rows = pd.DataFrame(
        {"a": rng.normal(size=1_200), "b": rng.normal(size=1_200), "c": rng.random(1_200) < 0.5}
    )
    labels = pd.qcut(rows["a"] * rows["b"] + rows["a"] * rows["c"], n_classes, labels=False)
    training_set = Dataset.from_data(rows, labels, Options()).build_training_set(["column_stacked"])
    targets = LogisticTargets.from_labels(
        training_set.labels, n_classes, training_set.weights, np.float32
    )
    folds, n_folds = training_set.folds, training_set.n_folds
    derivatives = compute_derivatives(
        np.zeros((n_folds, *targets.y_true.shape), np.float32),
        targets,
        (folds != np.arange(n_folds)[:, None]) * targets.weights,
        training_set.config,
        class_scale=None,
    )
    pairs, weights = np.array([[0, 2], [0, 1], [2, 1]]), np.array([0.5, 1, 2], np.float32)
    learner = DenseTableLearner.from_interactions(training_set, pairs)
    assert len(np.unique(learner.shapes, axis=0)) == 3
    steps = learner.compute_steps(derivatives, bandwidth=1.0)
    score_update, tables = learner.apply_steps(steps, weights[None], class_scale=None)
    fold_scores = score_update.reshape(len(folds), n_folds, -1)

    oof_steps = np.empty((len(pairs), *targets.y_true.shape), np.float32)
    learner.write_oof_steps(steps, 0, slice(None), oof_steps)
    oof_scores = np.tensordot(weights, oof_steps, 1)
    assert_allclose(oof_scores.T, fold_scores[np.arange(len(folds)), folds], atol=1e-5)
    assert targets.compute_loss(oof_scores / 2) < 0.9 * targets.compute_loss(
        np.zeros_like(oof_scores)
    )

    n_bins, row_bins = (
        learner.distances.shape[-1],
        learner.code_to_bin[training_set.sample.get_codes()],
    )
    tables = tables.reshape(len(pairs), n_bins, n_bins, -1)
    lookups = sum(table[tuple(row_bins[pair])] for table, pair in zip(tables, pairs, strict=True))
    assert_allclose(lookups, fold_scores.mean(axis=1), atol=1e-5)
