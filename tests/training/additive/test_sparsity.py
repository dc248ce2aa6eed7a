import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB

pytestmark = pytest.mark.slow


def make_single_signal_frame(rng, n_rows, n_noise):
    frame = pd.DataFrame(rng.normal(size=(n_rows, 1 + n_noise))).add_prefix("x")
    labels = rng.integers(2, size=n_rows)
    return frame.assign(x0=frame["x0"] + 1.5 * labels, y=labels)


def test_noise_columns_barely_increase_log_loss(rng):
    def compute_log_loss(model, rows):
        return -np.log(model.predict_proba(rows)[np.arange(len(rows)), rows["y"]]).mean()

    test_frame, loss_increases = make_single_signal_frame(rng, 5_000, 29), []
    for _ in range(12):
        frame = make_single_signal_frame(rng, 300, 29)
        noisy_model, clean_model = (
            MixedNB().fit(frame.iloc[:, :n_columns], frame["y"]) for n_columns in (30, 1)
        )
        loss_increases.append(
            compute_log_loss(noisy_model, test_frame) - compute_log_loss(clean_model, test_frame)
        )
    assert np.mean(loss_increases) < 0.04
