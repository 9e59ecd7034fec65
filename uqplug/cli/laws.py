"""The laws of `--vary NAME=LAW`. Each function below is one, with the parameters that the user gives."""

import ast
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scipy import stats

from uqplug import fields
from uqplug.cli import literals
from uqplug.errors import InputError, unknown_name
from uqplug.laws import Law


def parse_law(text: str, name: str) -> Law | fields.RandomField:
    """The law that `text` describes, such as "uniform(0.8, 1.2)". `name` is the input's, for messages."""
    try:
        family, arguments = _read_call(text)
        law = LAWS[family](**arguments)
    except (ValueError, OverflowError) as error:
        raise InputError(f"The law of {name}, {text}, cannot be used. {error}") from None
    if isinstance(law, fields.RandomField):
        return law
    label = f"{family}({', '.join(f'{key}={value:.10g}' for key, value in arguments.items())})"
    return replace(Law.of(law, name), label=label)


def _read_call(text: str) -> tuple[str, dict[str, Any]]:
    example = "Write it like uniform(0.8, 1.2) or normal(mean=1, std=0.1), with the whole option in quotes."
    try:
        call = literals.parse(text)
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("it is not a law with its parameters")
        positional = [literals.value_of(node) for node in call.args]
        named = {str(keyword.arg).lower(): literals.value_of(keyword.value) for keyword in call.keywords}
    except ValueError as error:
        raise InputError(f"It cannot be read: {error}. {example}") from None
    family = _family(call.func.id)
    signature = inspect.signature(LAWS[family])
    try:
        if len(named) < len(call.keywords):
            raise TypeError("a parameter is given twice")
        if unknown := named.keys() - signature.parameters.keys():
            raise TypeError(f"it has no parameter {min(unknown)}")
        arguments = signature.bind(*positional, **named).arguments
    except TypeError as error:
        raise InputError(f"It takes ({', '.join(signature.parameters)}): {error}.") from None
    for key, value in arguments.items():
        finite = literals.is_number(value) and (math.isfinite(value) or family == "truncated_normal")
        if not finite and key not in ("covariance", "length"):
            raise InputError(f"Its {key} must be a finite number, not {value!r}.")
    return family, dict(arguments)


def _family(word: str) -> str:
    plain = word.lower().replace("_", "")
    if plain in _DISCRETE:
        raise InputError("Inputs must be continuous: run one study for each value, or use a continuous law.")
    if plain.startswith(("multivariate", "dirichlet")):
        raise InputError(
            "Inputs must be independent: give each its own law, and correlate them in the model."
        )
    names = {name.replace("_", ""): name for name in LAWS} | _ALIASES
    if plain not in names:
        raise unknown_name("law", word, LAWS)
    return names[plain]


def _positive(**parameters: float) -> None:
    for key, value in parameters.items():
        if not value > 0:
            constant = (
                " Leave out a name that does not vary." if key in ("std", "sigma") and not value else ""
            )
            raise InputError(f"Its {key} must be positive.{constant}")


def _ordered(low: float, high: float) -> None:
    if not low < high:
        raise InputError(
            "It runs from low to high, so give the smaller end first, and the larger one second."
        )


def normal(mean: float, std: float) -> Any:
    _positive(std=std)
    return stats.norm(mean, std)


def lognormal(
    mean: float | None = None,
    std: float | None = None,
    *,
    median: float | None = None,
    sigma: float | None = None,
) -> Any:
    median, sigma = _median_and_sigma(mean, std, median, sigma)
    return stats.lognorm(sigma, scale=median)


def _median_and_sigma(
    mean: float | None, std: float | None, median: float | None, sigma: float | None
) -> tuple[float, float]:
    if mean is not None and std is not None and median is None and sigma is None:
        _positive(mean=mean, std=std)
        variance = math.log1p((std / mean) ** 2)
        return mean * math.exp(-variance / 2), math.sqrt(variance)
    if median is not None and sigma is not None and mean is None and std is None:
        _positive(median=median, sigma=sigma)
        return median, sigma
    raise InputError(
        "Give the mean and std of the variable itself, or its median and the sigma of its logarithm."
    )


