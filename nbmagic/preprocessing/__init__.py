"""Fitted encoders that transform a raw frame into features and a target."""
