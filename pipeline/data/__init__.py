"""Read: finding Parquet files, checking their footers and streaming their rows."""
