"""Kernel methods for scattered data: the ANOVA of given samples, and a surrogate."""

from uqplug.kernel.components import Component
from uqplug.kernel.decomposition import anova
from uqplug.kernel.result import Anova, Anovas
from uqplug.kernel.smoothing import KernelSmoother
from uqplug.kernel.surrogate import KernelFit, KernelPredictor, fit_kernel

__all__ = [
    "Anova",
    "Anovas",
    "Component",
    "KernelFit",
    "KernelPredictor",
    "KernelSmoother",
    "anova",
    "fit_kernel",
]
