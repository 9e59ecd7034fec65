"""Builds that tests start as real processes: `python jobs.py FOLDER FAULT [OPTION...]`.

The log in FOLDER gets a line when a solve begins and when it ends. The result goes to FOLDER/result.pickle.
"""

import ctypes
import os
import pickle
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from solves.studies import INPUTS, lines, log, smooth, walk

import uqplug

LIMIT = 48
STALL_AT = int(os.environ.get("STALL_AT", 10**6))  # solves, so that the job cannot end before its kill
BAD = 13  # the row of the point that meets the fault


class Faulty:
    comm = None

    def __init__(self, folder, fault, bad):
        self.folder, self.fault, self.bad = folder, fault, bad

    def __call__(self, x):
        leads = self.comm is None or self.comm.rank == 0
        if leads:
            log(self.folder / "log", f"begin {os.getpid()} {x.tobytes().hex()}")
        time.sleep(0.03 if self.fault == "slow" else 0.002)
        if sum(line.startswith("end") for line in lines(self.folder / "log")) >= STALL_AT:
            time.sleep(60)
        if (x == self.bad).all() and (self.comm is None or self.comm.rank == 1):
            self.meet_fault()
        if self.comm:
            self.comm.barrier()
        if leads:
            log(self.folder / "log", f"end {os.getpid()} {x.tobytes().hex()}")
        return smooth(x)

    def meet_fault(self):
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault.isdigit():
            os.kill(os.getpid(), int(self.fault))
            time.sleep(60)
        if self.fault == "raise":
            raise KeyError("on one rank")


def stuck_but_on(rank, comm):
    """A model that has a collective which it does not declare, and raises before it on one rank."""

    def model(x):
        if comm.rank == rank:
            time.sleep(0.2)
            raise KeyError("on one rank")
        comm.barrier()

    return model


def main(folder, fault, *options):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    folder, where = Path(folder), {}
    model = Faulty(folder, fault, walk(smooth, limit=LIMIT).points[BAD])
    if "petsc" in options:
        from petsc4py import PETSc

        PETSc.Sys.pushErrorHandler("python")
    if "comm" in options:
        from mpi4py import MPI

        where["comm"] = MPI.COMM_WORLD
    if "groups" in options:
        uqplug.solves.solver.PATIENCE = 0.3
        model.comm = uqplug.split(MPI.COMM_WORLD, 2)
    if "undeclared" in options:
        uqplug.solves.runner.Pace._LEAST_PATIENCE = 0.3
        model = stuck_but_on(int(fault), MPI.COMM_WORLD.Dup())
    if "pool" in options:
        where["executor"] = ProcessPoolExecutor(2)
    if fault == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
    result = walk(model, INPUTS, LIMIT, tolerant=True, store=folder / "study", progress=True, **where)
    if "comm" not in where or where["comm"].rank == 0:
        (folder / "result.pickle").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
