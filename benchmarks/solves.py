"""The runner: speed-up and balance over MPI ranks, the cost of the journal, and memory for large fields.

    ./run python benchmarks/solves.py [speedup balance journal memory costs]

Every case runs in processes of its own, started by mpirun.
"""

import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib

import numpy as np

# MPICH then treats each rank as a node of its own, and sends everything through the network layer.
APART = {"MPIR_CVAR_NOLOCAL": "1"}


def response(x):
    return np.exp(0.3 * x @ (1 / np.arange(1, len(x) + 1))) + np.sin(x[0] * x[1])


def sleep(seconds):
    """Holds the interpreter lock, as a solver does."""
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Timed:
    """A model whose solves take from `shortest` to `longest` seconds, by their point."""

    def __init__(self, shortest=0.0, longest=None, busy=False, values=0):
        self.range, self.wait = (shortest, longest or shortest), compute if busy else sleep
        self.grid = np.linspace(0, 1, values)
        self.seconds = 0.0

    def __call__(self, x):
        start = time.perf_counter()
        if self.range[1]:
            self.wait(np.interp(zlib.crc32(x.tobytes()), (0, 2**32), self.range))
        result = np.exp(0.3 * x[0] * self.grid) * response(x) if len(self.grid) else response(x)
        self.seconds += time.perf_counter() - start
        return result


class Scatter:
    """A plan that costs nothing: batches of random points."""

    tolerates_failures, status = False, ""

    def __init__(self, limit, batch):
        self.limit, self.batch = limit, batch

    def run(self, solves):
        rng = np.random.default_rng(0)
        for _ in range(self.limit // self.batch):
            yield rng.normal(size=(self.batch, 5))
        return self.limit


def job(model, fit=None, scatter=None, store=None):
    """One build, on the ranks of this mpirun. Rank 0 prints what was measured."""
    from mpi4py import MPI
    from scipy import stats

    import uqplug
    from uqplug.solves import execute

    comm, laws, timed = MPI.COMM_WORLD, [stats.norm()] * 5, Timed(**model)
    common = {"rng": 0, "comm": comm, "store": store, "progress": False}
    uqplug.fit(
        response, laws, budget=60, rng=0, comm=comm, progress=False
    )  # imports and compiled loops are not the build's
    start_memory = peak_megabytes()
    start, start_cpu = time.perf_counter(), time.process_time()
    if scatter:
        count = execute(timed, laws, lambda *_: Scatter(*scatter), stream=True, **common)
    else:
        options = fit | ({"method": uqplug.CVTHDMR(**fit["method"])} if "method" in fit else {})
        count = uqplug.fit(timed, laws, **options, **common).n_solves
    wall, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    ranks = comm.gather(
        {"solving": timed.seconds, "cpu": cpu, "start": start_memory, "peak": peak_megabytes()}
    )
    if comm.rank == 0:
        print(json.dumps({"wall": wall, "count": count} | {key: [r[key] for r in ranks] for key in ranks[0]}))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(ranks, env=None, journal=False, **case):
    # Beside the checkout rather than in /tmp, which may be held in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        case["store"] = folder if journal else None
        command = ["mpirun", "-n", str(ranks), sys.executable, __file__, "--job", json.dumps(case)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | (env or {})
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def row(what, ours, beside, target=""):
    print(f"{what:<62}{ours:<14}{beside:<34}{target}", flush=True)


def speedup():
    case = {"model": {"shortest": 0.05, "busy": True}, "fit": {"budget": 200}}
    one, two = (measure(ranks, **case)["wall"] for ranks in (1, 2))
    row(
        "2 ranks, adaptive plan, 200 solves of 50 ms", f"{one / two:.2f} times", f"1 rank: {one:.1f} s", "1.8"
    )


def balance():
    paper = {"method": {"anchors": 5, "order": 2, "nodes": 7}}
    for name, fit, env in [
        ("the paper's plan", paper, None),
        ("the same, as 16 nodes", paper, APART),
        ("adaptive, batch=500", {"budget": 2000, "batch": 500}, None),
        ("adaptive, default batches", {"budget": 2000}, None),
    ]:
        run = measure(16, env, model={"shortest": 0.02, "longest": 0.2}, fit=fit)
        ideal = sum(run["solving"]) / 16
        what = f"16 ranks, {run['count']} sleeps of 20-200 ms, {name}"
        row(what, f"{ideal / run['wall']:.1%}", f"solve time / 16: {ideal:.1f} s", "85%")


def journal():
    for name, values in [("a number", 0), ("4225 values", 4225)]:
        case = {"model": {"shortest": 0.02, "values": values}, "scatter": (300, 50)}
        without, with_it = (measure(1, journal=kept, **case)["wall"] for kept in (False, True))
        what = f"Journal, 300 solves of 20 ms, {name}"
        row(what, f"{with_it / without - 1:+.1%}", f"no journal: {without:.2f} s", "under 5%")


def memory():
    for name, kept in [("journal", True), ("no journal", False)]:
        run = measure(2, journal=kept, model={"values": 250_000}, fit={"budget": 400})
        for rank in (0, 1):
            what = f"Peak memory, 400 solves of 250,000 values, {name}, rank {rank}"
            row(what, f"{run['peak'][rank]:.0f} MB", f"{run['start'][rank]:.0f} MB before; all values 763 MB")


def costs():
    run = measure(1, model={}, scatter=(50_000, 10_000))
    row(
        "Runner's time for each solve, 1 rank",
        f"{(run['wall'] - run['solving'][0]) / 50_000 * 1e6:.0f} us",
        "",
    )
    run = measure(12, APART, model={"shortest": 0.011}, scatter=(1500, 1500))
    row(
        "Rank 0's CPU time for each solve that it deals, 12 nodes", f"{run['cpu'][0] / 1500 * 1e6:.0f} us", ""
    )
    run = measure(2, model={"shortest": 2.0}, scatter=(1, 1))
    row("CPU use of a waiting rank", f"{max(run['cpu']) / run['wall']:.1%}", "a blocking receive: 100%")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job(**json.loads(sys.argv[2]))
    else:
        row("", "uqplug", "beside it", "target")
        for case in (speedup, balance, journal, memory, costs):
            if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
                case()
