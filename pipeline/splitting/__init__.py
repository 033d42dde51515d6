"""Which files and rows train, test or are left out, and what could leak from one side to the other."""
