"""Release: the evidence about a new model, and the gate that judges it."""
