"""The joint fit of given data."""

import numpy as np
import pandas as pd
import pytest
from analysis.examples import ANGLES, ISHIGAMI_FIRST, ISHIGAMI_PAIR, ISHIGAMI_VARIANCE, ishigami
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqplug
from uqplug import InputError, KernelSmoother, anova

UNIFORM = stats.uniform()
ISHIGAMI_TOTAL = ISHIGAMI_FIRST + ISHIGAMI_PAIR * np.array([1, 0, 1])


def random(n, p, seed=0):
    return np.random.default_rng(seed).random((n, p))


def covers(interval, truth):
    return (interval[0] <= truth) & (truth <= interval[1])


def assert_ordered(a):
    assert (
        (a.first_order >= 0).all() and (a.first_order <= a.total_order).all() and (a.total_order <= 1).all()
    )
    assert a.first_order.sum() + a.second_order.sum() / 2 + (a.unexplained or 0) < 1 + 1e-9
    assert_array_equal(a.second_order, a.second_order.T)
    for kind in ("first_order", "second_order", "total_order"):
        assert covers(getattr(a, f"{kind}_interval"), getattr(a, kind)).all()


@pytest.fixture(scope="module")
def of_ishigami():
    x = np.pi * (2 * random(250, 3) - 1)
    return anova(x, ishigami(x.T), dict(zip("abc", ANGLES, strict=True)))


def test_ishigamis_indices(of_ishigami):
    assert_allclose(of_ishigami.first_order, ISHIGAMI_FIRST, atol=1e-6)
    assert_allclose(of_ishigami.total_order, ISHIGAMI_TOTAL, atol=1e-6)
    assert_allclose(of_ishigami.second_order[[0, 0, 1], [1, 2, 2]], [0, ISHIGAMI_PAIR, 0], atol=1e-6)
    assert_allclose([of_ishigami.mean, of_ishigami.variance], [3.5, ISHIGAMI_VARIANCE], rtol=1e-6)


def test_ishigamis_components(of_ishigami):
    t = np.linspace(-np.pi, np.pi, 7)
    assert_allclose(of_ishigami.component("b")(t), -3.5 * np.cos(2 * t), atol=1e-5)
    assert_allclose(of_ishigami.component(2)(t), 0, atol=1e-5)
    pair = 0.1 * np.outer(t[:4] ** 4 - np.pi**4 / 5, np.sin(t))
    assert_allclose(of_ishigami.component("c", "a")(t[:4, None], t), pair, atol=1e-5)
    ax = of_ishigami.component(1).plot(Figure().subplots())
    drawn, values = ax.lines[0].get_data()
    assert_allclose(values, -3.5 * np.cos(2 * drawn), atol=1e-5)


def test_it_predicts_by_name_after_saving(of_ishigami, tmp_path):
    of_ishigami.save(tmp_path / "a.h5")
    loaded, x = uqplug.load(tmp_path / "a.h5"), 6 * random(20, 3, 1) - 3
    assert_allclose(loaded.predict({"c": x[:, 2], "a": x[:, 0], "b": x[:, 1]}), ishigami(x.T), atol=1e-5)
    assert str(loaded) == str(of_ishigami)
    with pytest.raises(InputError, match="Point 1 has b = 4, outside the support"):
        loaded.predict([[0, 4, 0]])


@pytest.mark.parametrize(("n", "tolerance"), [(300, 4e-3), (3000, 5e-4)])
def test_sobols_g_function(n, tolerance):
    a, u = np.array([0, 1, 4.5, 9, 99, 99, 99, 99]), random(n, 8)
    result = anova(u, np.prod((abs(4 * u - 2) + a) / (1 + a), axis=1), [UNIFORM] * 8)
    parts = 1 / (3 * (1 + a) ** 2)
    variance = np.prod(1 + parts) - 1
    assert_allclose(result.first_order, parts / variance, atol=tolerance)
    assert_allclose(result.total_order, parts / (1 + parts) * (1 + variance) / variance, atol=tolerance)


def test_an_oblique_kink_gets_the_indices_of_direct_integration():
    def kink(u):
        return np.abs((u - 0.5) @ [1, 0.6, 0.3] - 0.1)

    values = kink(np.stack(np.meshgrid(*[(np.arange(100) + 0.5) / 100] * 3, indexing="ij"), axis=-1))
    a = anova(u := random(100, 3), kink(u), [UNIFORM] * 3)
    assert_allclose(a.total_order, [values.var(axis=i).mean() / values.var() for i in range(3)], atol=0.01)


