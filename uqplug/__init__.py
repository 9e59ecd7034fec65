"""Uncertainty quantification for FEniCSx models, and for any other function."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: the script adapter must get in before MPI starts, and `--help` must be quick.
_PUBLIC = {
    "analysis": ["monte_carlo", "sobol"],
    "errors": ["InputError", "ModelError", "SolveError", "StoreError", "UQPlugError"],
    "fields": ["Covariance", "Exponential", "Gaussian", "GaussianField", "LogNormalField", "Matern"],
    "fitting": ["fit"],
    "hdmr.paper": ["CVTHDMR"],
    "inputs": ["Inputs"],
    "kernel": ["KernelSmoother", "anova"],
    "model": ["Model"],
    "solves": ["split"],
    "surrogate": ["Surrogate", "load"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
_SUBPACKAGES = ("fenicsx", "models", "report")
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
