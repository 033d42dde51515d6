"""The formulations, one to a file, each as an instance of the solver's programme; and their certificate."""
