"""Model serialization and SQL generation."""
