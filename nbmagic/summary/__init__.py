"""Every number that the report and the panel show."""
