"""The problems of the accuracy benchmark, and their reference solves."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy import linalg, special, stats

import uqplug
from uqplug.records import replacing

RESULTS = Path(__file__).resolve().parent / "results"
REFERENCE_POINTS = 30_000
_REFERENCE_SEED = 987


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with its inputs. It is scored by RMS error over deviation, or by the paper's measure E."""

    name: str
    build: Callable  # makes the model
    laws: list
    budgets: tuple = (400,)
    targets: dict = field(default_factory=dict)  # by budget
    output: str | None = None  # the one that is scored, if the model names several
    paper_measure: bool = False

    @cached_property
    def model(self):
        return self.build()

    @cached_property
    def inputs(self):
        return uqplug.Inputs.of(self.laws)

    def solve(self, points):
        """The scored output, (n, m)."""
        results = (self.model(x) for x in points)
        return np.array([np.ravel(result[self.output] if self.output else result) for result in results])

    def reference(self, count=REFERENCE_POINTS):
        """Random points of the law and their solves, kept on disk while the model gives the same."""
        points, path = (
            self.inputs.sample(count, _REFERENCE_SEED),
            RESULTS / f"reference {self.name} {count}.npy",
        )
        if path.exists():
            kept, fresh = np.load(path, mmap_mode="r"), self.solve(points[:3])
            if kept[:3].shape == fresh.shape and abs(kept[:3] - fresh).max() <= 1e-12 * abs(fresh).max():
                return points, kept
        with replacing(path) as draft:
            np.save(draft, self.solve(points))
        return points, np.load(path, mmap_mode="r")


def relative_squares(true, predicted):
    """The ratios whose mean is the paper's E, and whose variance its V: equation (49)."""
    return ((true - predicted) ** 2).sum(axis=1) / (true**2).sum(axis=1)


@cache
def poisson(name, cells, modes=5, amplitude=1.2, length=None, budgets=(), targets=()):
    """The paper's problem, or with `length` that of the covariance exp(-(|dx| + |dy|) / length)."""

    def build():
        from uqplug.models.poisson import Poisson

        covariance = uqplug.Exponential(length, separable=True) if length else None
        return Poisson(cells, modes, amplitude, covariance=covariance)

    return Problem(name, build, [stats.norm()] * modes, budgets, dict(targets), "u", paper_measure=True)


def formula(name, function, laws, budgets=(400,)):
    return Problem(name, lambda: function, laws, budgets)


def between(*ranges):
    return [stats.uniform(low, high - low) for low, high in ranges]


def oblique(u):
    return (u - 0.5) @ [1, 0.6, 0.3, 0.15, 0.08, 0.04]


def ishigami(x):
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def sobol_g(u):
    a = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    return np.prod((abs(4 * u - 2) + a) / (1 + a))


def borehole(x):
    well, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = x
    logarithm = np.log(reach / well)
    resistance = 1 + 2 * length * upper_flow / (logarithm * well**2 * conductivity) + upper_flow / lower_flow
    return 2 * np.pi * upper_flow * (upper_head - lower_head) / (logarithm * resistance)


def equation_43(u):
    return (7 / 6) ** 6 * np.prod(u ** (1 / 6), axis=-1)


CUBE = [stats.uniform()] * 6
BOREHOLE_RANGES = between(
    (0.05, 0.15),
    (100, 50_000),
    (63_070, 115_600),
    (990, 1110),
    (63.1, 116),
    (700, 820),
    (1120, 1680),
    (9855, 12_045),
)

FIELDS = [
    poisson("P5", 24, 5, 1.2, None, (100, 200, 391, 1564), ((391, 1e-6), (1564, 1e-8))),
    poisson("P20", 24, 20, 1.0, 0.5, (100, 200, 391, 1564), ((391, 3.5e-4), (1564, 8e-5))),
    poisson("P50", 24, 50, 1.0, 0.3, (391, 1564), ((391, 2.4e-3), (1564, 7.5e-4))),
]
SCALARS = [
    formula("kink", lambda u: abs(oblique(u) - 0.1), CUBE, (100, 200, 400)),
    formula("front", lambda u: np.tanh(12 * (oblique(u) - 0.1)), CUBE),
    formula("ridge", lambda u: 1 / np.sqrt(oblique(u) ** 2 + 0.02), CUBE),
    formula("ishigami", ishigami, between((-np.pi, np.pi)) * 3),
    formula("sobol-g", sobol_g, [stats.uniform()] * 8),
    formula("borehole", borehole, BOREHOLE_RANGES, (100, 200, 400)),
    formula("equation-43", equation_43, CUBE),
]

LINE = np.linspace(0, 1, 300)


def rod(source, left, right, log_conductivity):
    """-(a u')' = f on LINE, integrated twice."""
    resistance = np.exp(-log_conductivity)
    fall, total = np.cumsum(np.cumsum(source) * resistance) / len(LINE) ** 2, np.cumsum(resistance)
    return left - fall + (right - left + fall[-1]) * total / total[-1]


