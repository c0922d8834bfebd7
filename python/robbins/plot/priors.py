"""The plot of a prior that `rb.shrink` fitted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, lgamma, log, pi, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robbins._arguments import instance, known_keywords
from robbins.errors import InputError
from robbins.plot._axes import axes, labelled
from robbins.shrink.result import Prior, Shrunk

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Array = NDArray[np.float64]

MOST_BARS = 60


@dataclass(frozen=True)
class _Shape:
    """Point masses by their places, and a density with the span that holds most of it."""

    atoms: dict[float, float] = field(default_factory=dict)
    density: Callable[[Array], Array] | None = None
    span: tuple[float, float] = (0, 0)
    support: tuple[float, float] = (-inf, inf)


def _normals(centre: float, sds: list[float], weights: list[float]) -> _Shape:
    """A mixture about one centre, in which an SD of 0 is a point mass."""
    parts = [(sd, weight) for sd, weight in zip(sds, weights, strict=True) if sd * weight > 0]
    atom = sum(weight for sd, weight in zip(sds, weights, strict=True) if sd == 0)
    if not parts:
        return _Shape({centre: atom})

    def density(x: Array) -> Array:
        bells = [w / sd * np.exp(-0.5 * ((x - centre) / sd) ** 2) for sd, w in parts]
        return np.asarray(np.sum(bells, axis=0) / sqrt(2 * pi))

    reach = 4 * sqrt(sum(w * sd**2 for sd, w in parts) / sum(w for _, w in parts))
    return _Shape({centre: atom}, density, (centre - reach, centre + reach))


def _skewed(
    log_density: Callable[[Array], Any], mean: float, sd: float, highest: float = inf
) -> _Shape:
    span = max(0, mean - 4 * sd), min(highest, mean + 5 * sd)
    return _Shape({}, lambda x: np.asarray(np.exp(log_density(x))), span, (0, highest))


def _shape(p: Prior) -> _Shape:
    match p.kind:
        case "normal":
            return _normals(p.mean, [p.sd], [1])
        case "james_stein" if p.factor < 1:
            return _normals(p.center, [p.se * sqrt(max(p.factor, 0) / (1 - p.factor))], [1])
        case "point_normal":
            return _normals(0, [0, p.sd], [p.null_weight, 1 - p.null_weight])
        case "scale_mixture":
            return _normals(0, p.grid, p.weights)
        case "point_laplace" if p.scale > 0 and p.null_weight < 1:
            scale, height = p.scale, (1 - p.null_weight) / (2 * p.scale)
            span = -6 * scale, 6 * scale
            return _Shape({0: p.null_weight}, lambda x: height * np.exp(-abs(x) / scale), span)
        case "point_laplace":
            return _Shape({0: 1})
        case "npmle" | "robbins":
            return _Shape(dict(zip(p.grid, p.weights, strict=True)))
        case "beta_binomial" if p.alpha is not None:
            a, b = p.alpha, p.beta
            constant, sd = (
                lgamma(a + b) - lgamma(a) - lgamma(b),
                sqrt(a * b / (a + b + 1)) / (a + b),
            )
            return _skewed(
                lambda x: constant + (a - 1) * np.log(x) + (b - 1) * np.log1p(-x), p.mean, sd, 1
            )
        case "gamma_poisson" if p.shape is not None:
            a, b = p.shape, p.rate
            constant = a * log(b) - lgamma(a)
            return _skewed(lambda x: constant + (a - 1) * np.log(x) - b * x, p.mean, sqrt(a) / b)
        case "beta_binomial" | "gamma_poisson":
            return _Shape({p.mean: 1})
        case "variances" if p.df is not None:
            a, b = p.df / 2, p.df * p.variance / 2
            constant, sd = a * log(b) - lgamma(a), 2 * p.variance / sqrt(a)
            return _skewed(lambda x: constant - (a + 1) * np.log(x) - b / x, p.variance, sd)
        case "variances":
            return _Shape({p.variance: 1})
    raise InputError(f"this {p.kind} prior is flat, so there is nothing to draw")


def _histogram(raw: Array) -> tuple[Any, Array]:
    """Without the wildest estimates, and with a bar for each value if they are evenly spaced."""
    first, last = np.quantile(raw, [0.002, 0.998], method="nearest")
    values = np.unique(raw[(first <= raw) & (raw <= last)])
    if len(values) > 1:
        step = np.diff(values).min()
        places = (values - first) / step
        if places[-1] < MOST_BARS and np.allclose(places, places.round()):
            return np.histogram(raw, round(places[-1]) + 1, (first - step / 2, last + step / 2))
    return np.histogram(raw, int(np.clip(len(raw) ** 0.5, 5, MOST_BARS)), (first, last))


def _draw_atoms(ax: Axes, atoms: dict[float, float], is_alone: bool) -> None:
    """Probabilities are not densities, so beside any density they have an axis of their own."""
    places, weights = list(atoms), list(atoms.values())
    own = ax if is_alone else ax.twinx()
    own.vlines(places, 0, weights, color="C1")
    own.plot(places, weights, "o", color="C1", markersize=4)
    own.set_ylim(0, 1.08 * max(weights))
    own.set_ylabel("probability of a point mass", color="C1")


@known_keywords
def prior(fit: Shrunk | Prior, *, ax: Axes | None = None) -> Axes:
    """A fitted prior: its density and its point masses, over the raw estimates if it has a result.

    A normal prior with covariates is drawn for a unit whose covariates are average.
    """
    shape = _shape(fit.prior if isinstance(fit, Shrunk) else instance("fit", fit, Prior))
    ax, (low, high) = axes(ax), shape.span
    raw = fit._raw() if isinstance(fit, Shrunk) else np.empty(0)
    raw = raw[np.isfinite(raw)]
    if len(raw):
        counts, edges = _histogram(raw)
        first, last = edges[0], edges[-1]
        heights = counts / (len(raw) * np.diff(edges))
        ax.stairs(heights, edges, fill=True, color="0.85", label="raw estimates")
        low, high = max(min(low, first), shape.support[0]), min(max(high, last), shape.support[1])
    if shape.density is not None:
        # The ends are left out, since a density can be infinite there.
        x = np.linspace(low, high, 1003)[1:-1]
        ax.plot(x, shape.density(x), color="C0", label="prior density")
    has_density = shape.density is not None or len(raw) > 0
    if has_density:
        ax.set_ylim(bottom=0)
        ax.legend(fontsize="small")
    labelled(ax, "true value", "density")
    if atoms := {place: weight for place, weight in shape.atoms.items() if weight > 1e-6}:
        _draw_atoms(ax, atoms, not has_density)
    return ax
