"""Serve: a model behind MLflow's scoring protocol, with reloading, workers and metrics."""
