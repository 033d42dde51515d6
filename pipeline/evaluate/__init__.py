"""Evaluate: metrics and pictures, from tallies that add up block by block."""
