"""Codings and compression give back the values that they were made from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from uqplug.coding import LOGARITHM, PLAIN, SCALE_AND_SHAPE, encode, possible_kinds
from uqplug.compression import compress
from uqplug.samples import Samples

KINDS = [PLAIN, LOGARITHM, SCALE_AND_SHAPE]
seeds = st.integers(0, 999)


def samples_of(values, mass=None):
    samples = Samples(lambda rows, columns: values[rows][:, columns].copy(), values.shape[1], mass)
    samples.include(np.arange(len(values)))
    return samples


def mass_matrix(size, rng):
    """Of P1 elements on a graded interval."""
    h = np.exp(rng.normal(size=size - 1))
    return sparse.diags_array([h / 6, (np.r_[h, 0] + np.r_[0, h]) / 3, h / 6], offsets=[-1, 0, 1]).tocsr()


def mixed_field(n, size, rng):
    """Positive, negative and sign-changing values, and in the first two columns fixed ones."""
    x, xi = np.linspace(0, 1, size), rng.normal(size=(n, 3))
    values = np.exp(xi @ np.array([x, x**2, np.sin(3 * x)]))
    values[:, 1::3] *= -1
    values[:, 2::3] -= 1
    values[:, :2] = 0, 7
    return values


@pytest.mark.parametrize("kind", KINDS)
@given(size=st.sampled_from([4, 50, 400]), power=st.integers(-12, 12), weighted=st.booleans(), seed=seeds)
def test_decoding_undoes_encoding_on_any_scale(kind, size, power, weighted, seed):
    rng = np.random.default_rng(seed)
    values = mixed_field(23, size, rng) * 10.0**power
    samples = samples_of(values, mass_matrix(size, rng) if weighted else None)
    coding, latent = encode(samples, np.arange(23), kind, 1e-10)
    decoded = coding.decode(latent)
    assert_allclose(decoded, values, rtol=0, atol=1e-7 * abs(values).max())
    assert np.array_equal(decoded[:, :2], values[:, :2])
    for columns in (slice(1, 3), np.array([3, 0, 2])):
        assert_allclose(coding.decode(latent, columns), decoded[:, columns], atol=1e-12 * abs(values).max())


@pytest.mark.parametrize("kind", [LOGARITHM, SCALE_AND_SHAPE])
def test_no_latent_number_makes_a_coding_blow_up(kind):
    values = mixed_field(23, 50, np.random.default_rng(0))
    coding, latent = encode(samples_of(values), np.arange(23), kind, None)
    assert np.isfinite(coding.decode(1e6 * latent)).all()


def test_a_logarithm_is_tried_only_on_values_that_keep_their_sign():
    values = np.random.default_rng(0).normal(size=(30, 5))
    assert LOGARITHM not in possible_kinds(samples_of(values))
    assert LOGARITHM in possible_kinds(samples_of(-np.exp(values)))


@given(rank=st.integers(1, 90), weighted=st.booleans(), seed=seeds)
def test_compression_finds_the_rank_and_an_orthonormal_basis(rank, weighted, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(120, rank)) @ rng.normal(size=(rank, 300))
    mass = mass_matrix(300, rng) if weighted else sparse.eye_array(300)
    latent, basis = compress(values.__getitem__, 120, samples_of(values, mass if weighted else None), 1e-8)
    assert len(basis) == rank
    assert_allclose(basis @ mass @ basis.T, np.eye(rank), atol=1e-10)
    assert_allclose(latent @ basis, values, atol=1e-9)


@given(digits=st.integers(2, 10), seed=seeds)
def test_compression_drops_about_its_tolerance(digits, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(150, 100)) * 0.7 ** np.arange(100) @ rng.normal(size=(100, 300))
    latent, basis = compress(values.__getitem__, 150, samples_of(values), 10.0**-digits)
    dropped = np.linalg.norm(values - latent @ basis) / np.linalg.norm(values)
    assert 0.1 < dropped * 10.0**digits < 3
