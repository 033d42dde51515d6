"""Release: the evidence about a new model, the gate that judges it, and registering it."""
