import pytest

import nbmagic
from nbmagic.report.page import ReportView


def test_score_table_labels_macro_and_positive_class_scores(comparison):
    view = ReportView.from_summary(comparison.summary).scores
    baseline = dict(zip(view.metrics, dict(view.rows)["baseline"], strict=True))
    assert baseline["Recall (positive class)"] in (0, 1)
    assert 0 < baseline["F1 (macro)"] < 0.5


@pytest.mark.slow
def test_leaderboard_gives_monotone_as_skip_reason(mixed):
    result = nbmagic.compare(mixed[mixed["y"] != "cat"], "y", cv=2, monotone={"height": 1})
    skipped_variants = ReportView.from_summary(result.summary).leaderboard.skipped_variants
    assert [
        ("monotone" in reason) for names, reason in skipped_variants if "gaussian" in names
    ] == [True]
