"""Public facades: `compare`, `Comparison` and `Model`."""
