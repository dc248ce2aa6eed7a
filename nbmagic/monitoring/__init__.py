"""Row validation, drift and performance on new data."""
