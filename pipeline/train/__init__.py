"""Only for estimators that release 0.1.0 pickled. Training is in `pipeline.training`."""
