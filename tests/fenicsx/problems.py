"""Small problems with known answers. They share few forms, so that few are compiled."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from mpi4py import MPI
from scipy import stats

import uqplug

LAW = stats.uniform(0.5, 1)
FIELD = uqplug.LogNormalField(uqplug.Gaussian(0.5), sigma=1, modes=3)
LU = {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"}
PREFIXES = (f"problem{number}_" for number in count())  # options stay in PETSc's database, by prefix


def rod(comm=MPI.COMM_SELF, cells=6, options=LU, domain=None):
    """-div(kappa grad u) + wind . grad u = load on the unit square; u = 0 at x = 0 and u = end at x = 1.

    Without wind, and for a uniform kappa, the nodal values are those of `exact`.
    """
    domain = domain or mesh.create_unit_square(comm, cells, cells)
    V = fem.functionspace(domain, ("P", 2))
    kappa = fem.Function(fem.functionspace(domain, ("DG", 0)))
    kappa.x.array[:] = 1
    load, end, wind = fem.Constant(domain, 1.0), fem.Constant(domain, 0.0), fem.Constant(domain, (0.0, 0.0))
    u, v = ufl.TrialFunction(V), ufl.TestFunction(V)
    a = (kappa * ufl.dot(ufl.grad(u), ufl.grad(v)) + ufl.dot(wind, ufl.grad(u)) * v) * ufl.dx
    L = load * v * ufl.dx
    left, right = (fem.locate_dofs_geometrical(V, lambda x, at=at: np.isclose(x[0], at)) for at in (0, 1))
    bcs = [fem.dirichletbc(0.0, left, V), fem.dirichletbc(end, right, V)]
    problem = LinearProblem(a, L, bcs=bcs, petsc_options=options, petsc_options_prefix=next(PREFIXES))
    uh = problem.u
    return SimpleNamespace(**locals(), integral=uh * ufl.dx)


def exact(x, kappa=1.0, load=1.0, end=0.0):
    return load / kappa * x * (1 - x) / 2 + end * x


def bratu(comm=MPI.COMM_SELF, **options):
    """-u'' = heat exp(u) with zero ends. It has no solution for heat above 3.51."""
    domain = mesh.create_unit_interval(comm, 200)
    V = fem.functionspace(domain, ("P", 1))
    uh, v, heat = fem.Function(V), ufl.TestFunction(V), fem.Constant(domain, 1.0)
    F = (uh.dx(0) * v.dx(0) - heat * ufl.exp(uh) * v) * ufl.dx
    ends = fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0] * (1 - x[0]), 0))
    bcs = [fem.dirichletbc(0.0, ends, V)]
    problem = NonlinearProblem(
        F, uh, bcs=bcs, petsc_options=LU | options, petsc_options_prefix=next(PREFIXES)
    )
    return SimpleNamespace(**locals())


def decay(comm=MPI.COMM_SELF):
    """One implicit step of du/dt = -rate u + source, from u = 1."""
    domain = mesh.create_unit_interval(comm, 8)
    V = fem.functionspace(domain, ("P", 1))
    old, dt = fem.Function(V), 0.125
    old.x.array[:] = 1
    rate, source = fem.Constant(domain, 1.0), fem.Constant(domain, 0.0)
    u, v = ufl.TrialFunction(V), ufl.TestFunction(V)
    a, L = (1 + dt * rate) * u * v * ufl.dx, (old + dt * source) * v * ufl.dx
    problem = LinearProblem(a, L, petsc_options=LU, petsc_options_prefix=next(PREFIXES))
    return SimpleNamespace(**locals())
