"""The Python interface on Dask arrays: reading Parquet, the Gram matrix, and the estimators."""
