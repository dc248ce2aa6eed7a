"""Rendering of a `Summary` to view data, charts and HTML.

Only `plots.py` imports matplotlib.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbmagic.exceptions import NbmagicError, make_unknown_name_error
from nbmagic.files import REPORT_FILE
from nbmagic.report.templating import ROOT_CLASS, render_template
from nbmagic.report.translation import load_translator

if TYPE_CHECKING:
    from nbmagic.summary.summary import Summary


# In page order. "summary" is the first page; the rest are listed in templates/report/body.html.
SECTION_NAMES = (
    *("summary", "data_checks", "leaderboard", "classification", "gains", "groups", "calibration"),
    *("residuals", "coverage", "feature_importance", "partial_dependence", "interactions"),
    *("scorecard", "calculator", "stacking", "distributions", "variants", "method"),
)

validate_path = REPORT_FILE.validate_path


def render_standalone(summary: "Summary", sections: Iterable[str] | None = None) -> str:
    """Render the report as a complete HTML document."""
    return _render_page("report/standalone.html", summary, _validate_sections(sections))


def render_inline(summary: "Summary") -> str:
    """Render the report for a notebook, with all but the overview and leaderboard collapsed."""
    return _render_page("report/inline.html", summary, SECTION_NAMES)


def is_inline_report(html: str) -> bool:
    """Return whether `html` is an output of `render_inline`."""
    return f'<div class="{ROOT_CLASS} nbm-report nbm-inline">' in html


def expand_sections(html: str) -> str:
    """Open every section of an inline report. User text is escaped, so it cannot match."""
    return re.sub(r'(<details class="[^"]*")>', r"\1 open>", html)


def export_report(
    summary: "Summary", path: str | Path, sections: Iterable[str] | None = None
) -> Path:
    """Write the standalone report to `path` atomically."""
    return REPORT_FILE.write(validate_path(path), render_standalone(summary, sections))


def _validate_sections(sections: Any) -> tuple[str, ...]:
    if sections is None:
        return SECTION_NAMES
    is_collection = isinstance(sections, Iterable) and not isinstance(sections, str)
    if not (names := tuple(sections) if is_collection else (sections,)):
        raise NbmagicError(f"sections is empty; expected some of {list(SECTION_NAMES)}.")
    for name in names:
        if not isinstance(name, str) or name not in SECTION_NAMES:
            raise make_unknown_name_error("section", name, SECTION_NAMES)
    return names


def _render_page(template: str, summary: "Summary", section_names: tuple[str, ...]) -> str:
    from nbmagic.report.page import ReportView

    return render_template(
        template,
        load_translator(summary.options.report_language),
        page=ReportView.from_summary(summary),
        section_names=section_names,
    )
