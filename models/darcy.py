"""Steady Darcy flow to a well in a confined aquifer, in metres and seconds.

div(T grad s) = 0 for the drawdown s, which is uncertain in the well and 0 at a distance of 100 m. The
transmissivity T is a log-normal field.
"""

import ufl
from dolfinx import default_scalar_type, fem
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from scipy import stats

from uqplug import LogNormalField, Matern, Model, meshes
from uqplug.fenicsx import attach, read_mesh, safe_form_cache

DIRECT = {"ksp_type": "preonly", "pc_type": "cholesky", "pc_factor_mat_solver_type": "mumps"}


@safe_form_cache()
def setup(
    comm: MPI.Comm, median: float = 1e-3, sigma: float = 0.8, length: float = 60.0, modes: int = 12
) -> Model:
    """The outputs are the `drawdown` field, the pumping `rate`, and the drawdown `observed` 20 m away."""
    domain = read_mesh(meshes.AQUIFER, comm)
    space = fem.functionspace(domain.mesh, ("Lagrange", 1))
    in_well, far_away = (fem.Constant(domain.mesh, default_scalar_type(value)) for value in (5, 0))
    conditions = [
        fem.dirichletbc(value, fem.locate_dofs_topological(space, 1, domain.facets(tag)), space)
        for tag, value in (("well", in_well), ("outer", far_away))
    ]

    transmissivity = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))
    s, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    recharge = fem.Constant(domain.mesh, default_scalar_type(0))
    problem = LinearProblem(
        transmissivity * ufl.inner(ufl.grad(s), ufl.grad(v)) * ufl.dx,
        ufl.inner(recharge, v) * ufl.dx,
        bcs=conditions,
        petsc_options_prefix="darcy_",
        petsc_options=DIRECT,
    )

    # By Green's identity. This converges at twice the order of the flux through the well's wall.
    rate = transmissivity * ufl.inner(ufl.grad(problem.u), ufl.grad(problem.u)) / in_well * ufl.dx
    field = LogNormalField(Matern(length), sigma, median=median, modes=modes)
    return attach(
        problem,
        inputs={"transmissivity": (transmissivity, field), "well_drawdown": (in_well, stats.uniform(4, 2))},
        outputs={"drawdown": problem.u, "rate": rate, "observed": (problem.u, (20, 0))},
    )
