import sys
from contextlib import closing
from pathlib import Path

import launch
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug.errors import InputError, ModelError, SolveError
from uqplug.fenicsx.script.checking import check
from uqplug.fenicsx.script.model import ScriptModel

LAW = stats.uniform(1, 1)
CENTRE = 0.0736713  # of -laplace u = 1 on the unit square


def model_of(script, names, outputs, **options):
    vary = names if isinstance(names, dict) else dict.fromkeys(names, LAW)
    return closing(ScriptModel(script, vary, outputs, folder="../study", **options))


def written(text):
    Path("script.py").write_text(text)
    return "script.py"


def test_numbers_constants_and_functions_are_varied_without_compiling_again(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    names = ["load", "stiffness", "factor", "kappa", "wall", "rate@16"]
    with model_of("poisson.py", names, {"u": "uh", "centre": "uh(0.5, 0.5)"}, arguments=["32"]) as model:
        for point in 1 + np.random.default_rng(0).random((40, 6)):
            load, stiffness, factor, kappa, wall, rate = point
            result = model(point)
            scale = load * rate / 5 / (stiffness * factor * kappa)
            assert result["centre"] - wall == pytest.approx(CENTRE * scale, rel=2e-3)
        assert_allclose(model([0, 1.5, 1, 1, 2, 1])["u"], 2)  # no load at all
        assert result["u"].shape == (33 * 33,)
        assert model.spaces()["u"].mass.sum() == pytest.approx(1)
    assert len(list(tmp_path.glob("fenics/*.so"))) == 2  # a and L
    assert "peak" in (tmp_path / "study/script.log").read_text()


def test_a_number_a_constant_and_a_function_all_become_the_same_random_field(folder):
    field = uqplug.LogNormalField(uqplug.Gaussian(0.5), 0.5, share=0.9)
    with model_of("poisson.py", dict.fromkeys(["stiffness", "factor", "kappa"], field), ["uh"]) as model:
        assert [len(laws) for laws in model.inputs.values()] == [3, 3, 3]
        xi = [0.5, 1.5, -1]
        plain, number, constant, function = (
            model(np.kron(which, xi))["uh"] for which in np.vstack([np.zeros(3), np.eye(3)])
        )
        model.close()  # a new process takes the modes over
        assert_allclose(model(np.kron([1, 0, 0], xi))["uh"], number, rtol=1e-12)
        assert "kappa: 3 modes keep" in " ".join(model.notes())
    assert_allclose(constant, number, rtol=1e-10)
    assert np.linalg.norm(function - number) < 0.05 * np.linalg.norm(plain - number)  # DG0 against P1


def test_a_script_with_all_habits_gives_what_a_plain_run_gives(folder, contents):
    (folder / "plate/results").mkdir()
    (folder / "plate/results/T.h5").write_text("last week's results")
    before = contents(folder)
    names = {"conductivity": LAW, "args.emissivity": LAW, "params[radius]": stats.uniform(0.1, 0.2)}
    with model_of("plate/cooling.py", names, ["heat", "total"], arguments=["--steps", "3"]) as model:
        result = model([1.25, 1.5, 0.15])
    assert contents(folder) == before
    assert result["total"] == result["heat"][-1] < result["heat"][0]

    plate = folder / "plate"
    source = (plate / "cooling.py").read_text().split("    grid = pyvista")[0] + "main()"
    for old, new in {
        "import pyvista": "",
        '"TkAgg"': '"agg"',
        "gmsh.fltk.run()": "",
        ": 0.2,": ": 0.15,",
    }.items():
        source = source.replace(old, new)
    (plate / "cooling.py").write_text(source)
    (plate / "materials.py").write_text((plate / "materials.py").read_text().replace("2.0", "1.25"))
    printed = launch.run(sys.executable, "plate/cooling.py", "--steps", 3, "--emissivity", 1.5).stdout
    assert result["total"] == pytest.approx(float(printed.split("heat ")[1]), rel=1e-10)


def test_parts_of_containers_and_variables_of_classes_and_functions(folder):
    script = written("""
import dataclasses, collections, numpy as np
from dolfinx import fem, mesh
from mpi4py import MPI
@dataclasses.dataclass(frozen=True)
class Steel:
    E: float = 0
    nu: float = 0
steel = Steel()
point = collections.namedtuple("Point", "x y")(0, 0)
sizes = np.array([0, 0])
table = {}
table["a"] = (0, 0)
force = fem.Constant(mesh.create_unit_interval(MPI.COMM_WORLD, 2), (0.0, 0.0))
def scaled(by=0):
    return by
k = 0
k = k * 10
found = [steel.E, steel.nu, point.y, sizes[1], table["a"][1], force.value[1], scaled(), k / 10]
k = 4
""")
    names = ["Steel.E", "steel.nu", "point.y", "sizes[1]", "table[a][1]", "force[1]", "by", "k"]
    with model_of(script, names, ["found"]) as model:
        assert_allclose(model(np.linspace(1.1, 1.8, 8))["found"], np.linspace(1.1, 1.8, 8))
        assert model.notes() == ["The script overwrites k in line 20, so the law holds only until there."]


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("rate", "uh", "overwrites it in line 16.*rate@16"),
        ("unused", "uh", "unused has no effect"),
        ("L", "uh", "L cannot be varied with these outputs.*changes its mesh"),
        ("cells", "peak", "poisson.py, line 18: TypeError.*never a count"),
        ("V", "uh", "V cannot be varied: it is of the type FunctionSpace"),
        ("load", "u", "u cannot be an output: it is a trial or test function"),
    ],
)
def test_a_study_that_cannot_be_right_is_refused(folder, name, output, message):
    with model_of("poisson.py", [name], [output]) as model, pytest.raises(ValueError, match=message):
        model.prepare()


