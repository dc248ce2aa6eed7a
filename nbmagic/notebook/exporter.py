"""`jupyter nbconvert --to mixednb`: export a notebook's Markdown and reports as offline HTML."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain, count
from typing import Any

from bs4 import BeautifulSoup
from nbconvert.exporters import HTMLExporter
from nbconvert.preprocessors import Preprocessor
from traitlets import default

from nbmagic.formatting import format_plural
from nbmagic.report import expand_sections, is_inline_report

# Tables and printed text often contain data rows, so only cells with this tag export them.
SHOW_TAG = "show"
DEFAULT_MIME_TYPES = ("image/svg+xml", "image/png", "image/jpeg", "text/markdown")
TAGGED_MIME_TYPES = ("text/html", *DEFAULT_MIME_TYPES, "text/plain")
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
_REPORT_CALL_PATTERN = re.compile(r"(^|=)\s*%%?mixednb\b|\bnbmagic\.compare\(", re.MULTILINE)


class MixedNBExporter(HTMLExporter):
    """HTML exporter that keeps only reports, images, Markdown and tagged outputs."""

    export_from_notebook = "nbmagic report"

    @default("template_name")
    def _get_default_template_name(self) -> str:
        return "mixednb"

    @default("extra_template_basedirs")
    def _get_default_template_basedirs(self) -> list[str]:
        return [str(files("nbmagic_templates"))]

    @default("extra_template_paths")
    def _get_default_template_paths(self) -> list[str]:
        return self.extra_template_basedirs  # The page includes the report's style sheet.

    @default("embed_images")
    def _get_default_embed_images(self) -> bool:
        return True

    def from_notebook_node(self, nb: Any, resources: Any = None, **kw: Any) -> Any:
        # Registered last, so that it also filters the outputs that --execute produces.
        if not any(isinstance(preprocessor, _OutputFilter) for preprocessor in self._preprocessors):
            self.register_preprocessor(_OutputFilter(log=self.log), enabled=True)
        return super().from_notebook_node(nb, resources, **kw)

    def default_filters(self) -> Iterator[tuple[str, Any]]:
        yield from super().default_filters()
        yield "headings", _extract_headings
        yield "unique_anchors", _make_anchors_unique


class _OutputFilter(Preprocessor):
    """Preprocessor that removes non-exportable outputs and warns about missing reports."""

    def preprocess(self, notebook: Any, resources: Any) -> tuple[Any, Any]:
        notebook.metadata.pop("widgets", None)
        code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell in code_cells:
            cell.metadata["is_report_missing"] = _is_report_missing(cell)
            has_show_tag = SHOW_TAG in cell.metadata.get("tags", ())
            cell.outputs = [
                output for output in cell.outputs if _select_mime_type(output, has_show_tag)
            ]
        if n_missing_reports := sum(cell.metadata["is_report_missing"] for cell in code_cells):
            self.log.warning(
                "The page lacks the report of %s that failed or did not run. Add --execute, or run "
                "and save the notebook first.",
                format_plural(n_missing_reports, "cell"),
            )
        elif not any(_contains_report(output) for cell in code_cells for output in cell.outputs):
            self.log.warning("The notebook shows no report. If it has not been run, add --execute.")
        return notebook, resources


def _make_anchors_unique(html: str, used_anchors: list[str]) -> str:
    """Number each heading anchor in `html` that is in `used_anchors`, and extend that list."""
    soup = BeautifulSoup(html, "html.parser")
    for heading in soup.select(":is(h1, h2, h3, h4, h5, h6)[id]"):
        anchor = str(heading["id"])
        candidates = chain([anchor], (f"{anchor}-{number}" for number in count(2)))
        heading["id"] = anchor = next(x for x in candidates if x not in used_anchors)
        used_anchors.append(anchor)
        for link in heading.select("a.anchor-link"):
            link["href"] = f"#{anchor}"
    return str(soup)


def _extract_headings(page: str) -> list[tuple[int, str, str]]:
    """Return (level, anchor, text) for each Markdown heading in `page`."""
    headings = BeautifulSoup(page, "html.parser").select(".prose > :is(h1, h2, h3)[id]")
    return [
        (int(heading.name[1]), str(heading["id"]), heading.get_text().removesuffix("¶"))
        for heading in headings
    ]


def _contains_report(output: Any) -> bool:
    return is_inline_report(output.get("data", {}).get("text/html", ""))


def _is_report_missing(cell: Any) -> bool:
    """Return whether `cell` requests a report but failed or was not executed."""
    if not _REPORT_CALL_PATTERN.search(cell.source) or any(map(_contains_report, cell.outputs)):
        return False
    return cell.execution_count is None or any(map(_is_error, cell.outputs))


def _is_error(output: Any) -> bool:
    """IPython writes a UsageError to stderr, and not as an output of type "error"."""
    if output.output_type == "stream" and output.name == "stderr":
        return "UsageError: " in output.text
    return output.output_type == "error"


def _select_mime_type(output: Any, has_show_tag: bool) -> bool:
    """Reduce `output` in place to one exportable MIME type, and return whether it has one."""
    if output.output_type == "stream":
        return has_show_tag and output.name == "stdout"
    data = output.get("data", {})
    if _contains_report(output):
        output.data = {"text/html": expand_sections(data["text/html"])}
        return True
    mime_types = [
        mime_type
        for mime_type in (TAGGED_MIME_TYPES if has_show_tag else DEFAULT_MIME_TYPES)
        if mime_type in data
    ]
    if WIDGET_MIME_TYPE in data or not mime_types:
        return False
    output.data = {mime_types[0]: data[mime_types[0]]}
    return True
