"""Run by test_ranks.py under mpirun: prints what every rank found."""

import json
import sys
from hashlib import sha256

import numpy as np
from mpi4py import MPI

import uqplug

comm, surrogate = MPI.COMM_WORLD, uqplug.load(sys.argv[1])
mc = uqplug.monte_carlo(surrogate, n=5001, quantiles=[0.9], thresholds=[1.5], rng=3, comm=comm)
si = uqplug.sobol(surrogate["u"], n=500, rng=3, comm=comm)
direct = uqplug.monte_carlo(lambda x: np.exp(x), surrogate.inputs, n=200, rng=3, comm=comm)
arrays = [si.maps.total_order, si.shapley, si.second_order_interval, direct.mean, direct.std_interval]
for each in mc.values():
    arrays += [each.mean_interval, each.std, each.quantile(0.9), each.exceedance(1.5)]
calls = []


def fails_on_the_last_rank(y):
    calls.append(y)
    if comm.rank == comm.size - 1 and len(calls) > 500:
        raise KeyError("broken")
    return y


try:
    uqplug.monte_carlo(surrogate["last"], n=5000, function=fails_on_the_last_rank, comm=comm)
    error = None
except KeyError as raised:
    error = raised.args[0]
found = {
    "digest": sha256(b"".join(np.asarray(each).tobytes() for each in arrays)).hexdigest(),
    "unseeded": uqplug.monte_carlo(surrogate["last"], n=100, comm=comm).mean,
    "error": error,
}
if (everyone := comm.gather(found)) is not None:
    print(json.dumps(everyone))