def test_a_length_that_changes_the_mesh_serves_for_numbers(folder):
    with model_of("poisson.py", ["L"], ["integral"], arguments=["32"]) as model:
        assert model([2.0])["integral"] == pytest.approx(3 * 0.11434, rel=5e-3)  # the torsion constant / 4


def test_a_function_that_a_time_loop_fills_is_refused_or_set_at_that_line(folder):
    script = written("""
from dolfinx import fem, mesh
from mpi4py import MPI
from petsc4py import PETSc
f = fem.Function(fem.functionspace(mesh.create_unit_interval(MPI.COMM_WORLD, 2), ("P", 1)))
solver, x, y = PETSc.KSP().create(), f.x.petsc_vec.copy(), 0.0
solver.setOperators(PETSc.Mat().createConstantDiagonal(3, 2.0))
solver.getPC().setType("none")
for step in range(2):
    f.interpolate(lambda x: step + x[0])
    solver.solve(f.x.petsc_vec, x)
    y += x.sum()
""")
    with model_of(script, ["f"], ["y"]) as model, pytest.raises(InputError, match=r"lines 9 to 12.*f@LINE"):
        model.prepare()
    with model_of(script, ["f@10"], ["y"]) as model:
        assert model([1.5])["y"] == pytest.approx(2 * 3 * 1.5 / 2)


def test_small_noise_is_noted_and_gross_noise_refused(folder):
    text = "import numpy as np\nnp.runs = getattr(np, 'runs', 0) + 1\na = 1.0\ny = a + {} * np.runs"
    with model_of(written(text.format(1e-6)), ["a"], ["y"]) as model:
        assert "No surrogate can do better" in model.notes()[0]
    with (
        model_of(written(text.format(0.1)), ["a"], ["y"]) as model,
        pytest.raises(ModelError, match="not repeat"),
    ):
        model.prepare()


def test_failures_are_told_apart_and_spoil_no_later_run(folder):
    script = written("""
import ctypes, os, signal
from petsc4py import PETSc
a = 1.0
A = PETSc.Mat().createDense(2, array=[[2.0, 1.0], [1.0, 3.0]])
x, b = A.createVecs()
b.set(a)
solver = PETSc.KSP().create()
solver.setOperators(A)
solver.setType("cg")
solver.getPC().setType("none")
solver.setTolerances(max_it=1 if a == 3 else 9)
solver.solve(b, x)
assert a != 4
if a == 5: ctypes.string_at(0)
if a == 6: {}["missing"]
try:
    if a == 7: os.kill(os.getpid(), signal.SIGINT)
except KeyboardInterrupt:
    pass
y = x.sum()
""")
    failures = {
        3: (SolveError, "DIVERGED_MAX_IT.*line 13"),
        4: (SolveError, "line 14: AssertionError.*--skip-asserts"),
        5: (SolveError, "ended by SIGSEGV|ended with the status"),
        6: (ModelError, "line 16: KeyError: 'missing'"),
        7: (ModelError, "ended by SIGINT"),
    }
    with model_of(script, ["a"], ["y"]) as model:
        model.prepare()
        for value, (kind, message) in failures.items():
            with pytest.raises(kind, match=message):
                model([value])
        assert model([1.5])["y"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    "leak",
    ["[MPI.COMM_WORLD.Dup() for _ in range(100)]", "np.ones(1_000_000)"],
    ids=["communicators", "memory"],
)
def test_a_script_that_leaks_gets_a_new_process_in_time(folder, leak):
    script = written(f"""
import os, numpy as np, psutil
from mpi4py import MPI
a = 1.0
np.kept = getattr(np, "kept", []) + [{leak}]
y = a + 0
print("process", os.getpid(), psutil.Process().memory_info().rss)
""")
    with model_of(script, ["a"], ["y"]) as model:
        assert [model([a])["y"] for a in range(1, 25)] == list(range(1, 25))
    log = Path("../study/script.log").read_text()
    processes, memory = np.array([line.split()[1:] for line in log.splitlines() if "process" in line], int).T
    assert 2 <= len(set(processes)) <= 4
    assert np.ptp(memory) < 100e6
    assert "Traceback" not in log
    assert not any(map(psutil.pid_exists, processes.tolist()))


