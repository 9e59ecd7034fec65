"""A 3D elastic aluminium bracket with a random modulus, in metres and newtons.

It is clamped where its mesh is tagged `wall`, and pulled down by a load spread over its `tip`.
"""

from pathlib import Path

import numpy as np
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
    comm: MPI.Comm,
    mesh: Path = meshes.BRACKET,
    mean: float = 70e9,
    sigma: float = 0.1,
    length: float = 0.04,
    modes: int = 6,
) -> Model:
    """The outputs are the `displacement` and `von_mises` fields, and the tip's mean `deflection`."""
    domain = read_mesh(mesh, comm)
    space = fem.functionspace(domain.mesh, ("Lagrange", 2, (3,)))  # P1 is far too stiff in bending
    wall = fem.locate_dofs_topological(space, 2, domain.facets("wall"))
    (tip,) = domain.ds("tip")

    modulus = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))
    ratio, load, area = (fem.Constant(domain.mesh, default_scalar_type(value)) for value in (0.33, 500, 1))
    area.value = comm.allreduce(fem.assemble_scalar(fem.form(1 * tip)))

    def stress(u: ufl.core.expr.Expr) -> ufl.core.expr.Expr:
        strain = ufl.sym(ufl.grad(u))
        return modulus / (1 + ratio) * (strain + ratio / (1 - 2 * ratio) * ufl.tr(strain) * ufl.Identity(3))

    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    problem = LinearProblem(
        ufl.inner(stress(u), ufl.grad(v)) * ufl.dx,
        ufl.inner(-load / area, v[2]) * tip,
        bcs=[fem.dirichletbc(np.zeros(3, dtype=default_scalar_type), wall, space)],
        petsc_options_prefix="bracket_",
        petsc_options=DIRECT,
    )

    deviator = ufl.dev(stress(problem.u))
    return attach(
        problem,
        inputs={
            "modulus": (modulus, LogNormalField(Matern(length), sigma, mean=mean, modes=modes)),
            "poisson_ratio": (ratio, stats.uniform(0.3, 0.06)),
            "load": (load, stats.norm(500, 50)),
        },
        outputs={
            "displacement": problem.u,
            "von_mises": ufl.sqrt(1.5 * ufl.inner(deviator, deviator)),
            "deflection": -problem.u[2] / area * tip,
        },
    )
