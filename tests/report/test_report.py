import re
import subprocess
import sys

import pytest

from nbmagic.exceptions import NbmagicError
from nbmagic.report import SECTION_NAMES


@pytest.mark.slow
def test_report_is_reproducible_and_imports_no_optional_library(phones):
    code = (
        "import sys, nbmagic; frame = nbmagic.datasets.make_phones(600);"
        "result = nbmagic.compare(frame, 'price_range'); result.predict(frame);"
        "sys.stdout.buffer.write(result.to_html().encode());"
        "imported = {'dask', 'matplotlib', 'sklearn'} & set(sys.modules);"
        "assert not imported, imported"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert process.returncode == 0, process.stderr
    assert phones.to_html().encode() == process.stdout


@pytest.mark.slow
def test_export_overwrites_without_temporary_files(phones, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    assert phones.export(str(tmp_path / "report")) == path
    assert path.read_bytes() == phones.to_html().encode()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_export_failure_preserves_existing_file(phones, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(NbmagicError, match="No space left"):
        phones.export(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a directory"),
        ("absent/r.html", "does not exist"),
        ("data.csv", "not HTML"),
        ("new.pdf", "not HTML"),
        ("link.html", "link to 'data.csv'"),
        ("link", "link to 'data.csv'"),
        ("signed.html", "read-only"),
    ],
)
def test_export_rejects_invalid_path(phones, tmp_path, name, message):
    (tmp_path / "data.csv").write_text("a,b")
    (tmp_path / "link.html").symlink_to("data.csv")
    (tmp_path / "signed.html").touch(0o444)
    with pytest.raises(NbmagicError, match=message):
        phones.export(tmp_path / name)
    assert (tmp_path / "data.csv").read_text() == "a,b"
    assert (tmp_path / "signed.html").read_text() == ""


def find_section_names(html):
    return ["summary"] * ('class="nbm-overview' in html) + re.findall(
        r'<details class="nbm-section[^>]* id="(\w+)"', html
    )


@pytest.mark.slow
def test_sections_select_parts_of_report(phones, tmp_path):
    default_names = find_section_names(phones.to_html())
    assert default_names == [name for name in SECTION_NAMES if name in default_names]
    assert find_section_names(phones.to_html(["method", "leaderboard"])) == [
        "leaderboard",
        "method",
    ]
    html = phones.export(tmp_path / "one_page", sections=["summary"]).read_text("utf-8")
    assert find_section_names(html) == ["summary"]
    assert "<script" not in html
    assert "For the analyst" not in html
    assert html == phones.to_html("summary")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sections", "message"), [(["sumary"], "summary"), ([], "empty"), (3, "3")]
)
def test_invalid_sections_write_no_file(phones, tmp_path, sections, message):
    with pytest.raises(NbmagicError, match=message):
        phones.export(tmp_path / "report.html", sections)
    assert list(tmp_path.iterdir()) == []
