"""Shrinkage estimators: arrays in, arrays out.

Each takes one observation a unit and, as an array or one number, what says how precise it is.
Contiguous float64 and int64 arrays are borrowed, not copied.
"""

from robbins.shrink.counts import beta_binomial, gamma_poisson, robbins, variances
from robbins.shrink.means import (
    james_stein,
    known_prior,
    normal,
    npmle,
    point_laplace,
    point_normal,
    raw,
    scale_mixture,
)
from robbins.shrink.result import Prior, Shrunk
from robbins.shrink.risks import BayesRisk, bayes_risk, risk

__all__ = [
    "BayesRisk",
    "Prior",
    "Shrunk",
    "bayes_risk",
    "beta_binomial",
    "gamma_poisson",
    "james_stein",
    "known_prior",
    "normal",
    "npmle",
    "point_laplace",
    "point_normal",
    "raw",
    "risk",
    "robbins",
    "scale_mixture",
    "variances",
]
