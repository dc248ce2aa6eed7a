"""Parsers that convert one raw value to a number, date, range or tokens."""
