"""Models that are a hyperplane, each trained in passes that are linear in the rows."""
