"""Where tasks run: Dask's threads, local worker processes or a running scheduler."""
