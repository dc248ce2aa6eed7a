"""Training on a Dask frame. Imported lazily, as it requires Dask."""
