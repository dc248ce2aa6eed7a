"""Fitted models as plain data, independent of the training code."""
