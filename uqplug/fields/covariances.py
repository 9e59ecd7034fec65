"""Covariances of a field's values at two positions."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import InputError

MAX_SMOOTHNESS = 25


class Covariance:
    """Any covariance, as a function of two positions.

    As in DOLFINx, `x[0]` holds first coordinates, `x[1]` second ones, and so on. Those of `x` and `y`
    broadcast against each other: `Covariance(lambda x, y: np.minimum(x[0], y[0]))` is Brownian motion.
    """

    def __init__(self, function: Callable[[Floats, Floats], ArrayLike]) -> None:
        if not callable(function):
            raise InputError(f"Covariance takes a function of two positions, not {function!r}.")
        self.function = function

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The covariances, (n, m), between the points `x`, (n, d), and `y`, (m, d)."""
        first, second = np.broadcast_arrays(x.T[:, :, None], y.T[:, None, :])
        values = np.asarray(self.function(first, second))
        if values.shape != (len(x), len(y)) or values.dtype.kind not in "biuf":
            raise InputError(
                f"The covariance function returned {values.dtype} of shape {values.shape}, not one real "
                f"number for each pair of positions, {(len(x), len(y))}. Write it with NumPy, in terms of "
                "the coordinates x[0], x[1], ... and y[0], y[1], ..."
            )
        if not np.isfinite(values).all():
            raise InputError("The covariance function is not finite everywhere. Check it where x equals y.")
        return values.astype(float)

    def lengths(self, dimension: int) -> Floats:
        """The scale of each direction. Only the ratios matter to the expansion."""
        return np.ones(dimension)

    def __repr__(self) -> str:
        return f"Covariance({label(self.function)})"


class _Stationary(Covariance):
    """A correlation that falls with the distance r, in which each direction is measured in its `length`."""

    metric = "euclidean"

    def __init__(self, length: ArrayLike) -> None:
        given = np.atleast_1d(np.asarray(length, dtype=object))
        if given.ndim != 1 or not len(given) or not all(map(is_positive, given)):
            raise InputError(f"The length must be a positive number, or one for each direction: {length!r}.")
        self.length = float(given[0]) if len(given) == 1 else tuple(map(float, given))

    def __call__(self, x: Floats, y: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        lengths = self.lengths(x.shape[1])
        return self._correlation(cdist(x / lengths, y / lengths, self.metric))

    def _correlation(self, distance: Floats) -> Floats:
        """The correlations at distances in `metric`, which it may overwrite."""
        return np.exp(np.negative(distance, out=distance), out=distance)

    def lengths(self, dimension: int) -> Floats:
        if isinstance(self.length, tuple) and len(self.length) != dimension:
            raise InputError(
                f"{self!r} has {len(self.length)} lengths, but the domain has {dimension} directions. "
                "Give one length, or one for each direction."
            )
        return np.full(dimension, self.length)


class Gaussian(_Stationary):
    """exp(-r^2 / 2), for infinitely smooth fields. `length` is one number, or one for each direction."""

    metric = "sqeuclidean"

    def _correlation(self, distance: Floats) -> Floats:
        distance /= 2
        return super()._correlation(distance)

    def __repr__(self) -> str:
        return f"Gaussian(length={self.length})"


class Exponential(_Stationary):
    """exp(-r), for rough fields. If `separable`, r is |dx| / length + |dy| / length + ..."""

    def __init__(self, length: ArrayLike, *, separable: bool = False) -> None:
        super().__init__(length)
        self.separable = separable
        self.metric = "cityblock" if separable else "euclidean"

    def __repr__(self) -> str:
        return f"Exponential(length={self.length}{', separable=True' if self.separable else ''})"


class Matern(_Stationary):
    """The Matern correlation of sqrt(2 nu) r. It is `Exponential` at nu = 0.5, and tends to `Gaussian`."""

    def __init__(self, length: ArrayLike, nu: float = 1.5) -> None:
        super().__init__(length)
        if not (is_positive(nu) and nu <= MAX_SMOOTHNESS):
            raise InputError(
                f"Matern's nu must be above 0 and at most {MAX_SMOOTHNESS}, not {nu!r}. "
                "For a smoother field, use Gaussian."
            )
        self.nu = float(nu)

    def _correlation(self, distance: Floats) -> Floats:
        t = np.multiply(distance, np.sqrt(2 * self.nu), out=distance)
        if self.nu not in (0.5, 1.5, 2.5):
            return self._interpolate(t)
        polynomial = 1 if self.nu == 0.5 else 1 + t if self.nu == 1.5 else 1 + t * (1 + t / 3)
        return polynomial * super()._correlation(t)

    def _interpolate(self, t: Floats) -> Floats:
        """Even steps need no search, which makes this several times faster than calling the spline."""
        log_t, cubics = self._table
        position = (np.log(np.clip(t, *np.exp(log_t[[0, -2]]))) - log_t[0]) / (log_t[1] - log_t[0])
        piece = position.astype(np.intp)
        position -= piece
        values = cubics[0].take(piece)
        for coefficients in cubics[1:]:
            values *= position
            values += coefficients.take(piece)
        return values

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Cubics in log t, good to about 1e-12: the Bessel function itself is far slower."""
        from scipy.interpolate import CubicSpline
        from scipy.special import gamma, kv

        nearest = max(-16 / min(self.nu, 1), -600)  # 1 - correlation is of order t^(2 min(nu, 1))
        log_t = np.arange(nearest, 5, 1 / 512)
        t = np.exp(log_t)
        correlations = 2 * (t / 2) ** self.nu * kv(self.nu, t) / gamma(self.nu)
        return log_t, CubicSpline(np.arange(len(t)), correlations).c

    def __repr__(self) -> str:
        return f"Matern(length={self.length}, nu={self.nu})"


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def label(value: Any) -> str:
    """A number or a function, in words that are the same in every process."""
    return getattr(value, "__name__", type(value).__name__) if callable(value) else str(value)
