from dataclasses import replace

import numpy as np
import pandas as pd

import nbmagic
from nbmagic.report.page import ReportView
from nbmagic.report.sections import calibration


def test_bin_probabilities_detects_overconfidence(rng):
    proba = rng.random(20_000)
    y_true, weights = rng.random(20_000) < proba, np.ones(20_000)
    expected, observed, _, row_counts = calibration.bin_probabilities(proba, y_true, weights)
    np.testing.assert_allclose(expected, observed, atol=0.04)
    assert row_counts.sum() == 20_000
    expected, observed, *_ = calibration.bin_probabilities(
        proba**4 / (proba**4 + (1 - proba) ** 4), y_true, weights
    )
    assert expected[-1] - observed[-1] > 0.1


def test_calibration_reports_overconfidence(rng):
    y = np.arange(1000) % 2
    signal = rng.normal(y)
    frame = pd.DataFrame({n: signal + rng.normal(0, 0.3, 1000) for n in range(8)}).assign(y=y)
    page = ReportView.from_summary(
        replace(nbmagic.compare(frame, "y", cv=2).summary, best="gaussian")
    )
    assert page.calibration.verdict == "Not calibrated: overconfident."
    assert page.feature_importance.collinearities
