"""Trained models: their stored form, their preprocessing and their predictions.

A copy of this package travels inside every logged model, under another name. So it imports its own modules
relatively and needs NumPy alone, with SciPy for sparse rows and pandas for frames.
"""
