"""Display of a cell's report and panel, and their release when the cell is executed again."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from IPython import get_ipython
from IPython.display import display

from nbmagic import report
from nbmagic.notebook.interrupts import suppress_interrupt_traceback
from nbmagic.notebook.panel.panel import Panel
from nbmagic.notebook.panel.report_output import ReportOutput
from nbmagic.notebook.panel.session import PanelSession, PanelSource
from nbmagic.options import Options
from nbmagic.summary.pipeline import copy_frame, summarize_frame
from nbmagic.summary.summary import Summary

# Without a cell id, a re-executed cell is indistinguishable from another cell with the same code.
# This many earlier unedited panels therefore stay open, as do all edited ones.
MAX_SAME_SOURCE_PANELS = 4


@dataclass(frozen=True, eq=False)
class _CellOutput:
    cell_id: str
    message_id: str
    execution_count: int
    result: object
    panel: Panel | None


_live_outputs: list[_CellOutput] = []


def display_result(summary: Summary, source: PanelSource | None, result: object) -> None:
    """Display the report and the panel as separate outputs, so the report outlives the kernel.

    The panel is omitted if `source` is None. `result` is the cell's entry in `Out`.
    """
    with suppress_interrupt_traceback():
        if not hasattr(get_ipython(), "kernel"):
            print(repr(summary))
            return
        if source is None:
            display(
                {"text/html": report.render_inline(summary), "text/plain": repr(summary)}, raw=True
            )
            _replace_previous_output(result, None)
            return
        panel = Panel(PanelSession.from_summary(source, summary), ReportOutput(summary))
        _replace_previous_output(result, panel)
        display(panel)


def display_target_picker(frame: Any, options: Options, frame_name: str, body: str) -> None:
    """Display a panel that has no fit until the user selects a target."""
    frame = copy_frame(frame)
    source = PanelSource(frame, options, partial(summarize_frame, frame))
    panel = Panel(PanelSession.from_source(source, frame_name, body), ReportOutput(None))
    _replace_previous_output(None, panel)
    display(panel)


def create_panel(source: PanelSource, summary: Summary) -> Panel:
    panel = Panel(PanelSession.from_summary(source, summary))
    _replace_previous_output(None, panel)
    return panel


def _replace_previous_output(result: object, panel: Panel | None) -> None:
    """Register the current cell's output and release the outputs of its previous executions.

    Widgets stay alive until closed, and `Out` retains 1,000 results with their frames.
    """
    shell = get_ipython()
    request = shell.get_parent() if hasattr(shell, "get_parent") else None
    if not request:
        return
    metadata, message_id = request.get("metadata", {}), request["header"]["msg_id"]
    cell_id = metadata.get("cellId") or request["content"].get("code", message_id)
    obsolete_cell_ids = {cell_id, *metadata.get("deletedCells", ())}
    previous_outputs = [
        output
        for output in _live_outputs
        if output.cell_id in obsolete_cell_ids and output.message_id != message_id
    ]
    if not metadata.get("cellId"):
        unedited_outputs = [
            output
            for output in previous_outputs
            if not (output.panel and output.panel.session.state.can_undo)
        ]
        previous_outputs = unedited_outputs[:-MAX_SAME_SOURCE_PANELS]
    for output in previous_outputs:
        _close_output(shell, output)
        _live_outputs.remove(output)
    _live_outputs.append(
        _CellOutput(cell_id, message_id, shell.displayhook.prompt_count, result, panel)
    )


def _close_output(shell: Any, output: _CellOutput) -> None:
    """Close the panel of `output` and remove its result from IPython's output caches."""
    if output.panel is not None:
        output.panel.close()
    for cache, key in (
        (shell.user_ns["_oh"], output.execution_count),
        (shell.user_ns, f"_{output.execution_count}"),
        (shell.user_ns_hidden, f"_{output.execution_count}"),
    ):
        if output.result is not None and cache.get(key) is output.result:
            del cache[key]
