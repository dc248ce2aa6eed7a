import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "poisson"])
def test_line_between_bounds_is_close_to_explain(distribution):
    rng = np.random.default_rng(0)
    values = getattr(rng, distribution)(size=500)
    frame = pd.DataFrame({"x": values})
    model = MixedNB(gaussian=["x"]).fit(frame, values + rng.logistic(size=500) > 1).model_
    lines = model.terms().query("term == 'x' and `class`").dropna(subset="lower")
    assert lines["lower"].tolist() == [-np.inf, *lines["upper"][:-1]]
    assert lines["share"].sum() == pytest.approx(1)
    by_hand = lines["contribution"].to_numpy()[lines["lower"].searchsorted(values, "right") - 1]
    explained = model.explain(frame).query("term == 'x' and `class`")["contribution"]
    assert abs(explained - by_hand).max() < 0.03
