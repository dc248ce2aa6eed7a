import numpy as np
import pytest
from sklearn import metrics

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.page import ReportView
from nbmagic.report.sections import classification


@pytest.mark.parametrize("name", ["phones", "books"])
def test_class_scores_match_sklearn(request, name):
    result = request.getfixturevalue(name)
    scored_predictions = result.summary.cv_predictions
    prediction = scored_predictions.predictions["joint"]
    view = classification.build_classification(
        ReportContext(result.summary), "joint", scored_predictions
    )
    expected = metrics.precision_recall_fscore_support(
        scored_predictions.evaluation_set.y_true, prediction.y_pred, average=None
    )
    actual = [(row.precision, row.recall, row.f1, row.support) for row in view.scores]
    np.testing.assert_allclose(actual, np.transpose(expected))


def test_confusion_matrix_matches_sklearn(phones):
    scored_predictions = phones.summary.cv_predictions
    rows = ReportView.from_summary(phones.summary).classification.confusion.rows
    expected = metrics.confusion_matrix(
        scored_predictions.evaluation_set.y_true, scored_predictions.predictions[phones.best].y_pred
    )
    assert [[int(text) for text, _ in cells] for _, cells in rows] == expected.tolist()


def test_curve_points_match_sklearn(rng):
    proba, weights = rng.beta(0.3, 0.3, 2000), rng.integers(1, 4, 2000)
    is_positive = rng.random(2000) < 0.2 + 0.6 * proba
    fpr, recall, precision = classification.compute_curve_points(proba, is_positive, weights)
    expected_auc = metrics.roc_auc_score(is_positive, proba, sample_weight=weights)
    expected_average_precision = metrics.average_precision_score(
        is_positive, proba, sample_weight=weights
    )
    assert np.trapezoid(np.r_[0, recall], np.r_[0, fpr]) == pytest.approx(expected_auc, abs=1e-3)
    assert np.diff(recall, prepend=0) @ precision == pytest.approx(
        expected_average_precision, abs=2e-3
    )


@pytest.mark.slow
def test_confusion_matrix_caption_marks_weighted_totals(mixed):
    result = nbmagic.compare(mixed.assign(w=3), "y", sample_weight="w", cv=2)
    page = result.to_html()
    assert "Weighted cases by true class" in page
    assert ReportView.from_summary(result.summary).classification.confusion.is_weighted
