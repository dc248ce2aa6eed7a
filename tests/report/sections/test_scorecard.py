import pytest

import nbmagic
from nbmagic.report.context import ReportContext
from nbmagic.report.sections.scorecard import build_scorecard_view


@pytest.fixture(scope="module")
def result():
    customers = nbmagic.datasets.make_customers(500)
    return nbmagic.compare(customers, "status", max_bins=4, cv=2, hide=["contract"])


def test_section_has_every_line_but_no_hidden_category(result):
    view = build_scorecard_view(ReportContext(result.summary))
    points = [view.base_points, *(line.points for table in view.tables for line in table.lines)]
    assert sorted(points) == sorted(result.build_scorecard()["points"])
    html = result.to_html()
    assert 'id="scorecard"' in html
    assert "two years" not in html


def test_monitoring_page_shows_an_edit_as_text(result):
    model = result.edit_terms(result.terms().query("term != 'months'"), "Rule <b>7")
    evaluation = model.evaluate(nbmagic.datasets.make_customers(900)[500:])
    assert evaluation.scores["promised"].isna().all()
    assert "Rule &lt;b&gt;7" in evaluation.to_html()
