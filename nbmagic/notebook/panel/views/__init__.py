"""The panel's views. Each draws the session's state and edits it through the session."""
