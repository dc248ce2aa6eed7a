"""Ablation tests on test-set log loss: each simulated table requires one training stage."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from nbmagic import MixedNB
from nbmagic.options import Options
from nbmagic.training.additive import fit_column_stacked
from nbmagic.training.config import TrainingConfig
from nbmagic.training.dataset import Dataset

STAGE_ABLATIONS = {
    "learned penalties": {"learn_penalties": False},
    "fine bins": {"min_fine_bins": 1_000},
    "cosine basis": {"max_cosine_basis_size": 0},
    "rank inputs": {"max_rank_value_correlation": -1},
    "sparsity": {"inactive_odds_threshold": np.inf},
    "class covariance": {"class_covariance_prior_weight": 1e9},
    "one-hot inputs": {"max_one_hot_categories": 0},
    "boosting": {"max_boosting_iter": 1},
    "interactions": {"max_screened_features": 0},
}


def compute_half_split_loss(frame, labels, **config_overrides):
    """Fit on the first half of the rows and return the log loss on the second half."""
    dataset = Dataset.from_data(frame, pd.Series(labels), Options())
    train_rows, test_rows = np.array_split(np.arange(len(frame)), 2)
    training_set = dataset.build_training_set(["column_stacked"], train_rows)
    training_set = replace(training_set, config=TrainingConfig(**config_overrides))
    proba = softmax(
        fit_column_stacked(training_set, 60, 0)[0].compute_scores(dataset.batch[test_rows]), axis=0
    )
    return -np.log(proba[dataset.labels[test_rows], np.arange(len(test_rows))]).mean()


def sample_labels(rng, *scores):
    """Sample one class per row from the softmax of `scores`, with a score of 0 for class 0."""
    proba = softmax([0 * scores[0], *scores], axis=0)
    return (rng.random(len(scores[0])) > proba.cumsum(axis=0)).sum(axis=0)


def make_collinear_difference():
    rng = np.random.default_rng(0)
    shared, *independent = rng.normal(size=(3, 1_000))
    frame = pd.DataFrame(
        {"income": 4 * shared + independent[0], "spending": 4 * shared + independent[1]}
    )
    return frame, sample_labels(rng, 4 * (independent[0] - independent[1]))


def make_per_value_effects():
    rng = np.random.default_rng(0)
    prices = rng.integers(200, size=6_000)
    frame = pd.DataFrame({"price": prices + 0.99})
    return frame, sample_labels(rng, rng.choice([-2, 2], 200)[prices])


def make_lognormal_ratios():
    rng = np.random.default_rng(0)
    logs = 2 * rng.normal(size=1_200) + rng.normal(size=(6, 1_200))
    return pd.DataFrame(np.exp(logs.T)), sample_labels(rng, logs[:3].sum(0) - logs[3:].sum(0))


def make_opposing_quadratics():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1_000) + rng.normal(0, 0.4, (4, 1_000))
    return pd.DataFrame(x.T), sample_labels(
        rng, 2 * (x[0] ** 2 - x[1] ** 2 + x[2] ** 2 - x[3] ** 2)
    )


def make_binned_sum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, 800))
    total = x.sum(axis=0) + rng.logistic(size=800)
    return pd.DataFrame(x.T), pd.qcut(total, 8, labels=False)


def make_sparse_signal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 400))
    return pd.DataFrame(x.T), sample_labels(rng, 4 * x[0] + 4 * x[1])


def make_correlated_categories():
    rng = np.random.default_rng(0)
    shared, independent = rng.integers(5, size=2_000), rng.integers(5, size=(4, 2_000))
    codes = np.where(rng.random(independent.shape) < 0.8, shared, independent)
    effects = np.array([-6, -3, 0, 3, 6])[codes]
    frame = pd.DataFrame(np.array(list("abcde"))[codes.T])
    return frame, sample_labels(rng, effects[:3].sum(0) - 2 * effects[3])


def make_strong_interactions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 3_000))
    return pd.DataFrame(x.T), sample_labels(rng, 6 * (x[0] * x[1] + x[2] * x[3]))


STAGE_DATASETS = {
    "learned penalties": (make_collinear_difference, 0.24),
    "fine bins": (make_per_value_effects, 0.42),
    "cosine basis": (make_opposing_quadratics, 0.46),
    "rank inputs": (make_lognormal_ratios, 0.44),
    "sparsity": (make_sparse_signal, 0.21),
    "class covariance": (make_binned_sum, 1.535),
    "one-hot inputs": (make_correlated_categories, 0.203),
    "boosting": (make_strong_interactions, 0.26),
    "interactions": (make_strong_interactions, 0.26),
}


@pytest.mark.parametrize("stage", STAGE_ABLATIONS)
def test_column_stacked_exceeds_loss_limit_only_when_stage_is_ablated(stage):
    make_dataset, limit = STAGE_DATASETS[stage]
    frame, labels = make_dataset()
    assert (
        compute_half_split_loss(frame, labels)
        < limit
        < compute_half_split_loss(frame, labels, **STAGE_ABLATIONS[stage])
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "limit"),
    [
        ("letter", "letter", 0.365),
        ("car_evaluation", "class", 0.085),
        ("mobile_price", "price_range", 0.076),
        ("spambase", "class", 0.162),
        ("adult", "income", 0.293),
        ("sms_spam", "label", 0.041),
    ],
)
def test_column_stacked_log_loss_on_real_tables(real_table, name, target, limit):
    frame = real_table(name).sample(frac=1, random_state=0).head(5_000)
    labels, n_train = frame.pop(target), len(frame) // 2
    model = MixedNB().fit(frame[:n_train], labels[:n_train])
    assert log_loss(labels[n_train:], model.predict_proba(frame[n_train:])) < limit
