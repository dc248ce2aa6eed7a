import pandas as pd
import pytest

from nbmagic import MixedNB
from nbmagic.training import additive


@pytest.mark.parametrize("strength", [0, 0.6])
def test_pairs_are_candidates_only_if_residuals_show_interaction(rng, monkeypatch, strength):
    candidates, screen_interactions = [], additive.screen_interactions

    def record_candidates(*args):
        pairs, is_significant = screen_interactions(*args)
        candidates.extend(pairs.tolist())
        return pairs, is_significant

    monkeypatch.setattr(additive, "screen_interactions", record_candidates)
    values = rng.normal(size=(1_500, 10))
    scores = values.sum(axis=1) + 3 * strength * values[:, 0] * values[:, 1]
    MixedNB().fit(pd.DataFrame(values).add_prefix("x"), scores > rng.logistic(size=len(scores)))
    assert [0, 1] in candidates if strength else not candidates
