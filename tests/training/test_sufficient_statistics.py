import numpy as np
import pandas as pd
import pytest

from nbmagic.options import Options
from nbmagic.training.dataset import Dataset
from nbmagic.training.sufficient_statistics import StatisticsSpec, compute_statistics


@pytest.mark.parametrize("n_classes", [3, 20])  # Dense and sparse indicator matrices.
def test_compute_statistics_returns_weighted_sums_by_fold_and_class(n_classes):
    rng, n_rows = np.random.default_rng(0), 40_000
    size = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(5, 2, n_rows))
    frame = pd.DataFrame({"size": size, "kind": rng.choice(list("abc"), n_rows)})
    labels, folds = rng.integers(n_classes, size=n_rows), rng.integers(3, size=n_rows)
    weights = rng.random(n_rows)
    dataset = Dataset.from_data(frame, pd.Series(labels), Options())
    layout = dataset.batch.layout

    statistics = compute_statistics(
        StatisticsSpec(2, n_classes, True, ()), dataset.batch, dataset.labels, folds, weights
    )

    row_mask = (folds == 1) & (labels == 2)
    standardized = (size[row_mask] - layout.means[0]) / layout.stds[0]
    # Fold 2 is skipped.
    assert statistics.class_counts.sum() == pytest.approx(weights[folds < 2].sum())
    assert statistics.counts[1, layout.code_offsets[1], 2] == pytest.approx(
        weights[row_mask & (frame["kind"] == "a")].sum()
    )
    assert statistics.counts[1, layout.code_offsets[1] - 2, 2] == pytest.approx(
        weights[row_mask & np.isnan(size)].sum()
    )
    assert statistics.moments[1, 2, 0, 2] == pytest.approx(
        np.nansum(weights[row_mask] * standardized**2)
    )
