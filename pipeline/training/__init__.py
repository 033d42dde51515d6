"""Training: the steps of the job, the learners, the search and checkpoints."""
