"""Training rows in blocks, and the small "map over blocks" interface that every trainer is written against."""
