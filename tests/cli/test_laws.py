import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uqplug
from uqplug.cli.laws import parse_law
from uqplug.errors import InputError


@pytest.mark.parametrize(
    ("text", "mean", "std"),
    [
        ("normal(2e11, 1e10)", 2e11, 1e10),
        (" Normal( mean = \N{MINUS SIGN}2*pi , STD = 10^-2 ) ", -2 * math.pi, 0.01),
        ("lognormal(mean=500, std=270)", 500, 270),
        (
            "log_normal(median=2, sigma=1/2)",
            2 * math.exp(1 / 8),
            2 * math.sqrt(math.exp(0.5) - math.exp(0.25)),
        ),
        ("uniform(0.8, 1.2)", 1, 0.4 / 12**0.5),
        ("loguniform(1, 2)", 1 / math.log(2), math.sqrt(1.5 / math.log(2) - 1 / math.log(2) ** 2)),
        ("triangular(0, 0, 3)", 1, 0.5**0.5),
        ("truncated_normal(0, 1, low=0)", math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)),
        ("beta(2, 2, 10, 12)", 11, 0.2**0.5),
        ("gamma(mean=3, std=1)", 3, 1),
        ("gamma(shape=4, scale=0.5)", 2, 1),
        ("gumbel(mean=30, std=4)", 30, 4),
        ("weibull(shape=2, scale=1)", math.sqrt(math.pi) / 2, math.sqrt(1 - math.pi / 4)),
        ("exponential(mean=2)", 2, 2),
    ],
)
def test_laws_have_the_moments_that_their_parameters_promise(text, mean, std):
    values, weights = parse_law(text, "E").quadrature()
    assert weights @ values == pytest.approx(mean, rel=1e-6)
    assert np.sqrt(weights @ (values - mean) ** 2) == pytest.approx(std, rel=1e-6)


def test_fields():
    field = parse_law("lognormal_field(median=1, sigma=0.5, length=0.3, modes=10)", "k")
    assert repr(field) == repr(uqplug.LogNormalField(uqplug.Matern(0.3), 0.5, median=1, modes=10))
    field = parse_law("gaussian_field(mean=2, std=3, length=(1, 2), covariance=exponential, share=0.9)", "k")
    assert repr(field) == repr(uqplug.GaussianField(uqplug.Exponential((1, 2)), 3, mean=2, share=0.9))
    field = parse_law("lognormal_field(mean=500, std=270, length=1)", "k")
    assert 500 * math.sqrt(math.expm1(field.sigma**2)) == pytest.approx(270)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("uniform(5518, 5408)", "smaller end first"),
        ("normal(mean=0, std=-1)", "std must be positive"),
        ("normal(mean=1, std=0)", "Leave out a name that does not vary"),
        ("poisson(3)", "must be continuous"),
        ("multivariate_normal((0, 0), 1)", "must be independent"),
        ("unifrom(0, 1)", "Did you mean 'uniform'"),
        ("uniform(0,8, 1,2)", r"It takes \(low, high\)"),
        ("normal(mu=1, std=2)", "no parameter mu"),
        ("normal(1, inf)", "finite number"),
        ("lognormal(mean=1, sigma=0.5)", "mean and std of the variable itself"),
        ("lognormal_field(sigma=0.5, length=1)", "Give its median"),
        ("3.5", "Write it like"),
        ("uniform(0, 9**9**9)", "not a number"),
        ("normal(__import__('os').getpid(), 1)", "not a plain value"),
    ],
)
def test_a_bad_law_names_the_input_and_the_remedy(text, remedy):
    with pytest.raises(InputError, match=f"law of load.*{remedy}"):
        parse_law(text, "load")


@given(
    st.sampled_from(["normal", "beta", "lognormal", "gaussian_field"]),
    st.text("019.,=-*/()e mstd", max_size=12),
)
def test_any_text_is_a_law_or_an_input_error(family, parameters):
    try:
        law = parse_law(f"{family}({parameters})", "x")
    except InputError as error:
        assert "x" in str(error)
    else:
        assert law.std > 0
