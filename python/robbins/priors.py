"""Priors that replace a model's defaults. Their parameters are in the user's units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from robbins._arguments import instance, known_keywords, number, text

__all__ = [
    "LKJ",
    "Flat",
    "Gamma",
    "HalfNormal",
    "HalfStudentT",
    "LearnedScale",
    "LogNormal",
    "Normal",
    "Prior",
    "Priors",
    "StudentT",
]


@dataclass(frozen=True)
class Prior:
    """A distribution for one parameter."""

    def _encode(self) -> tuple[str, list[float]]:
        name = type(self).__name__
        return name, [number(f"{name}'s {key}", value) for key, value in vars(self).items()]


@dataclass(frozen=True)
class Flat(Prior):
    """Constant over all real numbers, and so improper."""


@dataclass(frozen=True)
class Normal(Prior):
    mean: float
    sd: float


@dataclass(frozen=True)
class StudentT(Prior):
    """With `df=1`, the Cauchy distribution."""

    df: float
    location: float
    scale: float


@dataclass(frozen=True)
class HalfNormal(Prior):
    scale: float


@dataclass(frozen=True)
class HalfStudentT(Prior):
    """With `df=1`, the half-Cauchy distribution."""

    df: float
    scale: float


@dataclass(frozen=True)
class LogNormal(Prior):
    """The logarithm is normal with this mean and SD."""

    mean: float
    sd: float


@dataclass(frozen=True)
class Gamma(Prior):
    """With `shape=1`, the exponential distribution."""

    shape: float
    rate: float


@dataclass(frozen=True)
class LearnedScale:
    """The coefficients of a part's standardised columns are normal about 0 with a common SD.

    The SD is learned from the data, under the prior `scale` or else the default for a scale.
    """

    scale: Prior | None = None


@dataclass(frozen=True)
class LKJ:
    """For a correlation matrix: the density is its determinant to the power `shape - 1`."""

    shape: float


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The priors to replace. Whatever is left out keeps its default.

    Attributes:
        theta_ref: For the locations' references. Only full Bayes uses it.
        tau: For the SDs of the locations' group anchors.
        a, b, W: For each coefficient of that part of a location, or a `LearnedScale`.
        coef: For single coefficients, by what their draws' names have in brackets: "x", "sigma, x".
        slots: For the other slots' references, such as "sigma" or "y2, phi". A prior on the
            positive numbers is for the value of a slot with a log link, and any other for its
            predictor.
        scales: For single scales, by their draws' names: "tau[g, x]" or "scale[s(x)]".
        correlation: For every correlation matrix.
    """

    theta_ref: Prior | None = None
    tau: Prior | None = None
    a: Prior | LearnedScale | None = None
    b: Prior | LearnedScale | None = None
    W: Prior | LearnedScale | None = None
    coef: Mapping[str, Prior] = field(default_factory=dict)
    slots: Mapping[str, Prior] = field(default_factory=dict)
    scales: Mapping[str, Prior] = field(default_factory=dict)
    correlation: LKJ | None = None

    def _encode(self) -> dict[str, Any]:
        lkj = self.correlation and instance("the prior for correlation", self.correlation, LKJ)
        return {
            "reference": _optional("theta_ref", self.theta_ref),
            "tau": _optional("tau", self.tau),
            "parts": [_part("a", self.a), _part("b", self.b), _part("W", self.W)],
            "coefficients": _named("coef", self.coef),
            "slots": _named("slots", self.slots),
            "scales": _named("scales", self.scales),
            "correlation": lkj and number("LKJ's shape", lkj.shape),
        }


Priors.__init__ = known_keywords(Priors.__init__)  # type: ignore[method-assign]


def _required(name: str, prior: object) -> tuple[str, list[float]]:
    return instance(f"the prior for {name}", prior, Prior)._encode()


def _optional(name: str, prior: object) -> tuple[str, list[float]] | None:
    return None if prior is None else _required(name, prior)


def _part(name: str, prior: object) -> tuple[bool, object]:
    if isinstance(prior, LearnedScale):
        return True, _optional(f"the scale of {name}", prior.scale)
    return False, _optional(name, prior)


def _named(name: str, priors: Any) -> dict[str, object]:
    instance(name, priors, Mapping)  # type: ignore[type-abstract]
    return {text(f"a key of {name}", key): _required(key, prior) for key, prior in priors.items()}