def cosine_field(xi, decay):
    k = np.arange(1, len(xi) + 1)
    return (xi / k**decay) @ np.cos(np.pi * np.outer(k - 1, LINE))


def signed_rod(x):
    return rod(40 * np.sin(2 * np.pi * LINE), 0.3 * x[0], 0, 0.6 * cosine_field(x[1:], 1))


def helmholtz(x):
    """A damped wave between its first two resonances."""
    wavenumber = x[0] * (1 + 0.08 * cosine_field(x[1:], 1))
    bands = np.full((3, len(LINE)), -1, dtype=complex)
    bands[1] = 2 - (1 + 0.2j) * (wavenumber / len(LINE)) ** 2
    return linalg.solve_banded((1, 1), bands, np.exp(-50 * (LINE - 0.3) ** 2)).real


def moving_front(x):
    return x[2] * np.tanh((LINE - x[0]) / x[1]) + x[3] * LINE


def oscillator(x):
    """The free motion of a damped spring, over about three periods."""
    mass, stiffness, damping, start = x
    decay, time = damping / (2 * mass), 20 * LINE
    frequency = np.sqrt(stiffness / mass - decay**2)
    return (
        start
        * np.exp(-decay * time)
        * (np.cos(frequency * time) + decay / frequency * np.sin(frequency * time))
    )


def cantilever(x):
    modulus, load, width, height, length = x
    return 4 * load * length**3 / (modulus * width * height**3)


def margin(x):
    """Strength less stress, which changes sign."""
    strength, load, area, moment = x
    return strength - load / area - moment / area**1.5


def noisy_borehole(x):
    """With noise of 1% of the deviation, which is the same whenever the point is."""
    return borehole(x) + 0.45 * special.ndtri((zlib.crc32(x.tobytes()) + 0.5) / 2**32)


def lognormal(median, sigma):
    return stats.lognorm(sigma, scale=median)


NORMAL = stats.norm()
TWO_MODES = stats.Mixture([stats.Normal(mu=-1, sigma=0.3), stats.Normal(mu=1, sigma=0.4)], weights=[0.4, 0.6])
FURTHER = [
    formula("signed-field", signed_rod, [NORMAL] * 9),
    formula("helmholtz", helmholtz, [stats.uniform(4, 1.5), *[NORMAL] * 5]),
    formula(
        "moving-front", moving_front, [stats.beta(4, 4), lognormal(0.05, 0.2), stats.norm(1, 0.1), NORMAL]
    ),
    formula(
        "time-series", oscillator, [lognormal(1, 0.05), lognormal(1, 0.1), *between((0.1, 0.3), (0.5, 1.5))]
    ),
    formula(
        "log-normal", cantilever, [*map(lognormal, (2e11, 1e3, 0.1, 0.2, 3), (0.1, 0.6, 0.1, 0.15, 0.05))]
    ),
    formula(
        "margin",
        margin,
        [stats.weibull_min(8, scale=6), stats.gumbel_r(2, 0.4), lognormal(1, 0.2), stats.gamma(2)],
    ),
    formula(
        "beta",
        lambda u: 1 / (1 + u @ [3, 2, 1, 1, 0.5]) ** 2,
        [stats.beta(0.5, 0.5), stats.beta(2, 8)] * 2 + CUBE[:1],
    ),
    formula(
        "heavy-tails", lambda x: x[0] + np.arctan(x[1] * x[2]), [stats.t(5), stats.t(3), stats.laplace()]
    ),
    formula(
        "two-modes", lambda x: np.sin(x[0] + 0.5 * x[1]) * x[2], [TWO_MODES, TWO_MODES, stats.triang(0.3, 1)]
    ),
    formula(
        "100-inputs",
        lambda xi: rod(np.ones(300), 0, 0, 0.5 * cosine_field(xi, 1))[100],
        [NORMAL] * 100,
        (1000,),
    ),
    formula("100-few-active", lambda u: ishigami(u[[17, 58, 93]]), between((-np.pi, np.pi)) * 100, (1000,)),
    formula("noisy", noisy_borehole, BOREHOLE_RANGES),
    formula("jump", lambda u: np.exp(u[2]) + (u[0] + 0.5 * u[1] > 0.8), CUBE[:4]),
    formula("contact", lambda x: max(x @ [1, 0.5, 0.3, 0.1] - 1, 0) ** 1.5, [NORMAL] * 4),
    formula("hidden-product", lambda x: x[0] * x[1] * x[2] + 0.3 * x[3], [NORMAL] * 6),
    formula("peak", lambda u: np.exp(-12 * np.sum((u - [0.3, 0.7, 0.6, 0.4]) ** 2)), CUBE[:4]),
]

GROUPS = {"fields": FIELDS, "scalars": SCALARS, "further": FURTHER}
PROBLEMS = {problem.name: problem for group in GROUPS.values() for problem in group}
