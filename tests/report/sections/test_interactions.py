import numpy as np
import pandas as pd

import nbmagic
from nbmagic.report.page import ReportView


def test_heat_map_shows_xor_interaction(rng):
    a, b = rng.choice(["up", "down"], 1000), rng.choice(["left", "right"], 1000)
    y = rng.random(1000) < np.where((a == "up") == (b == "left"), 0.8, 0.2)
    page = ReportView.from_summary(
        nbmagic.compare(pd.DataFrame({"a": a, "b": b, "y": y}), "y", cv=2).summary
    )
    (heat_map,) = page.feature_importance.heat_maps
    positive_cells = {
        frozenset((row, column))
        for row, cells in heat_map.rows
        for column, (text, *_) in zip(heat_map.headings, cells, strict=True)
        if text.startswith("×")
    }
    assert positive_cells == {frozenset(("up", "left")), frozenset(("down", "right"))}
    assert page.overview.top_features[0].sentence.startswith("It matters mainly together with")
