"""Kernel methods for scattered data: the ANOVA of given samples, and a surrogate."""

from uqplug.kernel.surrogate import KernelFit, KernelPredictor, fit_kernel

__all__ = ["KernelFit", "KernelPredictor", "fit_kernel"]
