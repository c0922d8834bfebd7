"""Estimators for counts and for sample variances."""

from __future__ import annotations

from numpy.typing import ArrayLike

from robbins._arguments import known_keywords, text
from robbins.shrink._units import Units
from robbins.shrink.result import Shrunk, fitted


@known_keywords
def beta_binomial(
    successes: ArrayLike, trials: ArrayLike, method: str = "marginal", *, threads: int | None = None
) -> Shrunk:
    """Shrinks proportions towards a beta prior.

    "marginal" keeps the prior's spread above 0 and allows for its being estimated. "ml" plugs in
    the maximum-likelihood prior.
    """
    units = Units({"successes": successes, "trials": trials}, threads)
    return fitted("beta_binomial", units, text("method", method))


@known_keywords
def gamma_poisson(
    counts: ArrayLike,
    exposure: ArrayLike = 1.0,
    method: str = "marginal",
    *,
    threads: int | None = None,
) -> Shrunk:
    """Shrinks rates towards a gamma prior. The methods are those of `beta_binomial`."""
    units = Units({"counts": counts, "exposure": exposure}, threads)
    return fitted("gamma_poisson", units, text("method", method))


@known_keywords
def robbins(counts: ArrayLike, method: str = "monotone", *, threads: int | None = None) -> Shrunk:
    """Poisson means with no assumption on their prior.

    "monotone" never falls as the count rises. "raw" is the textbook (y + 1) N(y + 1) / N(y).
    """
    return fitted("robbins", Units({"counts": counts, "size": 1}, threads), text("method", method))


@known_keywords
def variances(variances: ArrayLike, df: ArrayLike, *, threads: int | None = None) -> Shrunk:
    """Moderates sample variances as limma does. `mean` is 1 / E[1 / variance]."""
    return fitted("variances", Units({"variances": variances, "df": df}, threads))
