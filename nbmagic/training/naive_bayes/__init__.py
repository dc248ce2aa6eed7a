"""The naive Bayes variants: the families, `joint` and their combinations."""
