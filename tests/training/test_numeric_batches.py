import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from nbmagic.options import Options
from nbmagic.training import numeric_batches
from nbmagic.training.dataset import Dataset
from nbmagic.training.trainer import Trainer


def test_padding_does_not_change_models(rng, monkeypatch):
    labels = pd.Series(rng.integers(3, size=900))
    rows = pd.DataFrame(
        {
            "normal": rng.normal(labels),
            "skewed": rng.lognormal(labels / 2),
            "count": rng.poisson(1 + labels),
            "bimodal": (rng.normal(rng.choice([-2, 2], 900) * labels) * 4).round() / 4,
        }
    ).mask(rng.random((900, 4)) < 0.05)

    def fit_and_predict():
        dataset = Dataset.from_data(rows, labels, Options())
        trainer = Trainer(dataset, dataset.build_training_set(["column_stacked"]))
        models = (trainer.fit_model(name, lambda: None) for name in ("joint", "column_stacked"))
        proba = np.array([model.predict_batch_proba(dataset.batch) for model in models])
        n_batches = len(numeric_batches.get_numeric_batches(dataset.batch.layout, 3))
        return n_batches, trainer.distributions, proba

    n_batches, distributions, proba = fit_and_predict()
    monkeypatch.setattr(numeric_batches, "MAX_BATCH_ENTRIES", 0)
    n_unpadded_batches, expected_distributions, expected_proba = fit_and_predict()
    assert (n_batches, n_unpadded_batches) == (1, 4)
    assert distributions == expected_distributions
    assert {*distributions} == {"normal", "lognormal", "poisson", "histogram"}
    assert_allclose(proba, expected_proba, atol=1e-4)
