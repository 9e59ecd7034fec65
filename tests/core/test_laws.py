"""Tabulated laws, against scipy's own values."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr

from uqplug import InputError, Inputs
from uqplug.laws import Law


class Ramp(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


class Bell(stats.rv_continuous):
    """Known by its density alone, so scipy's root finder fails in the far tails."""

    def _pdf(self, x):
        return np.exp(-((x - 3) ** 2) / 2) / np.sqrt(2 * np.pi)


def histogram(counts):
    return stats.rv_histogram((counts, np.arange(len(counts) + 1.0)), density=False)


TWO_MODES = stats.Mixture([stats.Normal(mu=-3, sigma=0.5), stats.Normal(mu=2, sigma=1)], weights=[0.3, 0.7])
LAWS = {
    "normal": stats.norm(2e11, 1e10),
    "tiny uniform": stats.uniform(1e-9, 1e-10),
    "log-normal": stats.lognorm(3, scale=500),
    "shifted log-normal": stats.lognorm(0.5, loc=1),
    "log-uniform": stats.loguniform(1e-12, 1e-6),
    "beta": stats.beta(0.9, 1.3),
    "arcsine": stats.beta(0.5, 0.5),
    "gamma": stats.gamma(0.3),
    "gumbel": stats.gumbel_r(),
    "triangular": stats.triang(0.3),
    "truncated": stats.truncnorm(-1, 3),
    "cauchy": stats.cauchy(),
    "student": stats.t(2),
    "pareto": stats.pareto(1.5),
    "histogram": histogram([1, 5, 20, 7, 2]),
    "histogram with gaps": histogram([0, 3, 0, 0, 5, 0]),
    "custom": Ramp(a=0, b=1),
    "Normal": stats.Normal(mu=1, sigma=2),
    "Uniform": stats.Uniform(a=1, b=3),
    "exp": stats.exp(stats.Normal()),
    "negated": -stats.exp(stats.Normal()),
    "affine": 2 * stats.Uniform(a=0, b=1) + 3,
    "truncate": stats.truncate(stats.Normal(), lb=-1, ub=2),
    "make_distribution": stats.make_distribution(stats.gamma)(a=2.0),
    "mixture": TWO_MODES,
}
SHARES = np.r_[1e-5, np.linspace(0.0013, 0.9987, 101), 1 - 1e-5]


@cache
def law_of(name):
    return Law.of(LAWS[name], name)


@pytest.mark.parametrize("name", LAWS)
def test_quantiles_and_probabilities_are_scipys(name):
    law, reference = law_of(name), LAWS[name]
    x = law.ppf(SHARES)
    assert_allclose(reference.cdf(x), SHARES, atol=1e-6)
    assert_allclose(law.cdf(x), SHARES, atol=1e-6)
    assert (law.lower, law.upper) == tuple(reference.support())
    assert "\n" not in law.label


@pytest.mark.parametrize("name", LAWS)
def test_values_rise_and_stay_strictly_inside_the_support(name):
    law = law_of(name)
    x = law.ppf(np.r_[0, ndtr(np.linspace(-9, 9, 5001)), 1])
    assert (np.diff(x) >= -1e-14 * abs(x[1:])).all()
    assert law.lower < x[0] and x[-1] < law.upper


@pytest.mark.parametrize("name", LAWS)
def test_the_standard_coordinate_has_mean_0_and_deviation_1(name):
    law = law_of(name)
    t = law.standardize(law.ppf((np.arange(20_000) + 0.5) / 20_000))
    assert_allclose([t.mean(), t.std()], [0, 1], atol=0.01)


@pytest.mark.parametrize(
    ("name", "warp"),
    [
        ("normal", np.asarray),
        ("beta", np.asarray),
        ("histogram", np.asarray),
        ("mixture", np.asarray),
        ("log-normal", np.log),
        ("log-uniform", np.log),
        ("cauchy", lambda x: stats.norm.ppf(stats.cauchy.cdf(x))),
        ("gumbel", lambda x: stats.norm.ppf(stats.gumbel_r.cdf(x))),
    ],
)
def test_the_standard_coordinate_suits_the_law(name, warp):
    x = law_of(name).ppf(SHARES)
    assert_allclose(stats.zscore(law_of(name).standardize(x)), stats.zscore(warp(x)), atol=1e-6)


