"""Random fields: covariances and their Karhunen-Loeve expansions, on plain points and weights."""

from uqplug.fields.covariances import Covariance, Exponential, Gaussian, Matern
from uqplug.fields.fields import GaussianField, LogNormalField, RandomField
from uqplug.fields.karhunen_loeve import Modes

__all__ = [
    "Covariance",
    "Exponential",
    "Gaussian",
    "GaussianField",
    "LogNormalField",
    "Matern",
    "Modes",
    "RandomField",
]
