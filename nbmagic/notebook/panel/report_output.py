"""The report as a separate display output, which is saved with the notebook and needs no kernel."""

import zlib

from IPython.display import DisplayHandle

from nbmagic import report
from nbmagic.report.templating import render_template
from nbmagic.summary.summary import Summary

NO_TARGET_MESSAGE = "The report appears here once a target is chosen."


class ReportOutput:
    """An updatable report output.

    Display updates fail silently on a reloaded page and in Voilà. Each report therefore has a
    `version_class`. The panel holds a copy of the latest report, and CSS shows the output if its
    version matches, or the copy if it does not.
    """

    def __init__(self, summary: Summary | None) -> None:
        self._handle = DisplayHandle()
        self.css_class = f"nbp-{self._handle.display_id[:12]}"
        self._handle.display(self._build_mime_bundle(summary)[0], raw=True)

    def update(self, summary: Summary) -> str:
        """Display the report of `summary` and return its HTML."""
        bundle, html = self._build_mime_bundle(summary)
        self._handle.update(bundle, raw=True)
        return html

    def _build_mime_bundle(self, summary: Summary | None) -> tuple[dict[str, str], str]:
        html = report.render_inline(summary) if summary else NO_TARGET_MESSAGE
        self.summary, self.version_class = (
            summary,
            f"{self.css_class}-{zlib.crc32(html.encode()):x}",
        )
        page = render_template("panel/report.html", report=self, html=html)
        return {
            "text/html": page,
            "text/plain": repr(summary) if summary else NO_TARGET_MESSAGE,
        }, html
