"""Gaussian and log-normal random fields, driven by a few standard normal inputs."""

from collections.abc import Callable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.fields.covariances import Covariance, is_positive, label
from uqplug.fields.karhunen_loeve import MAX_MODES, Modes, expand
from uqplug.fields.quadrature import Rule, as_points

Profile = float | Callable[[Floats], ArrayLike]  # a number, or a function of x[0], x[1], ...

DEFAULT_SHARE = 0.95


class RandomField:
    """A function of the Gaussian field g = sigma * sum_i sqrt(eigenvalue_i) * mode_i(x) * xi_i.

    `sigma`, `mean` and `median` are numbers, or functions of position as DOLFINx interpolates them. The sum
    has `modes` terms, or as many as keep `share` of the covariance's variance: 0.95 if neither is given.
    """

    positive = False

    def __init__(
        self,
        covariance: Covariance,
        sigma: Profile = 1.0,
        *,
        mean: Profile | None = None,
        median: Profile | None = None,
        modes: int | None = None,
        share: float | None = None,
    ) -> None:
        if not isinstance(covariance, Covariance):
            raise InputError(
                f"A random field needs a covariance, not {covariance!r}. Give Matern(length=...), "
                "Gaussian(length=...), Exponential(length=...) or Covariance(function)."
            )
        if mean is not None and median is not None:
            raise InputError("Give the field a mean or a median, not both.")
        for name, profile in (("mean", mean), ("median", median)):
            if profile is not None:
                _check_profile(name, profile, self.positive)
        _check_profile("sigma", sigma, positive=True)
        _check_truncation(modes, share)
        self.covariance, self.sigma, self.mean, self.median = covariance, sigma, mean, median
        self.modes = None if modes is None else int(modes)
        self.share = DEFAULT_SHARE if modes is None and share is None else share

    def expand(self, points: ArrayLike, weights: ArrayLike, count: int | None = None) -> Modes:
        """The modes on a domain, given as points, (n, d), and the volume that each stands for, (n,).

        A `count` takes the place of the field's own number of modes or share.
        """
        return expand(self.covariance, Rule.of(points, weights), count or self.modes, self.share or 1.0)

    def at(self, modes: Modes, points: ArrayLike) -> Callable[[ArrayLike], Floats]:
        """The field at n positions, as a quick function from xi, (..., k), to values, (..., n)."""
        x = as_points(points)
        basis = modes(x)
        basis *= np.sqrt(modes.eigenvalues)
        basis *= _evaluate("sigma", self.sigma, x, positive=False)[:, None]
        name, centre = ("median", self.median) if self.mean is None else ("mean", self.mean)
        return self._realizer(basis, None if centre is None else _evaluate(name, centre, x, self.positive))

    def _realizer(self, basis: Floats, centre: Floats | None) -> Callable[[ArrayLike], Floats]:
        """The field as a function of xi, where g is `basis @ xi` and `centre` the mean or median given."""
        raise NotImplementedError

    def __repr__(self) -> str:
        options = (
            f"{name}={label(value)}" for name, value in list(vars(self).items())[1:] if value is not None
        )
        return f"{type(self).__name__}({self.covariance!r}, {', '.join(options)})"


class GaussianField(RandomField):
    """mean + g, where `sigma` is the deviation of g before truncation. The mean is 0 unless given."""

    def _realizer(self, basis: Floats, centre: Floats | None) -> Callable[[ArrayLike], Floats]:
        mean = 0.0 if centre is None else centre
        return lambda xi: mean + np.asarray(xi) @ basis.T


class LogNormalField(RandomField):
    """median * exp(g), where `sigma` is the deviation of the logarithm. The median is 1 unless given.

    With `mean`, the median is set so that the truncated field has exactly that mean at every position.
    """

    positive = True

    def _realizer(self, basis: Floats, centre: Floats | None) -> Callable[[ArrayLike], Floats]:
        log_median = 0.0 if centre is None else np.log(centre)
        if self.mean is not None:
            log_median = log_median - np.einsum("ik,ik->i", basis, basis) / 2
        return lambda xi: np.exp(log_median + np.asarray(xi) @ basis.T)


def _check_profile(name: str, profile: Profile, positive: bool) -> None:
    finite = isinstance(profile, Real) and np.isfinite(float(profile))
    if not (callable(profile) or (is_positive(profile) if positive else finite)):
        kind = "a positive number" if positive else "a number"
        raise InputError(f"The field's {name} must be {kind} or a function of position, not {profile!r}.")


def _check_truncation(modes: int | None, share: float | None) -> None:
    if modes is not None and share is not None:
        raise InputError("Give the field a number of modes or a share of the variance, not both.")
    if modes is not None and not (isinstance(modes, Integral) and 1 <= modes <= MAX_MODES):
        raise InputError(
            f"modes must be a whole number from 1 to {MAX_MODES}, not {modes!r}. "
            "To keep a share of the variance, write share=0.95."
        )
    if share is not None and not (is_positive(share) and share <= 1):
        raise InputError(f"share must be above 0 and at most 1, such as 0.95, not {share!r}.")


def _evaluate(name: str, profile: Profile, points: Floats, positive: bool) -> Floats:
    values = np.asarray(profile(points.T) if callable(profile) else profile, dtype=float)
    if values.shape not in ((), (len(points),)):
        raise InputError(
            f"The field's {name} returned shape {values.shape} for {len(points)} positions. "
            "Return one number for each, from the coordinates x[0], x[1], ..."
        )
    values = np.broadcast_to(values, len(points))
    bad = np.flatnonzero(~np.isfinite(values) | (positive & (values <= 0)))
    if len(bad):
        raise InputError(
            f"The field's {name} is {values[bad[0]]:.6g} at {points[bad[0]].round(9).tolist()}. "
            f"It must be {'positive' if positive else 'finite'} everywhere."
        )
    return values
