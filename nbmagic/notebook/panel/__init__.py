"""The ipywidgets panel, which displays report fragments and computes no statistics itself."""

from nbmagic.notebook.panel.panel import Panel

__all__ = ["Panel"]
