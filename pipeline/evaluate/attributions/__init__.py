"""Attributions: each raw column's Shapley value for a row's score, against the training distribution.

A coalition of columns is worth the mean score when those columns keep the row's values, and each other column is drawn
from its own training distribution, the background. `explainer.py` is the way in.
"""
