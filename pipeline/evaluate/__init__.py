"""Evaluate: metrics and pictures, from summaries that add up block by block."""
