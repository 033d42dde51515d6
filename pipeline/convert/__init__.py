"""CSV, TSV and LIBSVM text to Parquet."""
