from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_info, threadpool_limits

from nbmagic import MixedNB, compare
from nbmagic.options import Options
from nbmagic.training.config import TrainingConfig
from nbmagic.training.dataset import Dataset
from nbmagic.training.trainer import Trainer


def make_noise(n_rows, n_columns, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return pd.DataFrame(values).add_prefix("x")


def get_interaction_terms(model, frame):
    return {term for term in model.explain(frame.head(1))["term"] if " × " in term}


def compute_test_loss(frame, labels, n_rows, ordered=None, **config_overrides):
    """Fit on the first `n_rows` rows and return the log loss on the rest."""
    dataset = Dataset.from_data(
        frame[:n_rows], pd.Series(labels[:n_rows]), Options(ordered=ordered)
    )
    dataset = replace(dataset, config=TrainingConfig(**config_overrides))
    trainer = Trainer(dataset, dataset.build_training_set(["column_stacked"]))
    model = trainer.fit_model("column_stacked", lambda: None)
    proba = model.predict_batch_proba(model.transform(frame[n_rows:]))
    return log_loss(labels[n_rows:], proba)


def test_column_stacked_finds_interaction_without_main_effects():
    frame = make_noise(3_000, 20)
    labels = frame["x3"] * frame["x7"] > 0
    model = MixedNB(max_pairs=3).fit(frame[:2_000], labels[:2_000])
    assert "x3 × x7" in get_interaction_terms(model, frame)
    assert len(get_interaction_terms(model, frame)) <= 3
    assert model.score(frame[2_000:], labels[2_000:]) > 0.93

    main_effects_model = MixedNB(max_pairs=0).fit(frame[:2_000], labels[:2_000])
    assert get_interaction_terms(main_effects_model, frame) == set()
    assert main_effects_model.score(frame[2_000:], labels[2_000:]) < 0.56


def test_column_stacked_does_not_double_count_collinear_columns():
    signal = make_noise(3_000, 1)["x0"]
    labels = np.random.default_rng(1).random(3_000) < 1 / (1 + np.exp(-2 * signal))
    noisy_copies = make_noise(3_000, 8, seed=2).mul(0.1).add(signal, axis=0)

    def compute_loss(variant, frame):
        model = MixedNB(variant).fit(frame[:1_000], labels[:1_000])
        return log_loss(labels[1_000:], model.predict_proba(frame[1_000:]))

    single_column_loss = compute_loss("column_stacked", noisy_copies[["x0"]])
    assert compute_loss("column_stacked", noisy_copies) == pytest.approx(
        single_column_loss, abs=0.02
    )
    assert compute_loss("joint", noisy_copies) > single_column_loss + 0.5


@pytest.mark.slow
def test_column_stacked_is_not_overconfident_on_wide_noise():
    frame, labels = make_noise(1_200, 600), np.arange(1_200) % 2
    model = MixedNB().fit(frame[:200], labels[:200])
    assert log_loss(labels[200:], model.predict_proba(frame[200:])) < np.log(2) + 0.06


@pytest.mark.slow
def test_column_stacked_combines_many_weak_columns():
    labels = np.arange(1_200) % 2
    frame = make_noise(1_200, 400).add(0.2 * labels, axis=0)
    assert MixedNB().fit(frame[:300], labels[:300]).score(frame[300:], labels[300:]) > 0.9


@pytest.mark.slow
def test_fit_is_invariant_to_thread_count_and_restores_limits(monkeypatch):
    frame = make_noise(40_000, 8)
    labels = pd.qcut(frame["x0"] + frame["x1"] * frame["x2"], 4, labels=False)
    worker_counts = set()

    def record_submit(self, function, *args, submit=ThreadPoolExecutor.submit):
        worker_counts.add(self._max_workers)
        return submit(self, function, *args)

    def fit_and_predict(n_threads):
        worker_counts.clear()
        with threadpool_limits(n_threads):
            initial_info = threadpool_info()
            proba = MixedNB().fit(frame, labels).predict_proba(frame)
            assert threadpool_info() == initial_info
        assert max(worker_counts, default=1) == n_threads
        return proba

    monkeypatch.setattr(ThreadPoolExecutor, "submit", record_submit)
    assert np.array_equal(fit_and_predict(3), fit_and_predict(1))


def test_importance_matches_contributions_on_new_rows():
    def make_frame(seed):
        generator = np.random.default_rng(seed)
        # Ten frequent codes; 70% of the rows have a unique code.
        codes = np.append(generator.integers(10, size=300), 1_000 * seed + np.arange(700))
        effects = np.append(codes[:300] % 2 * 2 - 1, generator.choice([-1, 1], 700))
        size = generator.normal(size=1_000)
        labels = 2 * effects + 2 * size + generator.logistic(size=1_000) > 0
        frame = pd.DataFrame({"code": pd.Categorical(codes), "size": size, "y": labels})
        return frame.sample(frac=1, random_state=0)

    result = compare(make_frame(1), "y", categorical=["code"], max_pairs=0)
    terms = result.explain(make_frame(2))
    term_stds = terms[terms["class"]].groupby("term")["contribution"].std()
    expected_importance = term_stds["code"] / term_stds.sum()
    assert result.columns.loc["code", "importance"] == pytest.approx(expected_importance, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("is_order_declared", [True, False])
def test_ordinal_trend_lowers_loss_for_ordinal_classes(rng, is_order_declared):
    frame = pd.DataFrame(rng.normal(size=(4_000, 3)), columns=list("abc"))
    score = 2 * frame["a"] + frame["b"] * frame["c"] + rng.normal(0, 0.5, 4_000)
    bands = pd.qcut(score, 8, labels=False).to_numpy()
    labels = bands if is_order_declared else rng.permutation(8)[bands]
    loss_without_trend = compute_test_loss(frame, labels, 1_000, min_trend_variance_ratio=1.1)
    assert (
        compute_test_loss(frame, labels, 1_000, is_order_declared or None)
        < loss_without_trend - 0.02
    )


@pytest.mark.slow
def test_refit_on_larger_sample_lowers_loss_with_many_interactions(rng):
    values = rng.normal(size=(14_000, 4))
    score = (np.sin(2 * values) * np.roll(values, 1, axis=1)).sum(axis=1)
    frame, labels = pd.DataFrame(values, columns=list("abcd")), score > rng.logistic(0, 0.3, 14_000)
    small_sample_config = {"sample_rows": 2_000, "sample_entries": 0}
    loss_without_refit = compute_test_loss(frame, labels, 10_000, **small_sample_config)
    assert (
        compute_test_loss(
            frame, labels, 10_000, min_interactions_for_refit=3, **small_sample_config
        )
        < loss_without_refit - 0.02
    )


@pytest.mark.slow
def test_column_stacked_fits_effects_for_over_1000_categories(rng):
    shops, effects = np.repeat(np.arange(2_000), 8), np.resize([-2.0, 2.0], 2_000)
    frame = pd.DataFrame({"shop": [f"shop{shop}" for shop in shops]})
    model = MixedNB().fit(frame, effects[shops] > rng.logistic(size=len(shops)))
    assert (model.predict(frame[::8]) == (effects > 0)).mean() > 0.95


@pytest.mark.slow
def test_simplify_curves_preserves_small_predictive_difference(rng):
    length = rng.normal(size=8_000)
    frame = pd.DataFrame({"length": length, "width": length + rng.normal(0, 0.02, 8_000)})
    labels = (50 * (frame["width"] - length) > rng.logistic(0, 0.3, 8_000)).to_numpy()
    unsimplified_loss = compute_test_loss(frame, labels, 5_000, max_simplification_cost=0)
    assert compute_test_loss(frame, labels, 5_000) < unsimplified_loss + 0.003
