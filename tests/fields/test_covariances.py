import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import gamma, kv

from uqplug import Covariance, Exponential, Gaussian, InputError, LogNormalField, Matern

X, Y = np.array([[0.1, 0.2]]), np.array([[0.4, 1.0]])


def test_each_direction_is_measured_in_its_own_length():
    assert Gaussian((0.1, 0.2))(X, Y).item() == pytest.approx(np.exp(-25 / 2))
    assert Exponential((0.1, 0.2))(X, Y).item() == pytest.approx(np.exp(-5))
    assert Exponential((0.1, 0.2), separable=True)(X, Y).item() == pytest.approx(np.exp(-7))


@pytest.mark.parametrize("nu", [0.1, 0.5, 0.8, 1, 1.5, 2.5, 4, 25])
def test_matern_is_the_bessel_formula(nu):
    r = np.geomspace(1e-7, 500, 300)
    t = np.sqrt(2 * nu) * r / 0.7
    values = Matern(0.7, nu)(np.zeros((1, 1)), np.r_[0, r][:, None])[0]
    assert_allclose(values, np.r_[1, 2 ** (1 - nu) / gamma(nu) * t**nu * kv(nu, t)], rtol=0, atol=1e-9)


@given(st.sampled_from([Gaussian, Exponential, Matern]), st.floats(0.01, 100), st.integers(1, 3))
def test_covariances_are_positive_definite_with_unit_variance(kind, length, dimension):
    x = np.random.default_rng(0).random((30, dimension))
    matrix = kind(length)(x, x)
    assert_allclose(matrix.diagonal(), 1)
    assert np.linalg.eigvalsh(matrix).min() > -1e-12


def test_a_function_sees_coordinates_first():
    x, y = np.random.default_rng(0).random((4, 2)), np.random.default_rng(1).random((3, 2))
    own = Covariance(lambda x, y: np.exp(-np.linalg.norm(x - y, axis=0)))
    assert_allclose(own(x, y), Exponential(1)(x, y))


def test_a_field_pickles_and_describes_itself():
    field = pickle.loads(pickle.dumps(LogNormalField(Matern((1, 2), 1), 0.5, mean=np.sum, modes=3)))
    assert repr(field) == "LogNormalField(Matern(length=(1.0, 2.0), nu=1.0), sigma=0.5, mean=sum, modes=3)"


@pytest.mark.parametrize("length", [0, -1, np.nan, np.inf, "0.3", (), (1, 0), [[1, 2]], None])
def test_bad_lengths_are_refused(length):
    with pytest.raises(InputError, match="positive number"):
        Gaussian(length)


def test_lengths_must_match_the_directions():
    with pytest.raises(InputError, match="3 lengths, but the domain has 2"):
        Matern((1, 2, 3))(X, Y)
