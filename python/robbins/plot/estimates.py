"""Plots of what was estimated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from robbins._arguments import instance, known_keywords
from robbins.errors import InputError
from robbins.fit import Fit
from robbins.plot._axes import GUIDE, LITERAL, MOST_LABELS, axes, labelled, opacity
from robbins.shrink.result import Shrunk

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_LINES = 500


def _value_name(term: str | None) -> str:
    return "anchor, on the link scale" if term is None else f"coefficient of {term}"


def _refuse_choices(source: object, **choices: tuple[object, object]) -> None:
    """Each choice comes with its default, which is all that a source other than a fit allows."""
    for name, (value, default) in choices.items():
        if value != default:
            raise InputError(f"{name} applies to a fit, not to a {type(source).__name__}")


@known_keywords
def shrinkage(
    fit: Fit | Shrunk,
    name: str | None = None,
    *,
    slot: str = "mu",
    outcome: str | None = None,
    term: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line from each group's or unit's raw estimate down to its shrunken one.

    Of more than 500, that many are drawn, evenly spaced in rank and with both extremes.
    """
    if isinstance(fit, Shrunk):
        _refuse_choices(
            fit, name=(name, None), slot=(slot, "mu"), outcome=(outcome, None), term=(term, None)
        )
        raw, shrunken, label, centre = fit._raw(), fit.mean, "estimate", None
    else:
        rows = instance("fit", fit, Fit).groups(name, slot=slot, outcome=outcome, term=term)  # type: ignore[type-abstract]
        raw, shrunken = rows["raw"].to_numpy(), rows["estimate"].to_numpy()
        label = f"{rows.index.name}: {_value_name(term)}"
        centre = shrunken[0] - rows["deviation"].iloc[0]
    ax = axes(ax)
    from matplotlib.collections import LineCollection

    order = np.argsort(raw)
    order = order[np.isfinite(raw[order])]
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MOST_LINES)).round().astype(int)]
    ends, alpha = np.column_stack([raw[shown], shrunken[shown]]), opacity(len(shown))
    heights = np.broadcast_to([1.0, 0.0], ends.shape)
    lines = list(np.stack([ends, heights], axis=2))
    ax.add_collection(LineCollection(lines, colors="C0", linewidths=0.8, alpha=alpha))
    ax.plot(ends.ravel(), heights.ravel(), "o", color="C0", markersize=4, alpha=alpha, mew=0)
    if centre is not None:
        ax.axvline(centre, **GUIDE)
    ax.set_yticks([0, 1], ["shrunken", "raw"])
    return labelled(ax, label, f"{len(shown):,} of {len(raw):,}" if len(shown) < len(raw) else "")


@known_keywords
def caterpillar(
    fit: Fit | Shrunk | pd.DataFrame,
    name: str | None = None,
    *,
    level: float = 0.95,
    slot: str = "mu",
    outcome: str | None = None,
    term: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Estimates in order, with their intervals: a fit's groups, shrunken units, or any table."""
    import pandas as pd

    centre, label = None, "estimate"
    if isinstance(fit, Shrunk | pd.DataFrame):
        _refuse_choices(
            fit, name=(name, None), slot=(slot, "mu"), outcome=(outcome, None), term=(term, None)
        )
        if isinstance(fit, pd.DataFrame):
            _refuse_choices(fit, level=(level, 0.95))
        rows = fit.to_frame(level) if isinstance(fit, Shrunk) else fit
    else:
        rows = instance("fit", fit, Fit).groups(name, level, slot, outcome, term)  # type: ignore[type-abstract]
        centre = rows["estimate"].iloc[0] - rows["deviation"].iloc[0]
        label = f"{_value_name(term)}, with {100 * level:g}% intervals"
    if not {"estimate", "lower", "upper"} <= set(rows.columns):
        raise InputError("the table needs the columns estimate, lower and upper")
    rows, is_few = rows.sort_values("estimate", kind="stable"), len(rows) <= MOST_LABELS
    ax = axes(ax, max(2.5, 1 + 0.18 * len(rows)) if is_few else 4.8)
    places, kind = (
        np.arange(1, len(rows) + 1),
        " and ".join(filter(None, map(_text, rows.index.names))),
    )
    ax.hlines(places, rows["lower"], rows["upper"], color="C0" if is_few else "#9ec5e0", lw=1.2)
    ax.plot(rows["estimate"], places, "o", color="0.1", markersize=4 if is_few else 1.5, mew=0)
    if centre is not None:
        ax.axvline(centre, **GUIDE)
    if is_few:
        ax.set_yticks(places, [_text(label) for label in rows.index], fontsize="small", **LITERAL)
    return labelled(ax, label, kind if is_few else f"{kind or 'unit'}, in order")


def _text(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(str, label))
    return "" if label is None else str(label)


@known_keywords
def smooth(
    fit: Fit,
    name: str | None = None,
    *,
    level: float = 0.95,
    slot: str = "mu",
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One smooth's curve on the link scale, with its pointwise band."""
    curve = instance("fit", fit, Fit).smooth(name, None, level, slot, outcome)  # type: ignore[type-abstract]
    ax, at = axes(ax), curve.index.to_numpy()
    ax.fill_between(at, curve["lower"], curve["upper"], color="C0", alpha=0.25, linewidth=0)
    ax.plot(at, curve["estimate"], color="C0")
    ax.axhline(0, **GUIDE)
    name = name or str(fit.smooths(level, slot, outcome).index.get_level_values("term")[0])
    return labelled(ax, str(curve.index.name), f"{name}, with a {100 * level:g}% band")
