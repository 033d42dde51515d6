"""Estimators that release 0.1.0 pickled look for their classes here."""

from pipeline.arrays.estimators import CascadeSVC, MiniBatchPerceptron

__all__ = ["CascadeSVC", "MiniBatchPerceptron"]
