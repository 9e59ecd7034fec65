"""Log-normal diffusion on the unit square: the elliptic problem of the CVT-HDMR paper, section 4.2.

-div(a grad u) = 4 + sin(2 pi x) sin(4 pi y), with u = 0 on the boundary and a = exp(amplitude * g) / 10.
"""

from typing import Any

import ufl
from dolfinx import default_scalar_type, fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

from uqplug import Covariance, Gaussian, LogNormalField
from uqplug.errors import check_count
from uqplug.fenicsx import AttachedModel, safe_form_cache

DIRECT = {"ksp_type": "preonly", "pc_type": "cholesky", "pc_factor_mat_solver_type": "mumps"}


class Poisson(AttachedModel):
    """P1 elements on `cells` x `cells` squares, each cut in two.

    The inputs are the first `modes` modes of g, whose covariance is exp(-r^2 / 0.5) unless given. The outputs
    are the field `u`, on `self.space`, its `integral`, and its value at the `centre`.
    """

    @safe_form_cache()
    def __init__(
        self,
        cells: int = 64,
        modes: int = 5,
        amplitude: float = 1.2,
        comm: MPI.Comm = MPI.COMM_SELF,
        covariance: Covariance | None = None,
    ) -> None:
        check_count("cells", cells, 2)
        self._options = (cells, modes, amplitude, MPI.COMM_SELF, covariance)
        field = LogNormalField(covariance or Gaussian(length=0.5), sigma=amplitude, median=0.1, modes=modes)

        square = mesh.create_unit_square(comm, cells, cells)
        self.space = space = fem.functionspace(square, ("Lagrange", 1))
        square.topology.create_connectivity(1, 2)
        boundary = fem.locate_dofs_topological(space, 1, mesh.exterior_facet_indices(square.topology))

        a, u, v = fem.Function(space), ufl.TrialFunction(space), ufl.TestFunction(space)
        x, y = ufl.SpatialCoordinate(square)
        source = 4 + ufl.sin(2 * ufl.pi * x) * ufl.sin(4 * ufl.pi * y)
        problem = LinearProblem(
            a * ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx,
            ufl.inner(source, v) * ufl.dx,
            bcs=[fem.dirichletbc(default_scalar_type(0), boundary, space)],
            petsc_options_prefix="poisson_",
            petsc_options=DIRECT,
        )
        outputs = {"u": problem.u, "integral": problem.u * ufl.dx, "centre": (problem.u, (0.5, 0.5))}
        super().__init__(problem, inputs={"a": (a, field)}, outputs=outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._options  # each process of an executor builds its own


def setup(comm: MPI.Comm, cells: int = 64, modes: int = 5, amplitude: float = 1.2) -> Poisson:
    return Poisson(cells, modes, amplitude, comm)
