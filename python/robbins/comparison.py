"""How far an empirical Bayes fit is from the full Bayes one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robbins import _core
from robbins._arguments import instance, known_keywords, number
from robbins._display import Summarised, Text, block, label_index, paragraphs, table
from robbins.eb import EbFit
from robbins.errors import InputError
from robbins.fb import FbFit
from robbins.fit import Fit
from robbins.vi import ViFit

if TYPE_CHECKING:
    import pandas as pd

_REFERENCE = "eb", "fb", "difference", "standardised", "width_ratio"
_DISTANCE = (
    "tv_before",
    "tv_after",
    "noise_floor",
    "wasserstein_before",
    "wasserstein_after",
    "standardised",
)


@dataclass(frozen=True)
class Risk:
    """What plugging in the upper level costs the estimates of the anchors.

    Attributes:
        gap: The mean squared gap between the two fits' estimates.
        bound: Its first-order bound: the sensitivities times the upper level's variance. None
            for a variational fit.
        posterior_variance: The anchors' mean FB variance, to set both against.
        units: The number of anchors. Without groups, the one unit is theta_ref.
    """

    gap: float
    bound: float | None
    posterior_variance: float
    units: int


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """The result of `compare`. "Before" and "after" refer to the EB fit's correction.

    Attributes:
        reference: For the upper level, EB less FB, raw and in FB standard deviations.
        distance: For each coefficient and anchor, total variation beside what two FB runs would
            show, and Wasserstein-1 and the gap in the estimate, both in FB standard deviations.
        widths: For each coefficient and anchor, the width of EB's interval over FB's.
        eb_suffices: Whether EB is free of material differences from FB.
        verdict: The same, in a sentence.
    """

    reference: pd.DataFrame
    distance: pd.DataFrame
    widths: pd.DataFrame
    risk: Risk
    eb_suffices: bool
    verdict: str

    def summary(self) -> Text:
        """The comparison on one screen."""
        parts = [block("The upper level, against FB", self.reference)]
        if len(self.widths):
            lower = self.distance.iloc[:, :3].join(self.widths.add_prefix("width_"))
            title = f"The lower level, over {len(lower):,} quantities"
            parts.append(block(title, lower.agg(["min", "median", "max"])))
        bound = (
            ""
            if self.risk.bound is None
            else f", with a first-order bound of {self.risk.bound:.3g}"
        )
        risk = (
            f"the estimates differ by {self.risk.gap:.3g} in mean square{bound}; the posterior "
            f"variance is {self.risk.posterior_variance:.3g}."
        )
        closing = paragraphs("Risk", [risk]) + paragraphs("Verdict", [self.verdict])
        return Text.of(parts + closing)


@known_keywords
def compare(eb: EbFit | ViFit, fb: FbFit, level: float = 0.95) -> Comparison:
    """Compares two fits of the same model and data, with intervals at `level`.

    A variational fit can take the EB fit's place. It has no correction, so "before" is "after".
    """
    if not isinstance(eb, Fit):
        raise InputError(f"eb must be of type EbFit or ViFit, not {type(eb).__name__}")
    fits = eb._tables, instance("fb", fb, FbFit)._core
    upper, (names, lower), risk, suffices, verdict = _core.compare(*fits, number("level", level))
    quantities = label_index(names, "quantity")
    return Comparison(
        reference=table(upper[1], _REFERENCE, label_index(upper[0], "parameter")),
        distance=table(lower[:, : len(_DISTANCE)], _DISTANCE, quantities),
        widths=table(lower[:, len(_DISTANCE) :], ("before", "after"), quantities),
        risk=Risk(*risk),
        eb_suffices=suffices,
        verdict=verdict,
    )