@pytest.mark.parametrize(("noise", "given"), [(0.5, True), (0.0, False)])
def test_intervals_cover_the_truth_and_are_not_much_wider_than_the_errors(noise, given):
    laws = [stats.beta(2, 5), stats.gamma(3)]
    alone = np.array([laws[0].var() * laws[1].mean() ** 2, laws[1].var() * laws[0].mean() ** 2])
    pair = laws[0].var() * laws[1].var()
    variance = alone.sum() + pair
    truth = np.r_[alone, alone + pair] / variance / (1 + noise**2)
    found = []
    for rng in map(np.random.default_rng, range(30)):
        x = np.column_stack([law.rvs(150, random_state=rng) for law in laws])
        a = anova(x, x.prod(axis=1) + rng.normal(0, noise * variance**0.5, 150), laws if given else None)
        found.append(
            np.hstack([[a.first_order, *a.first_order_interval], [a.total_order, *a.total_order_interval]])
        )
    values, low, high = np.swapaxes(found, 0, 1)
    assert covers((low, high), truth).mean() >= 0.88
    assert np.mean(high - low) < 2 * 3.92 * np.sqrt(np.mean((values - truth) ** 2))


def test_noise_is_unexplained_and_given_to_no_input():
    u = random(1000, 4)
    a = anova(u, 12**0.5 * u[:, 0] + np.random.default_rng(1).normal(size=1000))
    assert_allclose([a.first_order[0], a.total_order[0], a.unexplained], 0.5, atol=0.05)
    assert a.total_order[1:].max() < 0.01 and "unexplained" in str(a)


def test_scales_and_the_order_of_rows_do_not_matter():
    u = random(500, 6)
    y = np.sin(3 * u[:, 0]) + np.abs(u[:, 1] - 0.3) * u[:, 5] + u[:, 5]
    order = np.random.default_rng(1).permutation(500)
    plain, scaled = anova(u, y), anova((u * ([1000] * 5 + [0.04]))[order], 1e-9 * y[order] + 1e-6)
    assert_allclose(
        [scaled.first_order, scaled.total_order], [plain.first_order, plain.total_order], atol=1e-4
    )


def test_correlated_inputs_get_first_order_indices_only():
    x = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]).rvs(1000, random_state=0)
    a = anova(x, x.sum(axis=1))
    assert_allclose(a.first_order, 0.9, atol=0.02)
    assert a.dependent and a.total_order is None and a.second_order is None and "dependent" in str(a)
    assert_allclose(a.predict([[0.5, 0.2]]), 0.7, atol=1e-4)
    assert_allclose(a.component(0)([-1, 1]), [-1.8, 1.8], atol=0.2)
    with pytest.raises(InputError, match="dependent"):
        a.component(0, 1)


def test_dependence_without_correlation_or_spread_over_many_inputs_is_found():
    u = random(400, 2)
    ring = np.column_stack([np.cos(2 * np.pi * u[:, 0]), np.sin(2 * np.pi * u[:, 0])]) * (1 + u[:, 1:] / 3)
    shares = np.random.default_rng(0).dirichlet(np.ones(20), 400)
    sweeps = np.kron(np.eye(3), np.linspace(-1, 1, 10)).T
    for x in (ring, shares, sweeps):
        assert anova(x, x[:, 0], method=KernelSmoother()).dependent


def test_fifty_inputs_most_of_them_inert():
    u = random(300, 50) - 0.5
    a = anova(u, u[:, 3] + 12**0.5 * u[:, 17] * u[:, 40], [stats.uniform(-0.5)] * 50)
    assert_ordered(a)
    assert_allclose(a.total_order, 0.5 * np.isin(np.arange(50), [3, 17, 40]), atol=1e-3)
    assert_allclose(a.second_order[17, 40], 0.5, atol=1e-3)


def test_discrete_and_constant_columns_on_a_full_grid():
    a, b, c = (axis.ravel() for axis in np.meshgrid([0, 1], [1, 2, 10], np.arange(12)))
    y = np.array([3.0, -1, 0.5])[np.searchsorted([1, 2, 10], b)] * (1 + a) + np.sqrt(c)
    result = anova({"a": a, "b": b, "c": c, "fixed": np.ones(72)}, y)
    exact = [pd.Series(y).groupby(column).mean().var(ddof=0) / y.var() for column in (a, b, c)]
    assert_allclose(result.first_order, [*exact, 0], atol=2e-3)
    assert result.laws == ("2 levels", "3 levels", "12 levels", "constant")


def test_heavy_tails():
    x = stats.lognorm(1.5).rvs((300, 2), random_state=0)
    a = anova(x, x[:, 0] * x[:, 1] ** 0.5, [stats.lognorm(1.5)] * 2)
    squares = np.array([1.5, 0.75]) ** 2
    assert_allclose(a.first_order, np.expm1(squares) / np.expm1(squares.sum()), atol=2e-3)
    assert_allclose(a.predict([[40, 4]]), 80, rtol=1e-3)
    u = random(300, 2)
    wild = anova(u, 1 / u[:, 0] ** 2 + u[:, 1])
    assert_ordered(wild)
    assert "heavy tails" in str(wild)


