"""Prepare: choosing columns, holding out rows, and fitting the preprocessing."""