def test_names_are_checked_before_anything_runs(folder):
    with pytest.raises(InputError, match="Did you mean 'stiffness'"):
        model_of("poisson.py", ["stifness"], ["uh"])
    with pytest.raises(InputError, match="varied twice"):
        model_of("poisson.py", ["rate", "rate@16"], ["uh"])


FUNCTION = """from dolfinx import fem, mesh
from mpi4py import MPI
line = mesh.create_unit_interval(MPI.COMM_WORLD, 8)
u = fem.Function(fem.functionspace(line, ("DG", 0)))
"""


def test_steps_without_a_solver_are_not_taken_for_the_filling_of_a_function(folder):
    script = written(FUNCTION + "u.x.array[:] = 7\nfor step in range(3):\n    u.x.array[:] *= 0.5")
    with model_of(script, ["u"], ["u"]) as model, pytest.raises(InputError, match=r"lines 6 to 7.*u@LINE"):
        model.prepare()
    with model_of(script, ["u@5"], ["u"]) as model:
        assert_allclose(model([1.6])["u"], 0.2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("k = fem.Constant(line, 1.0)\nk.value = 2", "no `.value`.*k@LINE.*line 6"),
        ("k = 1.0\nu.x.array[:2] = k", "line 6: .*make that Function the field"),
    ],
)
def test_a_field_that_is_used_as_a_number_is_refused(folder, lines, message):
    vary = {"k": uqplug.GaussianField(uqplug.Gaussian(0.5), modes=1)}
    with model_of(written(FUNCTION + lines), vary, ["u"]) as model, pytest.raises(ValueError, match=message):
        model.prepare()


def test_paths_that_the_script_computes_stay_in_the_private_view(folder, contents):
    (folder / "../results").mkdir()
    script = written(f"""
from pathlib import Path
a = 1.0
(Path("../results").resolve() / "new.txt").write_text("")
y = a * len(f"{{a:.0f}}{folder}" + "{folder}")
""")
    with model_of(script, ["a"], ["y"]) as model:
        assert model([1.0])["y"] == 1 + 2 * len(str(folder))
    assert not contents(folder / "../results")


def test_a_script_that_gives_up_with_a_plain_exit_has_failed(folder):
    text = "a = 1.0\ny = 0 * a\nif a > 3:\n    exit()\ny = 2 * a\nexit()\ny = 0"
    with model_of(written(text), ["a"], ["y"]) as model:
        shared = model.prepare()
        with pytest.raises(SolveError, match=r"exit in script\.py, line 4"):
            model([4.0])
    with model_of(written(f"# a comment is no change\n{text}"), ["a"], ["y"]) as model:
        model.prepare(shared)
        assert model([1.5])["y"] == 3


def test_attributes_of_self_are_listed_and_varied_before_others_are_derived(folder):
    script = written("""
class Beam:
    def __init__(self):
        self.E = 2.0
        self.shear = self.E / 2
    def solve(self):
        self.sag = 1 / self.E + 1 / self.shear
def sag_of(force):
    return force[1]
force = (0.0, 9.8)
beam = Beam()
beam.solve(), sag_of(force)
""")
    variable, readable, _ = check(Path(script).resolve()).split("\n\n")
    assert "self.E" in variable and "force[1]" in variable and "sag_of" not in variable
    assert "self.sag" in readable
    with model_of(script, ["beam.E"], ["sag"]) as model, pytest.raises(InputError, match="too late: Beam"):
        model.prepare()
    with model_of(script, ["E"], ["self.sag"]) as model:
        assert model([1.5])["self.sag"] == pytest.approx(2)
        assert model.notes() == []
