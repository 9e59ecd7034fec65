"""Nonlinear transient heat conduction in the unit square, by backward Euler and Newton's method.

dT/dt = div(k (1 + beta T) grad T). The plate starts at T = 0, and then its left edge is held `hot` and its
right edge at 0. The other two are insulated. The conductivity k is a log-normal field.
"""

from typing import Any

import numpy as np
import ufl
from dolfinx import default_scalar_type, fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI
from scipy import stats

from uqplug import InputError, LogNormalField, Matern, Model
from uqplug.errors import check_count
from uqplug.fenicsx import Probe, attach, safe_form_cache

NEWTON = {"snes_rtol": 1e-10, "snes_atol": 1e-12, "ksp_type": "preonly", "pc_type": "lu"}


@safe_form_cache()
def setup(
    comm: MPI.Comm,
    cells: int = 16,
    steps: int = 10,
    duration: float = 0.1,
    sigma: float = 0.3,
    length: float = 0.5,
    modes: int = 4,
) -> Model:
    """The outputs are the last `temperature` field, its integral `heat`, and the `centre` after each step."""
    check_count("cells", cells, 2)
    check_count("steps", steps, 1)
    if not duration > 0:
        raise InputError(f"The duration must be positive, not {duration}.")
    square = mesh.create_unit_square(comm, cells, cells)
    space = fem.functionspace(square, ("Lagrange", 1))
    hot, cold, beta, dt = (
        fem.Constant(square, default_scalar_type(each)) for each in (1, 0, 1, duration / steps)
    )
    conditions = [
        fem.dirichletbc(hot, fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 0)), space),
        fem.dirichletbc(cold, fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 1)), space),
    ]

    k, now, before, v = fem.Function(space), fem.Function(space), fem.Function(space), ufl.TestFunction(space)
    flux = k * (1 + beta * now) * ufl.grad(now)
    residual = (ufl.inner(now - before, v) + dt * ufl.inner(flux, ufl.grad(v))) * ufl.dx
    problem = NonlinearProblem(
        residual, now, bcs=conditions, petsc_options_prefix="heat_", petsc_options=NEWTON
    )
    centre = Probe(now, (0.5, 0.5))

    def march() -> list[Any]:
        """`attach` puts `now` and `before` back to the initial state before each call."""
        history = []
        for _ in range(steps):
            problem.solve()
            before.x.array[:] = now.x.array
            history.append(centre())
        return history

    return attach(
        march,
        inputs={
            "conductivity": (k, LogNormalField(Matern(length), sigma, modes=modes)),
            "beta": (beta, stats.uniform(0.5, 1)),
            "hot": (hot, stats.uniform(0.8, 0.4)),
        },
        outputs={"temperature": now, "heat": now * ufl.dx, "centre": lambda history: history},
    )
