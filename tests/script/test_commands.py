"""`uqplug run` and `uqplug check` on scripts, under real mpirun."""

# ruff: noqa: RUF001
import os
import re
import signal
import sys
from pathlib import Path

import launch
import numpy as np
import pytest
from scipy.spatial import KDTree

import uqplug
from uqplug.solves.team import wait_until

DEMOS = Path(sys.prefix, "etc/conda/test-files/fenics-dolfinx/0/python/demo")
QUICK = ("--seed", 0, "--samples", 500)


def plain_run(demo, values, folder):
    """The nodes and values of `uh` from a new process, with the numbers edited in a copy of the demo."""
    text = demo.read_text()
    for name, value in values.items():
        text, edits = re.subn(f"(?m)^{name} = .*", f"{name} = {value}", text, count=1)
        assert edits
    ending = "np.savez('plain', nodes=V.tabulate_dof_coordinates(), values=uh.x.array)"
    (folder / "edited.py").write_text(f"{text}\n{ending}")
    launch.run(sys.executable, "edited.py", cwd=folder)
    with np.load(folder / "plain.npz") as saved:
        return saved["nodes"], saved["values"].reshape(len(saved["nodes"]), -1)


@pytest.mark.skipif(not DEMOS.is_dir(), reason="this DOLFINx came without its demos")
@pytest.mark.parametrize(
    ("demo", "laws", "point", "budget"),
    [
        ("helmholtz", {"k0": "uniform(12.3, 12.8)", "A": "normal(1, 0.1)"}, [12.71, 0.87], 50),
        ("elasticity", {"E": "lognormal(mean=1e9, std=1e8)", "ν": "uniform(0.25, 0.35)"}, [1.13e9, 0.27], 30),
    ],
)
def test_the_surrogate_of_an_official_demo_predicts_a_plain_run(
    tmp_path, contents, demo, laws, point, budget
):
    script, before = DEMOS / f"demo_{demo}.py", contents(DEMOS)
    vary = [f"--vary={name}={law}" for name, law in laws.items()]
    command = ("uqplug", "run", script, *vary, "--output", "uh", "--budget", budget, *QUICK)
    printed = launch.run(*command, ranks=2, cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
    assert contents(DEMOS) == before
    assert "Iteration" not in printed and "Relative" not in printed
    assert (tmp_path / "study/uh.vtu").exists()

    surrogate = uqplug.load(tmp_path / "study/surrogate.h5")["uh"]
    ((part, predicted),) = surrogate.output.space.split(surrogate([point])[0])
    nodes, solved = plain_run(script, dict(zip(laws, point, strict=True)), tmp_path)
    predicted = predicted[KDTree(part.points).query(nodes)[1]]
    assert np.linalg.norm(predicted - solved) < 2e-3 * np.linalg.norm(solved)


def test_groups_agree_with_single_ranks_and_a_changed_script_is_refused(folder):
    command = ["uqplug", "run", "poisson.py", "--output", "uh", "--output", "integral", *QUICK]
    command += ["--vary", "load=uniform(1, 2)", "--budget", 30]
    command += ["--vary", "kappa=lognormal_field(median=1, sigma=0.5, length=0.3, modes=2)"]
    launch.run(*command, "--out", "../single")
    launch.run(*command, "--out", "../groups", "--ranks-per-solve", 2, ranks=2)
    single, groups = (uqplug.load(f"../{name}/surrogate.h5") for name in ("single", "groups"))
    points = single.inputs.sample(4, 0)
    for name, values in single(points).items():
        np.testing.assert_allclose(groups(points)[name], values, rtol=1e-6, atol=1e-9)
    assert not Path("u.pvd").exists()
    assert sorted(path.suffix for path in Path("../groups/logs").iterdir()) == [".log"] * 2

    Path("poisson.py").write_text(Path("poisson.py").read_text().replace("/ 5", "/ 6"))
    refused = launch.run(*command, "--out", "../single", check=False)
    assert refused.returncode and "script" in refused.stderr


GROUP = """
import contextlib, numpy as np
from mpi4py import MPI
from scipy import stats
from uqplug.fenicsx.script.model import ScriptModel

def spare_communicators():
    taken = []
    with contextlib.suppress(MPI.Exception):
        while len(taken) < 3000:
            taken.append(MPI.COMM_SELF.Dup())
    return len([comm.Free() for comm in taken])

model = ScriptModel("script.py", {"a": stats.uniform(1, 1)}, ["y"], comm=MPI.COMM_WORLD, folder="../study")
with contextlib.closing(model):
    model.prepare()
    before = spare_communicators()
    for a in np.linspace(1, 2, 25):
        assert np.isclose(model([a])["y"], 5 / a)
    print(f"lost {before - spare_communicators()};")  # in one piece, or the ranks' words may mix
"""
MONITORED = """
import dolfinx.la.petsc
from dolfinx import fem, la, mesh
from mpi4py import MPI
from petsc4py import PETSc
def main(a=1.0):
    domain = mesh.create_unit_interval(MPI.COMM_WORLD, 4)
    b = la.petsc.create_vector([(fem.functionspace(domain, ("P", 1)).dofmap.index_map, 1)])
    b.set(1)
    A = PETSc.Mat().createConstantDiagonal([b.sizes] * 2, a, domain.comm)
    PETSc.Options()["ksp_monitor"] = None
    solver, x = PETSc.KSP().create(domain.comm), b.copy()
    solver.setFromOptions()
    solver.setOperators(A)
    solver.getPC().setType("none")
    solver.solve(b, x)
    solver.view()
    return x.sum()
y = main()
"""


def test_a_group_loses_nothing_to_a_script_that_monitors_and_destroys_nothing(folder):
    Path("script.py").write_text(MONITORED)
    printed = launch.run(sys.executable, "-c", GROUP, ranks=2).stdout
    assert re.findall(r"lost (\d+)", printed) == ["0", "0"]
    assert "KSP Residual norm" in Path("../study/script.log").read_text()


def test_a_group_stops_before_a_leak_uses_up_the_communicators(folder):
    leak = "from mpi4py import MPI\na = 1.0\ny = 5 / a\n[MPI.COMM_WORLD.Dup() for _ in range(100)]"
    Path("script.py").write_text(leak)
    ended = launch.run(sys.executable, "-c", GROUP, ranks=2, check=False)
    assert ended.returncode == 1 and "run the same command again" in ended.stderr


def test_check_lists_names_and_doubts(folder, contents):
    with Path("poisson.py").open("a") as script:
        script.write("jitter = np.random.rand()\nopen('notes.txt', 'w').close()\n")
        script.write("def twice(u):\n    return 2 * u\ntwice(uh)\n")
    before = contents(folder)
    variable, readable, remarks = launch.run("uqplug", "check", "poisson.py", "--", 4).stdout.split("\n\n")
    names = [[line.split()[0] for line in part.splitlines()[1:]] for part in (variable, readable)]
    assert {"L", "load", "wall", "kappa"} <= set(names[0]) and "peak" not in names[0]
    assert {"uh", "integral", "peak"} <= set(names[1]) and not {"load", "twice.u"} & set(names[1])
    assert re.search(r"cells +4 +line 11", variable)
    assert "Two runs differ in jitter" in remarks and "writes notes.txt, u.pvd" in remarks
    assert contents(folder) == before


def test_a_group_varies_what_the_script_sets_on_one_rank_only(folder):
    Path("script.py").write_text("""
from dolfinx import fem, mesh
from mpi4py import MPI
line = mesh.create_unit_interval(MPI.COMM_WORLD, 20)
k = fem.Function(fem.functionspace(line, ("DG", 0)))
k.x.array[mesh.locate_entities(line, 1, lambda x: x[0] < 0.11)] = 50
if line.comm.rank == 0:
    a = 1.0
    y = 3 * a
""")
    law = "k=gaussian_field(mean=1, std=0.1, length=1, modes=1)"
    command = ["uqplug", "run", "script.py", "--vary", law, "--output", "k", "--budget", 20, *QUICK]
    command += ["--vary", "a=uniform(1, 2)", "--output", "y"]
    launch.run(*command, "--ranks-per-solve", 2, ranks=2, timeout=90)
    predicted = uqplug.load("study/surrogate.h5")([[0, 1.2]])
    np.testing.assert_allclose(predicted["k"], 1, rtol=1e-4)
    np.testing.assert_allclose(predicted["y"], 3.6, rtol=1e-4)


def test_a_killed_job_leaves_no_temporary_folder(folder, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    Path("script.py").write_text("import time\na = y = 1.0\ntime.sleep(100)")
    command = ("uqplug", "run", "script.py", "--vary", "a=uniform(1, 2)", "--output", "y")
    log = Path("study/logs/script-0.log")
    with launch.start(*command, env={"TMPDIR": str(scratch)}) as job:
        assert wait_until(lambda: log.exists() and "===" in log.read_text(), 90)
        assert list(scratch.glob(".uqplug-*"))
        os.killpg(job.pid, signal.SIGKILL)
    assert wait_until(lambda: not list(scratch.glob(".uqplug-*")), 30)
