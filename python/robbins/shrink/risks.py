"""Exact total squared-error risks, for James-Stein with `positive_part=False`."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.typing import ArrayLike

from robbins import _core
from robbins._arguments import known_keywords, number, whole
from robbins.shrink._units import fixed_center, real_array


@dataclass(frozen=True)
class BayesRisk:
    """Total risks, with B = se^2 / (se^2 + tau^2).

    Attributes:
        raw: n se^2.
        known_prior: n (1 - B) se^2.
        james_stein: That plus 2 B se^2, towards the prior's true mean.
        james_stein_grand_mean: That plus 3 B se^2.
    """

    raw: float
    known_prior: float
    james_stein: float
    james_stein_grand_mean: float


@known_keywords
def bayes_risk(n: int, se: float, tau: float) -> BayesRisk:
    """The risks over `n` units whose true values come from a normal prior with SD `tau`."""
    return BayesRisk(*_core.bayes_risk(whole("n", n), number("se", se), number("tau", tau)))


@known_keywords
def risk(theta: ArrayLike, se: float, center: str | float = "grand_mean") -> float:
    """James-Stein's risk when the true values are `theta`."""
    return _core.risk(real_array("theta", theta), number("se", se), fixed_center(center))
