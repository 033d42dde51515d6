"""Hyperparameter search. `running.run_search` takes training rows and a `SearchPlan`, and returns a recipe."""
