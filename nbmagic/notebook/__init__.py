"""IPython and ipywidgets integration: the magic, tab completion, the panel and the exporter."""
