"""The display options change names and language everywhere, and no score."""

import pytest
from bs4 import BeautifulSoup

import nbmagic
from nbmagic.report.cell_source import build_cell_source

pytestmark = pytest.mark.slow

DISPLAY_OPTIONS = {
    "column_names": {"months": "客户月数", "contract": "合同", "status": "状态"},
    "notes": "Line one\nLine 'two'",
    "report_language": "zh",
}


@pytest.fixture(scope="module")
def customers():
    return nbmagic.datasets.make_customers(600)


@pytest.fixture(scope="module")
def result(customers):
    return nbmagic.compare(customers, "status", cv=2, max_pairs=0, **DISPLAY_OPTIONS)


def test_display_options_change_no_score(customers, result):
    default_result = nbmagic.compare(customers, "status", cv=2, max_pairs=0)
    assert result.leaderboard.equals(default_result.leaderboard)


def test_copied_cell_keeps_display_options(result):
    _, body = build_cell_source("customers", "status", result.options).split("\n", 1)
    assignments = {}
    exec(body, {}, assignments)
    assert assignments == DISPLAY_OPTIONS | {"cv": 2, "max_pairs": 0}


def test_loaded_model_keeps_names_and_language(customers, result, tmp_path):
    model = nbmagic.load(result.save(tmp_path / "model"))
    reasons = model.rank(customers, reasons=3).filter(like="reason").stack().dropna()
    assert reasons.str.startswith("客户月数 is ").any()
    assert not reasons.str.startswith("months").any()
    new_rows = nbmagic.datasets.make_customers(300, random_state=1)
    page = BeautifulSoup(model.evaluate(new_rows).to_html(), "html.parser")
    assert "状态" in page.h1.get_text()
    assert not any(x.isascii() and x.isalpha() for x in page.h2.get_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column_names": {"month": "Months"}}, "Did you mean 'months'"),
        ({"column_names": {"months": 3}}, "column_names must be"),
        ({"column_names": ["months"]}, "column_names must be"),
        ({"notes": ["text"]}, "notes must be"),
        ({"report_language": "german"}, "report_language must be one of"),
        ({"language": "zh"}, "language=None"),
        ({"language": "germn"}, "Did you mean 'german'"),
    ],
)
def test_invalid_option_raises(customers, options, message):
    with pytest.raises(nbmagic.NbmagicError, match=message):
        nbmagic.compare(customers, "status", **options)
