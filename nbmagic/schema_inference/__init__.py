"""Fit-time inference of column types, identifiers, outliers, duplicates and CSV errors."""
