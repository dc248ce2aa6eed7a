"""Diagnostics for optimistically biased scores and for data quality."""