def uniform(low: float, high: float) -> Any:
    _ordered(low, high)
    return stats.uniform(low, high - low)


def loguniform(low: float, high: float) -> Any:
    _positive(low=low)
    _ordered(low, high)
    return stats.loguniform(low, high)


def triangular(low: float, mode: float, high: float) -> Any:
    _ordered(low, high)
    if not low <= mode <= high:
        raise InputError("Give the low end, the mode and the high end, in that order.")
    return stats.triang((mode - low) / (high - low), low, high - low)


def truncated_normal(mean: float, std: float, low: float = -math.inf, high: float = math.inf) -> Any:
    _positive(std=std)
    _ordered(low, high)
    return stats.truncnorm((low - mean) / std, (high - mean) / std, mean, std)


def beta(a: float, b: float, low: float = 0, high: float = 1) -> Any:
    _positive(a=a, b=b)
    _ordered(low, high)
    return stats.beta(a, b, low, high - low)


def gamma(*, mean: float | None = None, std: float | None = None, shape: float = 0, scale: float = 0) -> Any:
    if mean is not None and std is not None and not (shape or scale):
        _positive(mean=mean, std=std)
        return stats.gamma((mean / std) ** 2, scale=std**2 / mean)
    if mean is not None or std is not None:
        raise InputError("Give its mean and std, or its shape and scale.")
    _positive(shape=shape, scale=scale)
    return stats.gamma(shape, scale=scale)


def weibull(*, shape: float, scale: float) -> Any:
    _positive(shape=shape, scale=scale)
    return stats.weibull_min(shape, scale=scale)


def gumbel(*, mean: float, std: float) -> Any:
    _positive(std=std)
    scale = std / stats.gumbel_r.std()
    return stats.gumbel_r(mean - scale * stats.gumbel_r.mean(), scale)


def exponential(*, mean: float) -> Any:
    _positive(mean=mean)
    return stats.expon(scale=mean)


def lognormal_field(
    *,
    length: Any,
    median: float | None = None,
    sigma: float | None = None,
    mean: float | None = None,
    std: float | None = None,
    modes: int | None = None,
    share: float | None = None,
    covariance: str = "matern",
    nu: float | None = None,
) -> fields.RandomField:
    if std is not None:
        sigma = _median_and_sigma(mean, std, median, sigma)[1]
    if sigma is None or (mean is None and median is None):  # a default would replace the script's scale
        raise InputError("Give its median and sigma, the deviation of its logarithm, or its mean and std.")
    kernel = _covariance(covariance, length, nu)
    return fields.LogNormalField(kernel, sigma, mean=mean, median=median, modes=modes, share=share)


def gaussian_field(
    *,
    mean: float,
    length: Any,
    std: float | None = None,
    sigma: float | None = None,
    modes: int | None = None,
    share: float | None = None,
    covariance: str = "matern",
    nu: float | None = None,
) -> fields.RandomField:
    deviations = [value for value in (std, sigma) if value is not None]
    if len(deviations) != 1:
        raise InputError("Give its deviation once, as std.")
    kernel = _covariance(covariance, length, nu)
    return fields.GaussianField(kernel, deviations[0], mean=mean, modes=modes, share=share)


def _covariance(name: str, length: Any, nu: float | None) -> fields.Covariance:
    kinds = {"matern": fields.Matern, "gaussian": fields.Gaussian, "exponential": fields.Exponential}
    kind = kinds.get(str(name).lower().replace("é", "e"))
    if kind is None:
        raise unknown_name("covariance", name, kinds)
    if nu is not None and kind is not fields.Matern:
        raise InputError("Only the covariance matern has nu.")
    return kind(length) if nu is None else fields.Matern(length, nu)


_FAMILIES: tuple[Callable[..., Any], ...] = (
    *(normal, lognormal, uniform, loguniform, triangular, truncated_normal),
    *(beta, gamma, weibull, gumbel, exponential, lognormal_field, gaussian_field),
)
LAWS = {family.__name__: family for family in _FAMILIES}
_ALIASES = {"gaussian": "normal", "norm": "normal", "normalfield": "gaussian_field"}
_DISCRETE = {"bernoulli", "binom", "binomial", "categorical", "choice", "discrete", "poisson", "randint"}
