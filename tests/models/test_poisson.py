import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import diags_array, kron
from scipy.sparse.linalg import spsolve
from uqplug.models.poisson import Poisson

import uqplug

XI = np.array([0.9, -0.4, 1.1, 0.3, -1.3])


@pytest.fixture(scope="module")
def model():
    return Poisson()


def test_the_eigenvalues_are_those_of_the_papers_covariance():
    eigenvalues = Poisson(cells=8, modes=7).prepare()["a:eigenvalues"]
    assert_allclose(
        eigenvalues, [0.596496, 0.153404, 0.153404, 0.039452, 0.020539, 0.020539, 0.005282], atol=1e-6
    )


def test_the_values_at_the_median_coefficient(model):
    result = model(np.zeros(5))
    assert result["u"].shape == (4225,)
    assert_allclose([result["centre"], result["integral"]], [2.9463, 1.4047], atol=1e-4)
    assert "5 modes keep 96.3% of the variance" in model.notes()[0]


def test_the_error_falls_with_the_square_of_the_mesh_size():
    odd = np.arange(1, 400, 2)[:, None]
    exact = 40 * 64 / np.pi**6 * np.sum(1 / ((odd * odd.T) ** 2 * (odd**2 + odd.T**2)))  # the sine series
    errors = np.array([exact - Poisson(cells)(np.zeros(5))["integral"] for cells in (8, 16, 32)])
    assert_allclose(np.log2(errors[:-1] / errors[1:]), 2, atol=0.1)
    assert 0 < errors[-1] < 5e-3


def test_a_random_coefficient_agrees_with_finite_differences(model):
    n, field = 128, uqplug.LogNormalField(uqplug.Gaussian(0.5), sigma=1.2, median=0.1, modes=5)
    inner, between = np.arange(1, n) / n, (np.arange(n) + 0.5) / n

    def grid(x, y):
        return np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)

    modes = field.expand(grid(between, between), np.full(n * n, n**-2))
    difference, same = (
        n * diags_array([1.0, -1.0], offsets=[0, -1], shape=(n, n - 1)),
        diags_array(np.ones(n - 1)),
    )
    directions = [
        (kron(difference, same), grid(between, inner)),
        (kron(same, difference), grid(inner, between)),
    ]
    matrix = sum(d.T @ diags_array(field.at(modes, x)(XI)) @ d for d, x in directions)
    x, y = grid(inner, inner).T
    u = spsolve(matrix.tocsc(), 4 + np.sin(2 * np.pi * x) * np.sin(4 * np.pi * y))
    result = model(XI)
    assert_allclose([result["centre"], result["integral"]], [u[len(u) // 2], u.sum() / n**2], rtol=2e-3)


def test_another_covariance_survives_pickling():
    model = Poisson(6, 20, 1.0, covariance=uqplug.Exponential(0.5, separable=True))
    xi = np.linspace(-1, 1, 20)
    assert_allclose(pickle.loads(pickle.dumps(model))(xi)["u"], model(xi)["u"])
    assert "Exponential(length=0.5, separable=True)" in model.notes()[0]
