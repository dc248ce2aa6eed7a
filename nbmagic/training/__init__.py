"""Encoded datasets, their sufficient statistics, and the training of every variant."""