def test_a_law_without_moments_takes_its_median_and_quartiles():
    law = Law.of(stats.cauchy(5, 2), "x")
    assert_allclose([law.mean, law.std], [5, 2 / stats.norm.ppf(0.75)])


def test_a_density_of_the_users_own_on_the_whole_line():
    law = Law.of(Bell(), "x")
    assert_allclose(law.ppf(SHARES), stats.norm.ppf(SHARES, 3), atol=1e-6)
    assert_allclose([law.mean, law.std], [3, 1], atol=1e-6)


def test_samples_stay_out_of_a_histograms_empty_bins():
    x = Inputs.of([LAWS["histogram with gaps"]]).sample(100_000, 0)
    assert (LAWS["histogram with gaps"].pdf(x) == 0).sum() <= 1


def test_samples_have_the_mean_and_deviation_asked_for():
    variance = np.log1p((270 / 500) ** 2)
    law = stats.lognorm(np.sqrt(variance), scale=500 * np.exp(-variance / 2))
    x = Inputs.of([law]).sample(400_000, 0)
    assert x.mean() == pytest.approx(500, abs=4 * 270 / np.sqrt(len(x)))
    assert x.std() == pytest.approx(270, rel=4 * np.sqrt((law.stats("k") + 2) / 4 / len(x)))


def test_inputs_transform_each_column_by_its_own_law():
    laws = [law_of(name) for name in ("normal", "log-normal", "beta", "log-uniform", "mixture")]
    inputs = Inputs.of(laws)
    x = inputs.sample(7, 0)
    for method in ("standardize", "to_normal", "cdf"):
        expected = [getattr(law, method)(column) for law, column in zip(laws, x.T, strict=True)]
        assert_allclose(getattr(inputs, method)(x), np.transpose(expected), rtol=1e-12)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (stats.uniform(5518, 5408 - 5518), "positive scale"),
        (stats.Uniform(a=5518, b=5408), "positive scale"),
        (stats.norm(0, -1), "positive scale"),
        (stats.norm(1, 0), "take it out of the inputs"),
        (stats.Normal(mu=1, sigma=0), "take it out of the inputs"),
        (stats.norm(np.nan, 1), "parameters in range"),
        (stats.norm("1", 2), "parameters are numbers"),
        (stats.poisson(3), "discrete.*one surrogate for each"),
        (stats.Binomial(n=3, p=0.5), "discrete.*one surrogate for each"),
        (stats.multivariate_normal([0, 0]), "multivariate.*one law"),
        (stats.norm([0, 1], 1), "its own law"),
        (stats.gamma, "Call it with its parameters"),
        (stats.Normal, "Call it with its parameters"),
        ((0, 1), "not a law"),
        (3.0, "not a law"),
    ],
)
def test_a_bad_law_is_refused_with_its_name_and_the_remedy(law, message):
    with pytest.raises(InputError, match=f"'load'.*{message}"):
        Inputs.of({"E": stats.norm(), "load": law})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (stats.norm(), r"write \[law\]"),
        ([], "0 inputs"),
        ([stats.norm()] * 2001, "1 to 2000"),
        ({"k": [stats.norm()], "k[0]": stats.norm()}, "Two inputs"),
    ],
)
def test_a_bad_collection_of_laws_is_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        Inputs.of(inputs)


def test_a_list_in_a_dict_is_a_group():
    inputs = Inputs.of({"load": stats.uniform(), "kappa": [stats.norm()] * 2})
    assert inputs.names == ("load", "kappa[0]", "kappa[1]")
    assert inputs.groups == {"kappa": (1, 2)}


def test_a_label_names_its_parameters():
    laws = stats.uniform(0.8, 0.4), stats.norm(), stats.beta(2, scale=4, b=3)
    assert [Law.of(law, "x").label for law in laws] == [
        "uniform(loc=0.8, scale=0.4)",
        "norm(loc=0, scale=1)",
        "beta(a=2, b=3, scale=4)",
    ]
