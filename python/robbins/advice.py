"""Which of the two fits to use, judged from the empirical Bayes fit alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robbins import _core
from robbins._arguments import instance, known_keywords, number, seed_or_fresh, thread_count, whole
from robbins._display import Summarised, Text, label_index, paragraphs, table
from robbins._progress import progress_bar
from robbins.eb import EbFit
from robbins.fb import FbFit
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Evidence:
    """What `recommend` measured. A figure that does not apply is None.

    Attributes:
        rows: Counted by their weights.
        groups: Those of the grouping that has the fewest.
        levels: The rows' level, and one for each grouping in the longest nested chain.
        scale_error: The largest standard error of a scale's logarithm or a correlation's Fisher z.
        prior_shift: How far the prior on theta_ref would move it, in standard errors.
        prior_share: The share of its precision that would come from that prior.
        skewness, kurtosis: Of the standardised effects that look least normal; 0 if normal.
            None unless the groups are measured well enough to tell.
        laplace_error: As in `EbDiagnostics`.
        gap: The forecast gap to FB, as a multiple of what `compare` calls material. None if the
            posterior is too far from normal to tell.
        effective_points: The effective number of upper-level points behind that forecast.
        fb_seconds: What `fit_fb` would take by default, to within a factor of about 3.
    """

    rows: float
    groups: int | None
    levels: int
    scale_error: float | None
    multimodal: bool
    prior_shift: float
    prior_share: float
    skewness: float | None
    kurtosis: float | None
    laplace_error: float
    gap: float | None
    effective_points: float | None
    fb_seconds: float


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Summarised):
    """The result of `recommend`.

    Attributes:
        method: "eb" or "fb".
        reasons: Why.
        remarks: What speaks for the other method, and EB's own merits.
        forecast: For theta_ref, each coefficient and up to 1,000 effects, the expected
            `standardised` gap and `width_ratio` of EB to FB. None where `evidence.gap` is.
    """

    method: str
    reasons: tuple[str, ...]
    remarks: tuple[str, ...]
    evidence: Evidence
    forecast: pd.DataFrame | None

    def summary(self) -> Text:
        """The advice on one screen."""
        title = f"Use {'empirical' if self.method == 'eb' else 'full'} Bayes."
        lines = paragraphs("Reason", self.reasons) + paragraphs("Remark", self.remarks)
        return Text("\n".join([title, *lines]))


@known_keywords
def recommend(
    eb: EbFit, coverage_critical: bool = False, budget: float | None = None
) -> Recommendation:
    """Advises FB, unless nothing speaks against `eb` and FB is over the budget. It runs no FB.

    Args:
        coverage_critical: Whether the intervals must cover as stated.
        budget: The seconds that a fit may take. By default there is no limit.
    """
    seconds = None if budget is None else number("budget", budget)
    needs = instance("coverage_critical", coverage_critical, bool), seconds
    method, reasons, remarks, figures, gaps = _core.recommend(
        instance("eb", eb, EbFit)._core, *needs
    )
    columns = "standardised", "width_ratio"
    forecast = None if gaps is None else table(gaps[1], columns, label_index(gaps[0], "quantity"))
    return Recommendation(method, tuple(reasons), tuple(remarks), Evidence(**figures), forecast)


@known_keywords
def fit_auto(
    model: Model,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> EbFit | FbFit:
    """Fits `model` by EB, and goes on to FB unless the gap between them is shown to be small.

    The result is what `fit_eb` or `fit_fb` would give, and its last note says why it was chosen.
    The arguments are those of `fit_fb`. The choice uses no random numbers.
    """
    seed = seed_or_fresh(seed)
    options = whole("chains", chains), whole("draws", draws), seed
    packed = instance("model", model, Model)._core
    with progress_bar(progress) as report:
        core = _core.fit_auto(packed, options, thread_count(threads), report)
    if isinstance(core, _core.EbFit):
        return EbFit(model, core)
    return FbFit(model, core)
