"""Varies every official DOLFINx demo that has something to vary, and compares with a plain run.

The plain run is a new process, on a copy of the demo with the number edited. Name some demos to run only
those. Demos for complex PETSc are skipped in a real build.
"""

# ruff: noqa: RUF001
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from uqplug.errors import UQPlugError
from uqplug.fenicsx.script.model import ScriptModel

DEMOS = Path(sys.prefix, "etc/conda/test-files/fenics-dolfinx/0/python/demo")


class Case(NamedTuple):
    name: str
    value: float
    line: str  # how the line that sets it begins
    edited: str
    output: str
    compared: str = ""  # an expression that both runs can give; by default the Function's array
    skip_asserts: bool = False
    needs_complex: bool = False


CONSTANT = "fem.Constant(msh, default_scalar_type(5.0))"
CASES = {
    "helmholtz": Case("k0", 11.0, "k0 = ", "k0 = 11.0", "uh"),
    "elasticity": Case("ν", 0.27, "ν = ", "ν = 0.27", "uh"),
    "biharmonic": Case("a", 5.0, "a = fem.Constant", f"a = {CONSTANT}", "uh"),
    "cahn-hilliard": Case("lmbda", 0.012, "lmbda = ", "lmbda = 0.012", "u"),
    "half-loaded-waveguide": Case("eps_d", 2.5, "eps_d = ", "eps_d = 2.5", "kz_list[0]", "kz_list[0]"),
    "mixed-topology": Case("k", 11.0, "    k = ", "    k = 11.0", "x", "x"),
    "navier-stokes": Case("Re", 30.0, "Re = ", "Re = 30.0", "u_h"),
    "poisson-matrix-free": Case("f", -5.0, "f = ", "f = fem.Constant(mesh, dtype(-5))", "u"),
    "static-condensation": Case("E", 1.2, "E, nu = ", "E, nu = 1.2, 1 / 3", "uc", skip_asserts=True),
    "stokes": Case(
        "f[1]", 0.5, "f = Constant", "f = Constant(msh, np.array([0, 0.5], PETSc.ScalarType))",
        "norm_p_0", "norm_p_0", skip_asserts=True,
    ),
    "types": Case("E", 2e6, "    E, ν = ", "    E, ν = 2e6, 0.3", "uh"),
    "axis": Case("wl0", 0.42, "wl0 = ", "wl0 = 0.42", "q_abs_fenics", "q_abs_fenics", needs_complex=True),
    "pml": Case("wl0", 0.42, "wl0 = ", "wl0 = 0.42", "Esh", needs_complex=True),
    "scattering-boundary-conditions": Case(
        "n_bkg", 1.4, "n_bkg = ", "n_bkg = 1.4", "Esh", needs_complex=True
    ),
}  # fmt: skip


def under_uqplug(script, case, compared, folder):
    law = stats.norm(case.value, 0.02 * abs(case.value))
    outputs = {"output": case.output, "compared": compared}
    model = ScriptModel(script, {case.name: law}, outputs, folder=folder, skip_asserts=case.skip_asserts)
    with closing(model):
        model.prepare()
        start = time.perf_counter()
        return model([case.value])["compared"], time.perf_counter() - start


def plainly(script, case, compared, folder):
    text, edits = re.subn(f"(?m)^{re.escape(case.line)}.*$", case.edited, script.read_text(), count=1)
    assert edits, f"{script.name} has no line {case.line}"
    if case.skip_asserts:
        text = re.sub(r"(?m)^np\.testing\.assert.*$", "", text)
    shutil.copytree(DEMOS / "data", folder / "data")
    (folder / "demo.py").write_text(f"{text}\nimport numpy\nnumpy.save('result', {compared})\n")
    command = [sys.executable, *["-O"] * case.skip_asserts, "demo.py"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return np.load(folder / "result.npy")


def is_complex():
    code = "from petsc4py import PETSc; print(PETSc.ScalarType)"
    return "complex" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


def main():
    os.environ |= {"CI": "1", "PYVISTA_OFF_SCREEN": "true"}  # with CI, Cahn-Hilliard takes 3 steps
    print(f"{'demo':31} {'varied':7} {'read':13} {'a sample':>9}  difference from the plain run")
    for demo in sys.argv[1:] or CASES:
        case, script = CASES[demo], DEMOS / f"demo_{demo}.py"
        print(f"{demo:31} {case.name:7} {case.output:13}", end=" ", flush=True)
        if case.needs_complex and not is_complex():
            print("skipped: it needs complex PETSc")
            continue
        compared = case.compared or f"{case.output}.x.array"
        with tempfile.TemporaryDirectory() as folder:
            try:
                ours, seconds = under_uqplug(script, case, compared, Path(folder))
            except UQPlugError as error:
                print(f"FAILED: {error}")
                continue
            theirs = plainly(script, case, compared, Path(folder))
        print(f"{seconds:7.2f} s  {np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.0e}")


if __name__ == "__main__":
    main()
