"""Classification as an adapter over the solver: one two-class problem for each pair of classes."""
