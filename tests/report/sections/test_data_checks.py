from dataclasses import replace

import numpy as np
import pandas as pd

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.page import ReportView
from nbmagic.report.sections.data_checks import build_data_checks


def test_findings_use_class_names(rng):
    y = np.r_[np.zeros(280, int), np.ones(17, int), [2, 2, 2]]
    frame = pd.DataFrame({"x": rng.normal(y), "y": y})
    result = nbmagic.compare(frame, "y", cv=2, class_names={1: "fraud", 2: "error"})
    texts = " ".join(
        item.text for item in ReportView.from_summary(result.summary).data_checks.items
    )
    assert "The class “fraud” has only 5.7%" in texts
    assert "The class “error” has fewer than 5 rows" in texts


def test_data_checks_list_used_columns(phones):
    summary = replace(phones.summary, term_importances={("ram",): 1.0}, best="gaussian")
    usage = build_data_checks(ReportContext(summary)).column_usage
    assert usage.endswith("gaussian, uses only “ram”.")
