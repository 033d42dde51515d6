"""Train: from a config to the core's settings, with checkpoints."""