def test_usual_laws_are_recognised_and_others_are_not():
    laws = [
        UNIFORM,
        stats.norm(5, 2),
        stats.loguniform(1, 1e3),
        stats.lognorm(1),
        stats.gamma(2),
        stats.triang(0.5),
    ]
    x = uqplug.Inputs.of(laws).ppf(stats.qmc.LatinHypercube(6, rng=0).random(1000))
    found = [label.split("(")[0] for label in anova(x, x[:, 0], method=KernelSmoother()).laws]
    assert found == ["uniform", "normal", "loguniform", "lognormal", "as sampled", "as sampled"]


def test_a_latin_hypercube_pins_its_laws_down():
    u = stats.qmc.LatinHypercube(2, rng=0).random(200)
    low, high = anova(u, u @ [1, 2]).first_order_interval
    assert covers((low, high), [0.2, 0.8]).all() and (high - low).max() < 0.02


def test_copies_of_rows_do_not_pass_noise_for_signal():
    u, noise = random(100, 3), np.random.default_rng(1).normal(size=100)
    assert anova(np.tile(u, (3, 1)), np.tile(noise, 3)).unexplained > 0.8


def test_a_field_gets_aggregates_and_maps():
    u, s = random(80, 3) - 0.5, np.linspace(0, 1, 90)
    field = (np.outer(u[:, 0], s) + np.outer(u[:, 1], s * (1 - s)) + 7).reshape(80, 45, 2)
    a = anova(u, field, [stats.uniform(-0.5)] * 3)
    parts = np.array([s**2, (s * (1 - s)) ** 2, 0 * s])
    assert_allclose(a.first_order, parts.sum(axis=1) / parts.sum(), atol=1e-6)
    assert_allclose(
        a.maps.total_order.reshape(3, 90)[:, 1:], parts[:, 1:] / parts[:, 1:].sum(axis=0), atol=1e-6
    )
    assert not a.maps.first_order[:, 0, 0].any()
    assert_allclose(a.predict(u[:5]), field[:5])
    assert_allclose(a.component(0)([0.25]).ravel(), s / 4, atol=1e-6)


def test_several_outputs_each_on_its_own_scale(tmp_path):
    u = random(60, 2)
    y = pd.DataFrame({"large": 1e12 * u[:, 0], "small": 1e-12 * u[:, 1], "flat": (0.1 + u[:, 0]) - u[:, 0]})
    anova(pd.DataFrame(u, columns=["a", "b"]), y).save(tmp_path / "a.h5")
    a = uqplug.load(tmp_path / "a.h5")
    assert_allclose([a[name].total_order for name in y], [[1, 0], [0, 1], [0, 0]], atol=1e-6)
    assert "constant" in str(a["flat"])
    assert_allclose(pd.DataFrame(a.predict(u)), y, rtol=1e-5)


@settings(max_examples=15)
@given(st.integers(10, 40), st.integers(1, 12), st.integers(0, 3), st.integers(0, 1000))
def test_indices_keep_their_order_on_any_small_table(n, p, digits, seed):
    rng = np.random.default_rng(seed)
    x = (3 * rng.standard_t(2, (n, p))).round(digits)
    a = anova(x, x[:, 0] * x[:, -1] + rng.standard_cauchy(n))
    assert np.isfinite(a.predict(x)).all() and covers(a.first_order_interval, a.first_order).all()
    if not a.dependent:
        assert_ordered(a)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((random(5, 2), np.ones(5)), "at least 10 rows"),
        ((random(20, 2), np.ones(19)), "one row for each of the 20 runs"),
        ((random(20, 2), np.r_[np.ones(7), np.nan, np.ones(12)]), "row 7"),
        ((random(20, 2), np.ones(20) * 1j), "complex"),
        (({"a": ["x"] * 20}, np.ones(20)), "Input 'a' is not an array of real numbers"),
        ((np.ones((20, 2)), np.arange(20)), "No input varies"),
        ((random(20, 2), np.ones(20), [UNIFORM]), "1 laws for 2 inputs"),
        (({"load": np.arange(20)}, np.ones(20), {"laod": UNIFORM}), "Did you mean 'load'"),
        ((random(20, 2), np.ones(20), [None, stats.uniform(0, 0.5)]), "x1 = .* outside the support"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        anova(*arguments)


@pytest.mark.filterwarnings("error")
def test_a_two_level_factorial_that_is_fitted_exactly():
    x = np.array(np.meshgrid(*[[-1, 1]] * 4)).reshape(4, -1).T
    a = uqplug.anova(x, x[:, 0] + x[:, 1] * x[:, 2])
    assert_allclose(a.total_order, [0.5, 0.5, 0.5, 0], atol=1e-6)
    assert np.isfinite([a.first_order_interval, a.total_order_interval]).all()
    assert np.isfinite(a.second_order_interval).all()
