import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

from uqplug.fenicsx.script import literals
from uqplug.fenicsx.script.patches import Patches


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_one_compiled_form_serves_all_values_exponents_and_thresholds_too(dtype):
    modules = set()
    with Patches() as patches:
        literals.install(patches)
        for factor, power, edge in [(1.5, 2.5, 0.25), (0.7, 3.5, 0.5), (9.0, 4.5, 0.75)]:
            domain = mesh.create_unit_interval(MPI.COMM_SELF, 8)
            (x,) = ufl.SpatialCoordinate(domain)
            integrand = factor * ((1 + x) ** power).dx(0) + ufl.conditional(x < edge, 3.0, 0)
            form = fem.form(integrand * ufl.dx(degree=8), dtype=dtype)
            assert fem.assemble_scalar(form) == pytest.approx(factor * (2**power - 1) + 3 * edge, rel=1e-12)
            modules.add(form.module.__name__)
    assert len(modules) == 1
    assert fem.form.__name__ == "form"
