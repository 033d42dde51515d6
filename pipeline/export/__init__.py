"""A stored model in the formats of other programs."""
