import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    InteractiveShell.clear_instance()
    yield InteractiveShell.instance(config=make_config_without_history())
    InteractiveShell.clear_instance()


def make_config_without_history():
    from traitlets.config import Config

    return Config({"HistoryManager": {"enabled": False}})


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if extract_code_blocks(x)], ids=lambda page: page.name
)
def test_code_blocks_run(page, shell):
    blocks = extract_code_blocks(page)
    if any("import dask" in block for block in blocks):
        pytest.importorskip("dask.dataframe")
    for block in blocks:
        result = shell.run_cell(block)
        assert result.success, (block, result.error_before_exec or result.error_in_exec)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_anchors_match_headings(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / path if path else page).read_text(encoding="utf-8").lower()
        headings = (re.sub(r"[^\w -]", "", x) for x in re.findall(r"^#+ (.*)", text, re.M))
        assert anchor in {heading.replace(" ", "-") for heading in headings}, path


def test_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.slow
@pytest.mark.parametrize("module", ["estimator", "api.comparison", "api.model", "datasets"])
def test_docstring_examples_run(module):
    result = doctest.testmod(import_module(f"nbmagic.{module}"))
    assert result.attempted
    assert not result.failed
