"""View data for each section of the report."""
