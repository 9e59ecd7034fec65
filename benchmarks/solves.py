"""The runner: speed-up and balance over MPI ranks, the cost of the journal, and memory for large fields.

    ./run python benchmarks/solves.py [speedup balance journal memory costs more]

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
PAPER = {"method": {"anchors": 5, "order": 2, "nodes": 7}}


def response(x, rough=False):
    """If `rough`, polynomials stall, and the adaptive plan spends time of its own on kernel fits."""
    return 1 / (1 + np.exp(0.3 * x @ (1 / np.arange(1, len(x) + 1)))) + rough * np.sin(x[0] * x[1])


def sleep(seconds):
    """Holds the interpreter lock, as a solver does."""
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Timed:
    """A model whose solves take from `shortest` to `longest` seconds, by their point."""

    def __init__(self, shortest=0.0, longest=None, busy=False, values=0, rough=False):
        self.range, self.wait = (shortest, longest or shortest), compute if busy else sleep
        self.grid, self.rough = np.linspace(0, 1, values), rough
        self.seconds = 0.0

    def __call__(self, x):
        start = time.perf_counter()
        if self.range[1]:
            self.wait(np.interp(zlib.crc32(x.tobytes()), (0, 2**32), self.range))
        result = response(x, self.rough) * (np.exp(0.3 * x[0] * self.grid) if len(self.grid) else 1)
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
    if fit:  # imports and compiled loops are not the build's
        uqplug.fit(lambda x: response(x, timed.rough), laws, budget=100, rng=0, comm=comm, progress=False)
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
    print(f"{what:<66}{ours:<14}{beside:<36}{target}", flush=True)


def speedup(rough=False):
    case = {"model": {"shortest": 0.05, "busy": True, "rough": rough}, "fit": {"budget": 200}}
    one, two = (measure(ranks, **case)["wall"] for ranks in (1, 2))
    what = f"2 ranks, 200 solves of 50 ms, adaptive plan{', rough model' * rough}"
    row(what, f"{one / two:.2f} times", f"1 rank: {one:.1f} s", "1.8")


def efficiency(name, fit, env=None, rough=False):
    run = measure(16, env, model={"shortest": 0.02, "longest": 0.2, "rough": rough}, fit=fit)
    ideal = sum(run["solving"]) / 16
    what = f"16 ranks, {run['count']} sleeps of 20-200 ms, {name}"
    row(what, f"{ideal / run['wall']:.1%}", f"ideal {ideal:.1f} s; rank 0's CPU {run['cpu'][0]:.1f} s", "85%")


def balance():
    efficiency("adaptive, batch=64 as advised", {"budget": 2000, "batch": 64})
    efficiency("adaptive, default batches", {"budget": 2000})


def more():
    """The cases that the default run leaves out, to stay short."""
    speedup(rough=True)
    efficiency("the paper's plan", PAPER)
    efficiency("the paper's plan, as 16 nodes", PAPER, APART)
    efficiency("adaptive, rough model", {"budget": 2000}, rough=True)
    memory(kept=False)


def journal():
    for name, values in [("a number", 0), ("4225 values", 4225)]:
        case = {"model": {"shortest": 0.02, "values": values}, "scatter": (250, 50)}
        without, with_it = (measure(1, journal=kept, **case) for kept in (False, True))
        added = (with_it["wall"] - with_it["solving"][0]) - (without["wall"] - without["solving"][0])
        what = f"Time added by the journal, 250 solves of 20 ms, {name}"
        row(what, f"{added / without['wall']:.1%}", f"no journal: {without['wall']:.2f} s", "under 5%")


def memory(kept=True):
    run = measure(2, journal=kept, model={"values": 250_000}, fit={"budget": 400})
    for rank in (0, 1):
        what = f"Peak memory of rank {rank}, 400 solves of 250,000 values{', no journal' * (not kept)}"
        row(what, f"{run['peak'][rank]:.0f} MB", f"at start {run['start'][rank]:.0f} MB; values 763 MB")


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
        cases = {case.__name__: case for case in (speedup, balance, journal, memory, costs, more)}
        for name in sys.argv[1:] or list(cases)[:-1]:
            cases[name]()
