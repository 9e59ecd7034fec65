"""Log-normal diffusion on your own mesh, with boundary conditions by tag.

-div(a grad u) = source, with u given on the `dirichlet` boundaries, a du/dn on the `neumann` ones, and no
flux through the rest. With neither given, u = 0 on the whole boundary.

    uqplug run poisson_mesh --set mesh=part.msh --set dirichlet=inlet:1,outlet:0
"""

from pathlib import Path

import numpy as np
import ufl
from dolfinx import default_scalar_type, fem
from dolfinx.fem.petsc import LinearProblem
from dolfinx.mesh import exterior_facet_indices
from mpi4py import MPI

from uqplug import InputError, LogNormalField, Matern, Model, meshes
from uqplug.fenicsx import attach, read_mesh, safe_form_cache

DIRECT = {"ksp_type": "preonly", "pc_type": "cholesky", "pc_factor_mat_solver_type": "mumps"}


@safe_form_cache()
def setup(
    comm: MPI.Comm,
    mesh: Path = meshes.L_SHAPE,
    facets: Path | None = None,
    dirichlet: dict[str, float] | None = None,
    neumann: dict[str, float] | None = None,
    source: float = 1.0,
    median: float = 1.0,
    sigma: float = 0.5,
    length: float | tuple[float, ...] | None = None,
    nu: float = 1.5,
    modes: int = 10,
) -> Model:
    """`a` has a Matern covariance, whose `length` is 0.3 of the mesh's longest side unless given."""
    if neumann and not dirichlet:
        raise InputError("Fluxes alone do not determine u. Give its value on one boundary, with dirichlet.")
    dirichlet, neumann = dirichlet or {}, neumann or {}
    domain = read_mesh(mesh, comm, facets)
    space = fem.functionspace(domain.mesh, ("Lagrange", 1))
    dx = ufl.dx(domain.mesh)

    def constant(value: float) -> fem.Constant:
        return fem.Constant(domain.mesh, default_scalar_type(value))

    def fix(value: float, where: np.ndarray) -> fem.DirichletBC:
        dofs = fem.locate_dofs_topological(space, domain.mesh.topology.dim - 1, where)
        return fem.dirichletbc(constant(value), dofs, space)

    conditions = [fix(value, domain.facets(tag)) for tag, value in dirichlet.items()]
    a, u, v = fem.Function(space), ufl.TrialFunction(space), ufl.TestFunction(space)
    load = ufl.inner(constant(source), v) * dx
    for flux, ds in zip(neumann.values(), domain.ds(*neumann), strict=True):
        load += ufl.inner(constant(flux), v) * ds
    problem = LinearProblem(
        a * ufl.inner(ufl.grad(u), ufl.grad(v)) * dx,
        load,
        bcs=conditions or [fix(0, exterior_facet_indices(domain.mesh.topology))],
        petsc_options_prefix="poisson_mesh_",
        petsc_options=DIRECT,
    )

    covariance = Matern(0.3 * domain.size if length is None else length, nu)
    gradient = ufl.grad(problem.u)
    return attach(
        problem,
        inputs={"a": (a, LogNormalField(covariance, sigma, median=median, modes=modes))},
        outputs={
            "u": problem.u,
            "integral": problem.u * dx,
            "energy": a * ufl.inner(gradient, gradient) * dx,
        },
    )
