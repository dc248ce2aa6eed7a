"""The Copy as cell view: source code for a cell that reproduces the panel's state."""

from nbmagic.notebook.namespace import TUNED_COMMENT_PREFIX, extract_statements
from nbmagic.notebook.panel.controls import WidgetFactory, render_macro
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.options import Options
from nbmagic.report.cell_source import build_cell_source


class CellView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self.text = ""
        self.box = factory.create_pane("view cell")

    def draw(self) -> None:
        self.box.update_html((self._session.run_config,), self._render)

    def _render(self) -> str:
        session = self._session
        run_config, copied_statements = session.run_config, ""
        text = build_cell_source(session.frame_name, run_config.target, run_config.options)
        # Frames, estimators and splitters have no literal form, so their statements are copied from
        # the original cell body.
        edited_options = run_config.list_differences(session.state.initial_config)
        object_options = [
            name
            for name in run_config.effective_options
            if f"\n{name} = " not in text and name not in edited_options
        ]
        if object_options and session.cell_body:
            literal_options = Options(
                **{k: v for k, v in run_config.effective_options.items() if k not in object_options}
            )
            text = build_cell_source(session.frame_name, run_config.target, literal_options)
            copied_statements = extract_statements(session.cell_body, object_options)
        line, body = text.split("\n", 1)
        self.text = f"{' '.join([line, *session.source.output_flags])}\n{copied_statements}{body}"
        if tuned_options := session.state.list_tuned_options(run_config):
            self.text += f"{TUNED_COMMENT_PREFIX}{', '.join(tuned_options)}\n"
        if "target" in edited_options and any(
            not flag.startswith("--as") for flag in session.source.output_flags
        ):
            self.text += "# This replaces the files that were written for the earlier target.\n"
        return render_macro("cell", self.text)
