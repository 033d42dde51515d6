"""The one place where two sets of rows become kernel values."""
