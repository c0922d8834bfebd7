"""Estimators for estimates `x` with standard errors `se`.

A unit with se = 0 keeps its value. One with an infinite or missing se, or a missing x, gets the
prior. Neither enters the prior's fit.
"""

from __future__ import annotations

from numpy.typing import ArrayLike

from robbins._arguments import instance, known_keywords, number, optional_text, text
from robbins.shrink._units import Units, fixed_center, real_array
from robbins.shrink.result import Shrunk, fitted


@known_keywords
def raw(x: ArrayLike, se: ArrayLike, *, threads: int | None = None) -> Shrunk:
    """The estimates as they are, to set beside shrunken ones."""
    return fitted("raw", Units({"x": x, "se": se}, threads))


@known_keywords
def known_prior(
    x: ArrayLike, se: ArrayLike, tau: float, mean: float = 0.0, *, threads: int | None = None
) -> Shrunk:
    """The Bayes rule for a Normal(mean, tau) prior, which has the weight se^2 / (se^2 + tau^2)."""
    units = Units({"x": x, "se": se}, threads)
    return Shrunk(units, units.core.known_prior(number("mean", mean), number("tau", tau)), depth=3)


@known_keywords
def james_stein(
    x: ArrayLike,
    se: ArrayLike,
    center: str | float = "grand_mean",
    positive_part: bool = True,
    limit: float | None = None,
    *,
    threads: int | None = None,
) -> Shrunk:
    """The James-Stein estimator, for equal errors.

    Args:
        center: "grand_mean", which needs 4 units, or a fixed point, which needs 3.
        positive_part: Whether a negative factor is raised to 0.
        limit: No unit moves by more than this many standard errors.
    """
    units = Units({"x": x, "se": se}, threads)
    limit = None if limit is None else number("limit", limit)
    fit, sure = units.core.james_stein(
        fixed_center(center), instance("positive_part", positive_part, bool), limit
    )
    result = Shrunk(units, fit, depth=3)
    result.sure = sure
    return result


@known_keywords
def normal(
    x: ArrayLike,
    se: ArrayLike,
    method: str = "marginal",
    covariates: ArrayLike | None = None,
    intervals: str | None = None,
    *,
    threads: int | None = None,
) -> Shrunk:
    """Shrinks towards a fitted normal prior.

    Args:
        method: "marginal" (the same answer as `fit_eb`), "ml", "reml" or "sure".
        covariates: Columns on which the prior's mean depends, without a column of ones.
        intervals: "propagate" (the default for "marginal"), "plugin" (the default otherwise),
            "morris" or "robust".
    """
    units = Units({"x": x, "se": se}, threads, covariates)
    return fitted("normal", units, text("method", method), optional_text("intervals", intervals))


@known_keywords
def point_normal(x: ArrayLike, se: ArrayLike, *, threads: int | None = None) -> Shrunk:
    """Effects are exactly 0, or else normal about 0."""
    return fitted("point_normal", Units({"x": x, "se": se}, threads))


@known_keywords
def point_laplace(x: ArrayLike, se: ArrayLike, *, threads: int | None = None) -> Shrunk:
    """Effects are exactly 0, or else Laplace about 0."""
    return fitted("point_laplace", Units({"x": x, "se": se}, threads))


@known_keywords
def scale_mixture(
    x: ArrayLike, se: ArrayLike, grid: ArrayLike | None = None, *, threads: int | None = None
) -> Shrunk:
    """Effects come from a mixture of normals about 0, whose SDs are `grid`."""
    return fitted("scale_mixture", Units({"x": x, "se": se}, threads), grid=_listed(grid))


@known_keywords
def npmle(
    x: ArrayLike, se: ArrayLike, grid: ArrayLike | None = None, *, threads: int | None = None
) -> Shrunk:
    """Effects come from any distribution on the atoms `grid`."""
    return fitted("npmle", Units({"x": x, "se": se}, threads), grid=_listed(grid))


def _listed(grid: ArrayLike | None) -> list[float] | None:
    return None if grid is None else list(real_array("grid", grid))
