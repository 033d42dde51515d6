"""Frequency encoding."""

from collections import Counter

import numpy as np
import pandas as pd

from pipeline.columns.statistics import Counts
from pipeline.features.frequency import frequency_features
from svm_core.stored.inputs import Category


def features_of(values):
    spec = Category("item", categories=tuple(sorted(set(values))))
    places = spec.readings(spec.read(pd.Series(values)))
    return spec, list(frequency_features(spec, Counts(Counter(values), len(values), 0, 0), places, -1))


def test_it_rises_with_the_count_and_a_new_value_is_the_rarest():
    spec, (feature,) = features_of([f"v{count}" for count in range(1, 31) for _ in range(count)])
    asked = spec.readings(spec.read(pd.Series(["new", None, "v1", "v2", "v9", "v30"])))
    np.testing.assert_allclose(feature.transform()(asked), np.array([0, 0, 0, 1, 8, 29]) / 29)


def test_few_values_or_equal_counts_get_none():
    assert not features_of(list("aabbbc"))[1]
    assert not features_of([f"v{at}" for at in range(40)] * 3)[1]
