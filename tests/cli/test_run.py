import json
import sys

import launch
import numpy as np
import pytest

import uqplug

MODEL = """
from scipy import stats
def setup(comm, slope=1.0, fails_on=-1):
    from mpi4py import MPI
    if MPI.COMM_WORLD.rank == fails_on:
        {}["missing"]
    def model(x):
        return {"y": slope * x[0] + x[1] ** 2}
    model.inputs = {"a": stats.norm(), "b": stats.uniform()}
    return model
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    return lambda *words, **options: launch.run("uqplug", *words, cwd=tmp_path, **options)


def test_a_model_file_with_settings_and_a_fixed_plan(run, tmp_path):
    options = ("--set", "slope=3", "--order", 1, "--nodes", 3, "--threshold", "y=2.5", "--samples", 2000)
    run("run", "model.py", *options, "--out", "deep/out", ranks=2)
    surrogate = uqplug.load(tmp_path / "deep/out/surrogate.h5")
    np.testing.assert_allclose(surrogate([[0.5, 0.2]])["y"], 1.54)
    assert "2.5" in json.dumps(json.loads((tmp_path / "deep/out/summary.json").read_text()))
    assert (tmp_path / "deep/out/report.html").exists()


def test_a_ready_model_by_name(run, tmp_path):
    run("run", "poisson", "--set", "cells=6", "--set", "modes=2", "--budget", 40, "--samples", 500)
    surrogate = uqplug.load(tmp_path / "study/surrogate.h5")
    assert surrogate.n_solves <= 40 and surrogate["u"]([[0, 0]]).shape == (1, 49)


@pytest.mark.parametrize(
    ("words", "ranks", "message"),
    [
        ("run model.py --set fails_on=1", 2, "model.py, line 6: KeyError: 'missing'"),
        ("run model.py --ranks-per-solve 2", 3, "3 ranks cannot be split into groups of 2"),
        ("run model.py --budget many", 2, "--budget"),
        ("run model.py --quantile 95", None, "95"),
        ("run modell.py", None, "Did you mean 'model.py'"),
        ("run poisson --set mesh=part.msh", None, "run poisson_mesh"),
        ("run poison", None, "Did you mean 'poisson'"),
    ],
)
def test_an_error_is_one_message_and_a_status(run, tmp_path, words, ranks, message):
    ended = run(*words.split(), ranks=ranks, check=False, timeout=60)
    assert ended.returncode and ended.stderr.startswith("Error: ") and message in ended.stderr
    assert len(ended.stderr.splitlines()) == 1
    assert not (tmp_path / "study").exists()


def test_an_error_in_a_solve_on_another_rank_keeps_the_users_line(run, tmp_path):
    failing = "        time.sleep(0.05) if MPI.COMM_WORLD.rank == 0 else {}['late']\n"
    (tmp_path / "model.py").write_text(
        "import time" + MODEL.replace("        return {", failing + "        return {")
    )
    ended = run("run", "model.py", ranks=2, check=False, timeout=60)
    assert ended.returncode and "Error: model.py, line 8: KeyError: 'late'" in ended.stderr


def test_the_traceback_comes_on_request(run):
    ended = run("run", "model.py", "--set", "fails_on=0", "--traceback", check=False)
    assert ended.returncode and '{}["missing"]' in ended.stderr


def test_help_and_version_load_nothing_heavy(run):
    assert run("--version").stdout == f"uqplug {uqplug.__version__}\n"
    code = "import sys, uqplug.cli\ntry: uqplug.cli.main()\nfinally: print(*sys.modules)"
    printed = launch.run(sys.executable, "-c", code, "run", "--help").stdout
    assert "--vary" in printed
    assert not {"numpy", "scipy", "mpi4py", "dolfinx", "pandas", "matplotlib"} & set(printed.split())
