"""All that is learnt about a column, to turn it into features."""
