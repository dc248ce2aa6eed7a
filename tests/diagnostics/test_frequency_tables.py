import pytest
from sklearn.model_selection import KFold

from nbmagic import compare

pytestmark = pytest.mark.slow


def test_frequency_table_scores_like_expanded_cases(list_findings, make_mixed):
    cases = make_mixed(3_000, n_classes=2)[["colour", "town", "y"]]
    counts = cases.value_counts().reset_index(name="n")
    frequency_result = compare(counts, "y", cv=2, sample_weight="n")
    assert list_findings(frequency_result) == [("frequency_table", ["n"])]
    for frame in (cases, counts.loc[counts.index.repeat(counts["n"])].drop(columns="n")):
        scores = (
            x.leaderboard.loc["joint", "roc_auc"]
            for x in (frequency_result, compare(frame, "y", cv=2))
        )
        assert next(scores) == pytest.approx(next(scores), abs=0.02)
    assert "3,000" in frequency_result.to_html()
    assert (
        frequency_result.out_of_fold().index.value_counts().sort_index().tolist()
        == counts["n"].tolist()
    )


@pytest.mark.parametrize(
    ("scale", "options"),
    [(1 / 7, {}), (1, {"ignore": ["town"]}), (1, {"cv": KFold(2, shuffle=True, random_state=0)})],
)
def test_frequency_table_is_detected_with_fractions_ignore_or_splitter(
    list_findings, make_mixed, scale, options
):
    cases = make_mixed(1_000, n_classes=2)[["colour", "town", "y"]]
    counts = (scale * cases.value_counts()).reset_index(name="n")
    result = compare(counts, "y", sample_weight="n", **{"cv": 2} | options)
    assert list_findings(result) == [("frequency_table", ["n"])]
    assert result.leaderboard.loc[result.best, "roc_auc"] > 0.6
