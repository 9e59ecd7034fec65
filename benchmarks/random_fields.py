"""Karhunen-Loeve modes of a mesh: time and accuracy beside OpenTURNS, and memory on a large mesh."""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

from peers import use_peers

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from scipy.optimize import brentq

LENGTH = 0.5
MODES = 20
CELLS = 100  # 10,201 nodes


def covariance(name):
    import uqplug

    return {
        "exponential, separable": uqplug.Exponential(LENGTH, separable=True),
        "Gaussian": uqplug.Gaussian(LENGTH),
        "Matern 3/2": uqplug.Matern(LENGTH, 1.5),
    }[name]


def exact(name):
    """Eigenvalues on the unit square: analytic, or from a dense Gauss rule where the kernel is smooth."""
    if name == "exponential, separable":

        def condition(w):
            return ((LENGTH * w) ** 2 - 1) * np.sin(w) - 2 * LENGTH * w * np.cos(w)

        w = np.array([brentq(condition, i * np.pi + 1e-9, (i + 1) * np.pi) for i in range(MODES)])
        line = 2 * LENGTH / (1 + (LENGTH * w) ** 2)
        return np.sort(np.outer(line, line).ravel())[::-1][:MODES]
    x, w = np.polynomial.legendre.leggauss(56)
    points = np.stack(np.meshgrid((x + 1) / 2, (x + 1) / 2), axis=-1).reshape(-1, 2)
    roots = np.sqrt(np.outer(w, w).ravel() / 4)
    return np.linalg.eigvalsh(np.outer(roots, roots) * covariance(name)(points, points))[::-1][:MODES]


def ours(name, cells=CELLS, modes=MODES):
    """From the mesh to the first realisation at its nodes."""
    import scipy.spatial  # noqa: F401 (imports are not timed, for either side)
    from dolfinx import fem, mesh
    from mpi4py import MPI

    import uqplug
    from uqplug.fenicsx.random_fields import FunctionField

    square = mesh.create_unit_square(MPI.COMM_SELF, cells, cells)
    function = fem.Function(fem.functionspace(square, ("Lagrange", 1)))
    start = time.process_time()
    target = FunctionField(function, uqplug.GaussianField(covariance(name), modes=modes))
    target.assign(np.ones(modes))
    return time.process_time() - start, megabytes(), target.expansion.eigenvalues


def openturns(name):
    import openturns as ot

    ot.TBB.SetThreadsNumber(1)
    ot.ResourceMap.SetAsString("KarhunenLoeveP1Algorithm-EigenvaluesSolver", "SPECTRA")
    model = {
        "exponential, separable": ot.AbsoluteExponential([LENGTH] * 2),
        "Gaussian": ot.SquaredExponential([LENGTH] * 2),
        "Matern 3/2": ot.MaternModel([LENGTH] * 2, [1.0], 1.5),
    }[name]
    square = ot.IntervalMesher([CELLS] * 2).build(ot.Interval(2))
    start = time.process_time()
    algorithm = ot.KarhunenLoeveP1Algorithm(square, model, 0.0)
    algorithm.setNbModes(MODES)
    algorithm.run()
    return time.process_time() - start, megabytes(), np.array(algorithm.getResult().getEigenvalues())


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def alone(function, *arguments):
    """In a new process, whose peak memory is this work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print(f"{MODES} modes on {(CELLS + 1) ** 2:,} nodes. Error: the largest relative one of an eigenvalue.")
    print(f"{'':24}{'uqplug':>27}{'OpenTURNS P1, Spectra':>27}   faster (target: 5)")
    for name in ("exponential, separable", "Gaussian", "Matern 3/2"):
        results, reference = (alone(ours, name), alone(openturns, name)), alone(exact, name)
        cells = (
            f"{seconds:7.2f} s {peak:5.0f} MB {np.abs(values / reference - 1).max():8.1e}"
            for seconds, peak, values in results
        )
        print(f"{name:24}{''.join(cells)}   {results[1][0] / results[0][0]:.0f} times", flush=True)
    seconds, peak, _ = alone(ours, "Matern 3/2", 499, 50)
    print(f"50 modes of Matern 3/2 on 250,000 nodes: {seconds:.1f} s, {peak:.0f} MB (target: 2000 MB)")


if __name__ == "__main__":
    use_peers()
    main()
