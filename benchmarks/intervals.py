"""How often the 95% intervals cover the model's true values, and how wide they are.

./run python benchmarks/intervals.py [--seeds 100] [--kernel]
"""

import argparse

import numpy as np
from scipy import stats
from scipy.stats import qmc

import uqplug
from uqplug import CVTHDMR

SLOPES = np.array([0.7, 0.4, 0.3, 0.2, 0.1])
G = np.array([0, 1, 4.5, 9, 99, 99])
UNIT, NORMAL = stats.uniform(), stats.norm()


def ishigami(x):
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def sobol_g(x):
    return np.prod((abs(4 * x.T - 2) + G) / (1 + G), axis=-1)


def log_normal(x):
    return np.exp(SLOPES @ x)


def two_springs(x):
    return np.exp(0.6 * x[0]) + np.exp(0.5 * x[1] + 0.4 * x[2]) - 2


def front(x):
    return np.tanh(6 * (SLOPES[:4] @ (x - 0.5) - 0.1))


ANGLES = [stats.uniform(-np.pi, 2 * np.pi)] * 3
CASES = [
    ("Ishigami, order 1", ishigami, ANGLES, {"method": CVTHDMR(order=1, nodes=5)}),
    ("Sobol g, order 1", sobol_g, [UNIT] * 6, {"method": CVTHDMR(order=1, nodes=5)}),
    ("log-normal, order 1", log_normal, [NORMAL] * 5, {"method": CVTHDMR(order=1, nodes=5)}),
    ("log-normal, order 2", log_normal, [NORMAL] * 5, {"method": CVTHDMR(nodes=5)}),
    ("front, 3 anchors", front, [UNIT] * 4, {"method": CVTHDMR(anchors=3, nodes=3)}),
    ("springs, adaptive 60", two_springs, [NORMAL] * 3, {"budget": 60, "anchors": 1}),
]
KERNEL_CASES = [
    ("front, default 100", front, [UNIT] * 4, {"budget": 100}),
    ("Ishigami, default 60", ishigami, ANGLES, {"budget": 60}),
    ("Sobol g, default 100", sobol_g, [UNIT] * 6, {"budget": 100}),
]


def truth(model, laws):
    """Mean, deviation, 95% quantile, 99% quantile and the first input's total index, by brute force."""
    u = qmc.Sobol(len(laws) + 1, rng=1).random(2**19) + 2.0**-31
    x = np.array([law.ppf(column) for law, column in zip([*laws, laws[0]], u.T, strict=True)])
    y, moved = model(x[:-1]), model(np.vstack([x[-1:], x[1:-1]]))
    return y.mean(), y.std(), *np.quantile(y, [0.95, 0.99]), np.mean((y - moved) ** 2) / 2 / y.var()


def measure(model, laws, options, seeds):
    mean, std, quantile, threshold, total = truth(model, laws)
    covered, widths, errors = [], [], []
    for seed in range(seeds):
        s = uqplug.fit(model, laws, rng=seed, **options)
        mc, si = uqplug.monte_carlo(s, n=2**15, rng=seed), uqplug.sobol(s, n=2**10, rng=seed)
        intervals = [
            mc.mean_interval,
            mc.std_interval,
            mc.quantile_interval(0.95),
            mc.exceedance_interval(threshold),
            [end[0] for end in si.total_order_interval],
        ]
        pairs = zip(intervals, [mean, std, quantile, 0.01, total], strict=True)
        covered.append([low <= true <= high for (low, high), true in pairs])
        widths.append(np.ptp(mc.mean_interval) / (s.error * std))
        errors.append(s.error)
    return np.median(errors), 100 * np.mean(covered, axis=0), np.median(widths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--kernel", action="store_true", help="default fits of rough models instead: slower")
    arguments = parser.parse_args()
    print(f"Percent of {arguments.seeds} seeds covered; the target for the mean is 88.")
    print("The width is that of the mean's interval, over the surrogate's RMS error.")
    print(f"{'':24}{'error':>8}{'mean':>7}{'std':>7}{'95% q':>7}{'P=0.01':>8}{'total':>7}{'width':>7}")
    for name, model, laws, options in KERNEL_CASES if arguments.kernel else CASES:
        error, shares, width = measure(model, laws, options, arguments.seeds)
        print(
            f"{name:24}{error:8.2g}{'{:7.0f}{:7.0f}{:7.0f}{:8.0f}{:7.0f}'.format(*shares)}{width:7.2f}",
            flush=True,
        )
