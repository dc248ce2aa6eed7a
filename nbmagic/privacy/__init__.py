"""PII detection."""
