"""Cross-validated search over a grid of settings."""
