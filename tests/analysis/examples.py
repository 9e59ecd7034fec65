"""Models whose statistics and Sobol indices are known in closed form."""

from functools import cache

import numpy as np
from scipy import sparse, stats

import uqplug
from uqplug.coding import PLAIN, Coding
from uqplug.layout import Layout
from uqplug.output import Output
from uqplug.spaces import FieldPart, OutputSpace

NORMAL = stats.norm()
ANGLES = [stats.uniform(-np.pi, 2 * np.pi)] * 3
_FIRST, _SECOND, _PAIR = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
ISHIGAMI_VARIANCE = _FIRST + _SECOND + _PAIR
ISHIGAMI_FIRST = np.array([_FIRST, _SECOND, 0]) / ISHIGAMI_VARIANCE
ISHIGAMI_PAIR = _PAIR / ISHIGAMI_VARIANCE


def ishigami(x):
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


@cache
def ishigami_surrogate(nodes=19):
    method = uqplug.CVTHDMR(anchors=[[1.0, 1.0, 1.0]], nodes=nodes, span="global")
    return uqplug.fit(ishigami, ANGLES, method=method, rng=0)


def black_box(predictor, inputs, size=1, coding=None, space=None):
    """A surrogate that is exactly this function of points (n, p), with no held-out solves."""
    shape = (size,) if size > 1 else ()
    output = Output("y", shape, predictor, coding or Coding(PLAIN, np.zeros(size)), "given", space)
    return uqplug.Surrogate(uqplug.Inputs.of(inputs), Layout({"y": shape}, False), {"y": output}, 0)


def square(cells):
    """P1 triangles on a graded grid, with their mass matrix."""
    line = np.linspace(0, 1, cells + 1) ** 1.5
    x, y = (each.ravel() for each in np.meshgrid(line, line))
    corner = np.arange(len(x)).reshape(cells + 1, -1)[:-1, :-1].ravel()
    triangles = np.vstack([corner[:, None] + [0, 1, cells + 2], corner[:, None] + [0, cells + 2, cells + 1]])
    areas = np.ptp(x[triangles], axis=1) * np.ptp(y[triangles], axis=1) / 2
    entries = np.outer(areas, 1 + np.eye(3)).ravel() / 12
    mass = sparse.csr_array((entries, (np.repeat(triangles, 3), np.tile(triangles, 3).ravel())))
    return OutputSpace(mass, (FieldPart("", np.column_stack([x, y, 0 * x]), triangles, 5),))


class LogNormal(uqplug.Model):
    """The field sign * exp(slopes . x) of three normal inputs, fixed at 2 on its left edge."""

    def __init__(self, cells=17):
        self.space = square(cells)
        x, y, _ = self.space.parts[0].points.T
        self.fixed = x == 0
        self.slopes = np.array([0.3 + 0.4 * x, 0.5 * np.sin(3 * y), 0.4 * x * y]) * ~self.fixed
        self.median = np.where(self.fixed, 2.0, np.where(y > 0.6, -1.0, 1.0))
        self.sigma = np.linalg.norm(self.slopes, axis=0)
        self.mean = self.median * np.exp(self.sigma**2 / 2)
        self.std = abs(self.mean) * np.sqrt(np.expm1(self.sigma**2))

    @property
    def inputs(self):
        return {"k": [NORMAL, NORMAL], "load": NORMAL}

    def __call__(self, x):
        u = self.median * np.exp(x @ self.slopes)
        return {"u": u, "last": u[-1]}

    def spaces(self):
        return {"u": self.space}

    def notes(self):
        return ["A note from the model."]

    def quantile(self, level):
        return self.median * np.exp(np.sign(self.median) * self.sigma * NORMAL.ppf(level))

    def closed(self, inputs):
        """The covariance of the field's mean given these inputs, (m, m)."""
        slopes = self.slopes[list(inputs)]
        return np.outer(self.mean, self.mean) * np.expm1(slopes.T @ slopes)


@cache
def log_normal():
    model = LogNormal()
    return model, uqplug.fit(model, budget=120, anchors=1, rng=0)
