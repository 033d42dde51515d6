"""The training job and its models, for Python programs."""
