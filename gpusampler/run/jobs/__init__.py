"""Many fits on a Dask cluster."""
