"""Type inference for columns of numbers: counts, codes, measurements and their outliers."""
