import re

import numpy as np

import nbmagic
from nbmagic import formatting
from nbmagic.report.page import ReportView


def test_bayes_example_uses_training_frequencies(make_mixed):
    frame = make_mixed(600, 2)[["colour", "member", "y"]]
    view = ReportView.from_summary(nbmagic.compare(frame, "y", cv=2).summary).bayes_example
    is_focus = frame["y"] == view.focus_class.name
    expected = np.array([is_focus.mean(), 1 - is_focus.mean()])
    for text, *factors in view.factors[1:]:
        column, value = re.findall("“(.*?)”", text)
        frequencies = [(frame[column][mask] == value).mean() for mask in (is_focus, ~is_focus)]
        np.testing.assert_allclose([float(factor) for factor in factors], frequencies, atol=6e-4)
        expected *= frequencies
    assert len(view.factors) == 3
    assert view.posterior == formatting.format_percent(expected[0] / expected.sum())
