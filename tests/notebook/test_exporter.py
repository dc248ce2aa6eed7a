import logging
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat import v4

from nbmagic import report
from nbmagic.notebook.exporter import WIDGET_MIME_TYPE, MixedNBExporter

pytestmark = pytest.mark.slow
PIXEL_PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def make_code_cell(*bundles, tags=()):
    outputs = [v4.new_output("display_data", data=bundle) for bundle in bundles]
    return v4.new_code_cell("secret_code()", outputs=outputs, metadata={"tags": list(tags)})


@pytest.fixture
def notebook(pets_result):
    widget = {
        WIDGET_MIME_TYPE: {"model_id": "abc", "version_major": 2},
        "text/plain": "Panel(children=...)",
    }
    markdown_cell = v4.new_markdown_cell("# Our **findings**\n\n![dot](attachment:dot.png)")
    markdown_cell["attachments"] = {"dot.png": {"image/png": PIXEL_PNG_BASE64}}
    cells = [
        markdown_cell,
        make_code_cell({"text/html": "<td>Private Row</td>", "text/plain": "Private Row"}),
        make_code_cell(
            {
                "text/html": report.render_inline(pets_result.summary),
                "text/plain": "Comparison for",
            },
            widget,
        ),
        v4.new_markdown_cell("## What & why"),
        make_code_cell({"text/plain": "<asked for>"}, widget, tags=["show"]),
        v4.new_markdown_cell("## Next steps"),
        make_code_cell({"text/html": pd.DataFrame([range(60)]).to_html()}, tags=["show"]),
        make_code_cell(
            {"image/svg+xml": '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'}
        ),
    ]
    state = {"application/vnd.jupyter.widget-state+json": {"state": {}, "version_major": 2}}
    return v4.new_notebook(cells=cells, metadata={"widgets": state})


def test_nbconvert_exports_only_markdown_reports_and_tagged_outputs(notebook, tmp_path):
    nbformat.write(notebook, tmp_path / "study.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--to", "mixednb", "study.ipynb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    for expected_text in ("Our findings", "The model is right in", "<asked for>"):
        assert expected_text in " ".join(BeautifulSoup(page, "html.parser").get_text().split())
    for excluded_text in (
        "secret_code",
        "Private Row",
        "Panel(",
        "jupyter.widget",
        "Comparison for",
    ):
        assert excluded_text not in page


def test_exported_page_works_offline(browser, notebook):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(MixedNBExporter().from_notebook_node(notebook)[0])
    assert [url for url in requests if not url.startswith("data:")] == []
    assert page.locator("details:not([open])").count() == 0
    assert page.locator(".prose img").count() == 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.locator(".nbm-calculator-form select").first.is_enabled()
    assert "widgets" in notebook.metadata
    assert page.title() == "Our findings"
    assert page.locator(".contents a").all_inner_texts() == ["What & why", "Next steps"]
    assert page.evaluate(
        "[...document.querySelectorAll('.contents a')].every(a => "
        "document.getElementById(a.getAttribute('href').slice(1)))"
    )
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()


@pytest.mark.parametrize(
    ("source", "is_report_missing"), [("%%mixednb frame --target y", True), ("result", False)]
)
def test_exporter_warns_for_unexecuted_notebook(source, is_report_missing, caplog):
    exporter = MixedNBExporter(log=logging.getLogger("export"))
    page, _ = exporter.from_notebook_node(v4.new_notebook(cells=[v4.new_code_cell(source)]))
    assert "--execute" in caplog.text
    assert ("A report is missing here" in page) is is_report_missing


@pytest.mark.parametrize(
    ("source", "stderr", "n_notices"),
    [
        ("%%mixednb frame -t y", "UsageError: There is no column 'y'.\n", 1),
        ("result = %mixednb frame -t y", "UsageError: There is no column 'y'.\n", 1),
        ("result = %mixednb frame -t y", "FutureWarning: unrelated\n", 0),
    ],
)
def test_exporter_reports_usage_error(page, notebook, caplog, source, stderr, n_notices):
    output = v4.new_output("stream", name="stderr", text=stderr)
    notebook.cells.append(v4.new_code_cell(source, execution_count=1, outputs=[output]))
    html, _ = MixedNBExporter(log=logging.getLogger("export")).from_notebook_node(notebook)
    assert caplog.text.count("lacks the report of 1 cell") == n_notices
    page.set_content(html)
    assert page.locator(".missing-report:visible").count() == n_notices


def test_equal_headings_get_unique_anchors(page):
    sources = ["# Title", "## Results\n\n## Results", "## Results 2", "### Results"]
    notebook = v4.new_notebook(cells=[*map(v4.new_markdown_cell, sources)])
    page.set_content(MixedNBExporter().from_notebook_node(notebook)[0])
    for heading_index in range(4):
        page.locator(".contents a").nth(heading_index).click()
        heading = page.locator(".prose :is(h2, h3)").nth(heading_index)
        assert heading.evaluate("heading => heading.matches(':target')")
