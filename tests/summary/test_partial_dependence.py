import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.summary.partial_dependence import compute_partial_dependence


@pytest.mark.parametrize("target_type", ["rare", "multiclass", "multilabel", "numeric"])
def test_partial_dependence_matches_mean_prediction(rng, target_type):
    x, z, plan = rng.normal(size=900), rng.normal(size=900), rng.choice(["gold", "basic"], 900)
    score = 2 * x * np.where(plan == "gold", 1, -0.5) + z + rng.normal(0, 0.5, 900)
    y = {
        "rare": score > 3,
        "multiclass": np.array(["a", "b", "c"])[np.digitize(score, [-1, 1])],
        "multilabel": [["a"] * int(value > 0) + ["b"] * int(value < 1) for value in score],
        "numeric": np.exp(score / 4),
    }[target_type]
    frame = pd.DataFrame({"x": x, "z": z, "plan": plan})
    summary = nbmagic.compare(frame.assign(y=y), "y", cv=2).summary
    for variant in ("stacked", "averaged", "column_stacked"):
        model = summary.models[variant]
        tables = compute_partial_dependence(
            model,
            model.transform(frame),
            np.ones(900),
            summary.profiles.values(),
            summary.class_frequencies,
        )
        for name in ("x", "plan"):
            feature = summary.profiles[name].feature
            values = feature.labels if name == "plan" else feature.binning.bin_means
            for code in (0, len(values) // 2, len(values) - 1):
                batch = model.transform(frame.assign(**{name: values[code]}))
                expected = model.predict_batch_proba(batch).mean(axis=0)
                np.testing.assert_allclose(tables[feature][code], expected, atol=0.03, rtol=0.05)
