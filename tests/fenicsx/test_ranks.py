"""The adapter under mpirun, and with a form cache that is empty or was left by a kill."""

import sys
from pathlib import Path

from launch import run

ATTACH = """
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI
from scipy import stats
from uqplug.fenicsx import attach

line = mesh.create_unit_interval(MPI.COMM_SELF, 4)
u = fem.Function(fem.functionspace(line, ("P", 1)))
model = attach(lambda: None, {"u": (u, stats.norm())}, u * ufl.dx)
assert abs(model([3]) - 3) < 1e-12
"""


def test_two_ranks_agree_with_one(tmp_path):
    done = run(sys.executable, Path(__file__).with_name("on_ranks.py"), tmp_path, ranks=2)
    assert done.stdout.count("finished") == 2


def test_an_empty_form_cache_on_four_ranks_and_one_left_by_a_kill(tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path)}
    run(sys.executable, "-c", ATTACH, ranks=4, env=cache)
    (source,) = tmp_path.glob("fenics/*.c")
    for file in source.parent.iterdir():
        file.unlink()
    source.touch()  # FFCx's claim on the form, which a kill leaves behind
    run(sys.executable, "-c", ATTACH, env=cache)
    assert source.with_suffix(".c.cached").exists()
