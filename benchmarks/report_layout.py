"""Check the layout of every table's report at desktop, phone and A4 widths.

The first page is also checked in German and Chinese, and its English words are counted.

python benchmarks/report_layout.py ../shared/data [name ...]
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from tables import iter_entries

import nbmagic
from nbmagic.report import render_standalone

AUDIT_SCRIPT = (Path(__file__).parent.parent / "tests/integration/report/layout.js").read_text()
LANGUAGES = ("de", "zh")  # The longest words, and no spaces.
MAX_ROWS, MAX_LABELS = 4_000, 42
A4 = (703, 1_024)  # inside the margins, in pixels


def find_layout_errors(page: Page, html: str) -> list[str]:
    page.set_content(html)
    errors = []
    for media, width in (("screen", 1_280), ("screen", 390), ("print", A4[0])):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        settings = {"isNarrow": width == 390, "pageHeight": A4[1] * (media == "print")}
        errors += [f"at {width}, {error}" for error in page.evaluate(AUDIT_SCRIPT, settings)]
    return errors


def main(data_directory: str, *names: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for entry, frame in iter_entries(Path(data_directory), "tabular", "text", "multilabel"):
            if names and entry["name"] not in names:
                continue
            options = {"top_labels": MAX_LABELS, "label_separator": entry.get("label_separator")}
            options = options if entry["kind"] == "multilabel" else {}
            frame = frame.sample(min(len(frame), MAX_ROWS), random_state=0)
            result = nbmagic.compare(frame, entry["target"], cv=2, **options)
            html, hidden = result.to_html(), result.summary.disclosure.hidden_columns
            errors = find_layout_errors(page, html)
            n_words = len(page.locator(".nbm-overview").inner_text().split())
            for language in LANGUAGES:
                translated_options = replace(result.summary.options, report_language=language)
                summary = replace(result.summary, options=translated_options)
                first_page = render_standalone(summary, ["summary"])
                errors += [f"{language}, {x}" for x in find_layout_errors(page, first_page)]
            size = f"{len(html.encode()) // 1000} kB, {n_words} words"
            line = f"{entry['name']}: {size}, {len(errors)} layout errors, hides {list(hidden)}"
            print(line, *errors[:8], sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
