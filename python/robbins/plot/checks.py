"""Plots of whether a fit can be trusted."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins._arguments import hint, instance, known_keywords, number, optional_text
from robbins._core import MATERIAL_GAP, MATERIAL_WIDTH
from robbins.comparison import Comparison, compare
from robbins.eb import EbFit
from robbins.errors import InputError
from robbins.fb import FbFit
from robbins.fit import Fit
from robbins.plot._axes import GUIDE, LITERAL, axes, labelled, opacity
from robbins.vi import ViFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Half the 95% quantile of chi-square with one degree of freedom.
LIKELIHOOD_DROP = 1.9207
MOST_BARS = 30


@known_keywords
def comparison(
    eb: Comparison | EbFit | ViFit, fb: FbFit | None = None, *, ax: Axes | None = None
) -> Axes:
    """EB against FB for every quantity: the gap in the estimate, and the ratio of the widths.

    It takes a `Comparison` or the two fits. In the shaded box, a difference is not material.
    """
    if isinstance(eb, Comparison) == (fb is not None):
        raise InputError("give either a Comparison, or an EB fit and an FB fit")
    result = eb if isinstance(eb, Comparison) else compare(eb, instance("fb", fb, FbFit))
    ax, upper = axes(ax), result.reference
    box = [-MATERIAL_GAP, MATERIAL_GAP], 1 - MATERIAL_WIDTH, 1 + MATERIAL_WIDTH
    ax.fill_between(*box, color="0.92", linewidth=0)
    ax.axhline(1, **GUIDE)
    ax.axvline(0, **GUIDE)
    if len(result.widths):
        gaps, alpha = result.distance["standardised"], opacity(len(result.widths))
        for when, colour in ("before", "C1"), ("after", "C0"):
            label = f"lower level, {when} the correction"
            ax.plot(gaps, result.widths[when], "o", c=colour, ms=4, mew=0, alpha=alpha, label=label)
    ax.plot(upper["standardised"], upper["width_ratio"], "D", c="0.1", ms=5, label="upper level")
    for name, x, y in zip(upper.index, upper["standardised"], upper["width_ratio"], strict=True):
        if abs(x) > MATERIAL_GAP or abs(y - 1) > MATERIAL_WIDTH:
            ax.annotate(name, (x, y), (5, 4), textcoords="offset points", size="small", **LITERAL)
    ax.margins(0.12)
    for handle in ax.legend(fontsize="small").legend_handles:
        if handle is not None:
            handle.set_alpha(1)
    return labelled(ax, "EB less FB, in FB standard deviations", "EB's interval width over FB's")


@known_keywords
def profile(
    eb: EbFit, name: str | None = None, *, at: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """`eb.profile` in one scale, with the estimate and the drop that bounds a 95% interval."""
    curves = instance("eb", eb, EbFit).profile(name, at).sort_index()
    ax = axes(ax)
    ax.plot(curves.index, curves["criterion"], color="C0", label=f'criterion of "{eb.method}"')
    if eb.method == "marginal":
        label = "without this scale's prior and Jacobian"
        ax.plot(curves.index, curves["likelihood"], "--", color="C1", label=label)
    ax.plot(curves.attrs["estimate"], 0, "o", color="C0", label="estimate")
    ax.axhline(-LIKELIHOOD_DROP, **GUIDE)
    ax.legend(fontsize="small")
    return labelled(ax, str(curves.index.name), "logarithm, less its value at the estimate")


@known_keywords
def trace(fb: FbFit, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each chain's draws of a row of `fb.diagnostics.parameters`; by default of the worst R-hat."""
    mixing = instance("fb", fb, FbFit).diagnostics.parameters
    names = list(mixing.index)
    if optional_text("name", name) is None:
        name = names[int(np.argmax(np.nan_to_num(mixing["rhat"])))]
    if name not in names:
        raise InputError(f'unknown parameter "{name}"; {hint(str(name), names)}')
    # The table has a row for each scalar and then each level, in the order of the draws.
    place = names.index(name)
    levels = [own for draws in fb.draws.values() for own in np.atleast_3d(draws).transpose(2, 0, 1)]
    ax, (rhat, ess, _) = axes(ax, 3.2), mixing.iloc[place]
    ax.plot(levels[place].T, linewidth=0.5, alpha=0.7)
    ax.set_title(f"R-hat {rhat:.3f}, bulk ESS {ess:,.0f}", fontsize="medium")
    return labelled(ax, "draw", str(name))


@known_keywords
def elbo(vi: ViFit, *, ax: Axes | None = None) -> Axes:
    """Each step's estimate of the evidence lower bound, and their running mean over 32 steps."""
    values, ax = instance("vi", vi, ViFit).diagnostics.elbo, axes(ax, 3.2)
    ax.plot(values, color="C0", linewidth=0.5, alpha=0.5)
    ax.plot(np.arange(31, len(values)), np.convolve(values, np.full(32, 1 / 32), "valid"), "C0")
    return labelled(ax, "step", "ELBO, up to a constant")


def _bin_edges(
    observed: NDArray[np.float64], simulated: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Bins over all but the tails of the data and the simulations, with whole widths for counts."""
    ends = [np.quantile(own, [0.005, 0.995], method="nearest") for own in (observed, simulated)]
    low, high = np.min(ends), np.max(ends)
    if (observed % 1 == 0).all() and (simulated % 1 == 0).all():
        width = np.ceil((high - low + 1) / MOST_BARS)
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    return np.linspace(low, high, int(np.clip(len(observed) ** 0.5, 5, MOST_BARS)) + 1)


@known_keywords
def predictive(
    fit: Fit,
    *,
    draws: int = 100,
    seed: int = 0,
    level: float = 0.95,
    outcome: str | None = None,
    groups: str = "fitted",
    ax: Axes | None = None,
) -> Axes:
    """The histogram of the outcome, over a band that holds `level` of the simulations.

    They are those of `fit.simulate`. A row counts by its weight but is simulated once, so weights
    above 1 make the band too wide.
    """
    if not 0 < number("level", level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, but is {level}")
    instance("fit", fit, Fit)  # type: ignore[type-abstract]
    simulated, name = (
        fit.simulate(draws, seed, outcome, groups),
        outcome or next(iter(fit.model.slots)),
    )
    observed = fit._checker.observed(name)
    is_fitted = ~np.isnan(observed)
    observed, simulated = observed[is_fitted], simulated[:, is_fitted]
    weights = fit._checker.frequencies()[is_fitted]
    ax, edges = axes(ax), _bin_edges(observed, simulated)
    clipped = (one.clip(edges[0], edges[-1]) for one in (observed, *simulated))
    seen, *counts = (np.histogram(one, edges, weights=weights)[0] for one in clipped)
    lower, median, upper = np.quantile(counts, [0.5 - level / 2, 0.5, 0.5 + level / 2], axis=0)
    label = f"{100 * level:g}% of simulations"
    ax.stairs(upper, edges, baseline=lower, fill=True, color="C0", alpha=0.3, label=label)
    ax.hlines(median, edges[:-1], edges[1:], color="C0", label="their median")
    centres = (edges[:-1] + edges[1:]) / 2
    ax.plot(centres, seen, "o", color="0.1", ms=4, label="observed")
    ax.set_ylim(bottom=0)
    ax.legend(fontsize="small")
    return labelled(ax, name, "rows, with the tails in the end bins")
