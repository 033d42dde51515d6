"""A table's columns: their roles, their kinds, and the summaries, samples and hashes of their values."""
