"""The job's settings: their schema, and reading them from YAML and overrides."""
