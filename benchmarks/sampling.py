"""Monte Carlo of the paper's field: time a sample beside a reused LinearProblem, memory, and 2 ranks.

    ./run python benchmarks/sampling.py           # 4225 values
    ./run python benchmarks/sampling.py --large   # 100,489 values with quantiles: about four minutes

Every case takes a million samples, in processes of its own with one thread each.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import uqplug

SAMPLES = 1_000_000
QUANTILES = [0.05, 0.5, 0.95]


def job(path, quantiles):
    from mpi4py import MPI

    comm, surrogate = MPI.COMM_WORLD, uqplug.load(path)
    uqplug.monte_carlo(surrogate, n=64, quantiles=quantiles, rng=0, comm=comm)  # loads the compiled loops
    comm.Barrier()
    start, processor = time.perf_counter(), time.process_time()
    uqplug.monte_carlo(surrogate, n=SAMPLES, quantiles=quantiles, rng=0, comm=comm)
    seconds, processor = time.perf_counter() - start, max(comm.allgather(time.process_time() - processor))
    megabytes = comm.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    if comm.rank == 0:
        print(json.dumps([seconds, processor, megabytes]))


def measure(surrogate, ranks, quantiles=()):
    """Seconds on the clock, the busiest rank's processor seconds, and all ranks' peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        surrogate.save(path := Path(folder) / "s.h5")
        command = [
            "mpirun",
            "-n",
            str(ranks),
            sys.executable,
            __file__,
            "--job",
            json.dumps([str(path), quantiles]),
        ]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def describe(surrogate):
    coding = surrogate.output.coding
    return f"{coding.kind}, rank {len(coding.basis)}"


def usual():
    from attach import DIRECT_SOLVERS, direct, medians, reused_problem
    from uqplug.models.poisson import Poisson

    solve = min(medians([reused_problem(64, direct(*each)) for each in DIRECT_SOLVERS], np.zeros(20))) / 1e3
    default = uqplug.fit(Poisson(), budget=400, rng=0, progress=False)["u"]
    paper = uqplug.fit(Poisson(), method=uqplug.CVTHDMR(), rng=0, progress=False)["u"]
    print(f"A reused LinearProblem with its best direct solver takes {1e3 * solve:.2f} ms a sample.")
    print("Times are on the clock, and in brackets of the busiest processor.")
    row("", "us a sample", "times faster", "MB", "2 ranks")
    for what, surrogate, quantiles in [
        ("mean and deviation", default, ()),
        ("mean and deviation", paper, ()),
        ("and three quantiles", default, QUANTILES),
    ]:
        one, two = (np.array(measure(surrogate, ranks, quantiles)) for ranks in (1, 2))
        each = one[:2] / SAMPLES
        cells = [
            "{:.2f} ({:.2f})".format(*1e6 * each),
            "{:.0f} ({:.0f})".format(*solve / each),
            f"{one[2]:.0f}",
        ]
        row(f"{what}: {describe(surrogate)}", *cells, "{:.2f} ({:.2f})".format(*(one / two)))
    row("target, for mean and deviation", "", 500, 1000, 1.8)


def row(label, *cells):
    print(f"{label:42}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def large():
    from uqplug.models.poisson import Poisson

    surrogate = uqplug.fit(Poisson(cells=316), budget=150, rng=0, progress=False)["u"]
    seconds, processor, megabytes = measure(surrogate, 2, QUANTILES)
    print(f"{surrogate.output.size:,} values ({describe(surrogate)}), three quantiles, 2 ranks:")
    print(f"{seconds:.0f} s ({processor:.0f} s a processor), {megabytes:.0f} MB in all; target 2000 MB.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job(*json.loads(sys.argv[2]))
    elif sys.argv[1:] == ["--large"]:
        large()
    else:
        usual()
