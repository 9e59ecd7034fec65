"""Statistics and sensitivities of a surrogate, with intervals that include its own error."""

from uqplug.analysis.effects import main_effects
from uqplug.analysis.indices import SobolIndices, SobolMaps
from uqplug.analysis.montecarlo import monte_carlo
from uqplug.analysis.sensitivity import sobol
from uqplug.analysis.statistics import Probability, Statistics

__all__ = ["Probability", "SobolIndices", "SobolMaps", "Statistics", "main_effects", "monte_carlo", "sobol"]
