"""What the plots share: their axes, and text that is shown as it was written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from robbins._arguments import extra, instance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Users' text never goes in a legend, which drops any label that begins with an underscore.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.8, "linestyle": "--"}
MOST_LABELS = 40


def axes(ax: Axes | None, height: float = 4.2) -> Axes:
    """The caller's axes, or those of a new figure."""
    kind: type[Axes] = extra("matplotlib.axes", "plot").Axes
    if ax is not None:
        return instance("ax", ax, kind)
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6.4, height), layout="constrained").add_subplot()


def labelled(ax: Axes, x: str, y: str) -> Axes:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    return ax


def opacity(count: int) -> float:
    """Faint enough that a crowd of marks shows its density."""
    return min(0.9, max(0.03, 4 / max(count, 1) ** 0.5))
