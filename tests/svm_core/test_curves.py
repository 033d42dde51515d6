"""Fitting a calibration curve."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from svm_core.curves import Leads, fit_curve

GRID = np.linspace(-0.95, 0.95, 39)[:, None]


def drawn(rows):
    """A squared hinge's ideal score, 2p - 1, whose log-odds are no straight line."""
    draw = np.random.default_rng(0)
    chances = expit(draw.normal(-1, 2, rows))
    return Leads((draw.random(rows) < chances).astype(int), np.ones(rows), 2 * chances[:, None] - 1)


def test_it_finds_the_true_probabilities_where_no_sigmoid_does():
    np.testing.assert_allclose(expit(fit_curve(drawn(50_000))(GRID)), (GRID + 1) / 2, atol=0.035)


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_weights_undo_a_sample_that_favours_one_class(unit):
    codes, _, values = drawn(50_000)
    kept = (codes == 1) | (np.arange(len(codes)) % 5 == 0)
    curve = fit_curve(Leads(codes[kept], unit * np.where(codes[kept], 1, 5), values[kept]))
    np.testing.assert_allclose(expit(curve(GRID)), (GRID + 1) / 2, atol=0.045)


def test_the_scale_of_the_leads_does_not_matter():
    rows = drawn(2000)
    narrow = fit_curve(rows._replace(values=rows.values * 1e-5 - 1), cut=-1)
    np.testing.assert_allclose(narrow(GRID * 1e-5 - 1), fit_curve(rows)(GRID), atol=1e-6)


def test_many_classes_get_their_true_probabilities():
    draw = np.random.default_rng(0)
    values, offsets = draw.normal(size=(10_000, 4)), np.array([1.0, 0, 0, -1])
    chances = softmax(2 * values + offsets, axis=1)
    codes = (draw.random((len(values), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    found = softmax(fit_curve(Leads(codes, np.ones(len(codes)), values))(values), axis=1)
    assert np.abs(found - chances).mean() < 0.01


@pytest.mark.parametrize("direction", [0, -1])
def test_leads_without_skill_give_the_share_and_keep_their_order(direction):
    codes, weights, values = drawn(2000)
    found = expit(fit_curve(Leads(codes, weights, direction * values))(direction * GRID))[:, 0]
    np.testing.assert_allclose(found, codes.mean(), atol=0.02)
    assert (direction * np.diff(found) >= 0).all()


def test_a_few_separable_rows_do_not_give_certainty():
    found = expit(fit_curve(Leads(np.array([0, 0, 1, 1]), np.ones(4), np.array([[-1.0], [-1], [1], [1]])))(GRID))
    assert 0.1 < found[0, 0] < 0.4 < 0.6 < found[-1, 0] < 0.9


def test_lead_at_is_the_inverse_beyond_the_knots_too():
    curve = fit_curve(drawn(2000))
    for lead in (-7.0, -0.5, 0.3, 7.0):
        assert curve.lead_at(curve(np.array([[lead]]))[0, 0]) == pytest.approx(lead)


@pytest.mark.parametrize(
    ("cut", "chance"), [(0.02, pytest.approx(0.5, abs=1e-12)), (-0.6, pytest.approx(0.2, abs=0.04))]
)
def test_the_cut_has_even_odds_unless_the_rows_say_otherwise(cut, chance):
    assert expit(fit_curve(drawn(2000), cut)(np.array([[cut]])))[0, 0] == chance
