"""Target encoding, against the formulas of a random-effects model."""

import numpy as np
import pandas as pd
import pytest

from pipeline.features.target_encoding import shrunk_means, stable_targets
from tests.pipeline.searched import initial_features


def test_means_shrink_as_the_random_effects_formula_says():
    draw = np.random.default_rng(0)
    values = draw.normal(0, 1, (2000, 1)) + draw.normal(0, 2, (2000, 4))
    sums = np.array([np.full(2000, 4.0), values.sum(axis=1), (values**2).sum(axis=1)])
    means, errors = shrunk_means(sums, np.zeros(2000, int))
    assert np.polyfit(values.mean(axis=1), means, 1)[0] == pytest.approx(4 / (4 + 2**2), abs=0.05)
    assert errors > 10


@pytest.mark.parametrize(("kept", "stable"), [(1, [0]), (0.8, [0]), (0.2, []), (0, []), (-1, [])])
def test_means_are_stable_if_they_predict_the_later_rows(kept, stable):
    draw = np.random.default_rng(0)
    first, other = draw.normal(size=(2, 1000, 1))
    halves = (each + draw.normal(size=(1000, 8)) for each in (first, kept * first + np.sqrt(1 - kept**2) * other))
    sums = [np.array([np.full(1000, 8.0), each.sum(axis=1), (each**2).sum(axis=1)]) for each in halves]
    assert stable_targets(*sums, np.zeros(1000, int)) == stable


@pytest.mark.parametrize("town_effect", [0, 3])
def test_what_only_identifies_a_customer_is_not_encoded(tmp_path, town_effect):
    draw = np.random.default_rng(0)
    town = draw.integers(60, size=300)
    customers = pd.DataFrame({"who": np.arange(300), "height": draw.normal(size=300), "town": town.astype(str)})
    customers["label"] = town_effect * draw.normal(size=60)[town] + draw.normal(size=300) > 0
    visits = customers.loc[customers.index.repeat(6)].assign(spent=draw.normal(size=1800))
    features, _ = initial_features(visits, tmp_path, "data.id=who")
    assert [each.column for each in features.features if each.out_of_fold] == ["town"] * bool(town_effect)


def shops(rows=1500):
    draw = np.random.default_rng(0)
    shop = draw.integers(100, size=rows)
    frame = pd.DataFrame({"shop": shop.astype(str), "size": draw.normal(size=rows)})
    return frame.assign(label=draw.normal(size=100)[shop] + draw.normal(size=rows), w=draw.uniform(1, 9, rows))


def test_without_some_rows_an_encoding_does_not_depend_on_their_targets(tmp_path):
    frame, maps = shops(), []
    is_left_out = frame["size"] > 0.5
    shuffled = frame.label.mask(is_left_out, np.random.default_rng(1).permutation(frame.label))
    for labels in (frame.label, shuffled):
        features, sample = initial_features(frame.assign(label=labels), tmp_path, "model.type=svr", "data.weight=w")
        (encoding,) = (each for each in features.features if each.out_of_fold)
        blind = encoding.without(sample[sample.columns["size"][:, 0] > 0.5].labelled)
        maps.append([each.outputs for each in (encoding.source, blind.source, *blind.out_of_fold)])
    whole, *blind = (np.corrcoef(one, other)[0, 1] for one, other in zip(*maps, strict=True))
    assert whole < 0.99
    np.testing.assert_allclose(blind, 1, atol=1e-9)
