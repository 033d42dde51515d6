"""Ways to solve a problem: whole in memory, by the cascade, or for a linear kernel by a method of its own."""
