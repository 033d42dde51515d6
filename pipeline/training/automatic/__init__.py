"""The automatic model: learned rulers, and a search for whatever the config does not name."""
