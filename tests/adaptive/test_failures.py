"""What the default fit does about failed solves."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqplug

NORMALS = [stats.norm()] * 3


def smooth(x):
    return np.sin(x[0]) + np.exp(0.3 * x[1]) * x[2]


def half_fails(x):
    return np.nan if x[0] > x[1] else x[0] + x[1] ** 2


@pytest.mark.parametrize("call", [0, 1, 14, 20, 40, 70])
def test_one_failed_solve_is_gone_around_and_listed(call):
    calls = []

    def model(x):
        calls.append(x)
        if len(calls) == call + 1:
            raise uqplug.SolveError("diverged")
        return smooth(x)

    s = uqplug.fit(model, NORMALS, budget=200, rng=0)
    (failure,) = s.failures
    assert_allclose(failure.point, calls[call])
    assert "diverged" in failure.cause
    x = s.inputs.sample(500, rng=1)
    assert np.sqrt(np.mean((s(x) - smooth(x.T)) ** 2)) < 1e-4


def test_a_far_tail_that_fails_is_gone_around():
    s = uqplug.fit(lambda x: np.inf if x[0] > 3 else smooth(x), NORMALS, budget=200, rng=0)
    assert s.failures and s.failed_share < 0.01
    x = np.clip(s.inputs.sample(500, rng=1), -3, 3)
    assert np.sqrt(np.mean((s(x) - smooth(x.T)) ** 2)) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_failures_of_real_probability_stop_the_build_and_are_placed(seed):
    with pytest.raises(uqplug.SolveError, match=r"a is high.*continue") as error:
        uqplug.fit(half_fails, {"a": stats.uniform(), "b": stats.uniform()}, budget=400, rng=seed)
    assert 40 <= int(re.search(r"About (\d+)%", str(error.value))[1]) <= 60


def test_going_on_states_the_share_that_failed():
    s = uqplug.fit(half_fails, [stats.uniform()] * 2, budget=200, on_failure="continue", rng=0)
    assert s.failed_share == pytest.approx(0.5, abs=0.1)
    assert "failed" in s.caveats[0]
    x = np.sort(s.inputs.sample(200, rng=1), axis=1)
    assert_allclose(s(x), x[:, 0] + x[:, 1] ** 2, atol=0.01)


def test_a_model_that_always_fails_stops_after_one_batch():
    with pytest.raises(uqplug.SolveError, match="16 of 16"):
        uqplug.fit(lambda x: np.nan, NORMALS, budget=400, on_failure="continue", rng=0)
