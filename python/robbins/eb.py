"""Empirical Bayes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins import _core
from robbins._arguments import (
    instance,
    known_keywords,
    number,
    optional_text,
    seed_or_fresh,
    text,
    thread_count,
    whole,
)
from robbins._display import label_index, table
from robbins.errors import InputError
from robbins.fit import Fit
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class EbDiagnostics:
    """How the maximisation went.

    Attributes:
        condition_number: Of the upper level's Hessian scaled to a unit diagonal, before any ridge.
        ridge: What was added to that diagonal to meet `condition_limit`.
        start_values: The criterion at the maximum that each start led to; NaN if it led to none.
        dispersion: The highest of those less the lowest.
        multimodal: Whether the starts led to more than one maximum.
        boundary: Whether a scale is estimated at exactly 0, a covariance as singular, or a shape
            at its limit.
        quadrature: The nodes that integrated the group effect; 1 is Laplace's approximation.
        laplace_error: A rough bound, in standard errors, on the bias that this leaves in the group
            SDs. Above 0.5 it matters.
        slot_condition_numbers: The condition number of each slot's own part of that Hessian.
    """

    converged: bool
    iterations: int
    condition_number: float
    ridge: float
    start_values: list[float]
    dispersion: float
    multimodal: bool
    boundary: bool
    quadrature: int
    laplace_error: float
    slot_condition_numbers: dict[str, float]


@dataclass(frozen=True, eq=False)
class Correction:
    """What the correction does to 95% intervals.

    Attributes:
        inflation: For each part of the lower level, its interval's width over the plug-in one's.
        constant: kappa Sigma for the references. With one slot it is a number, or for p outcomes a
            p x p matrix. With K slots it is shaped (K, p, p), and NaN where an outcome lacks one.
    """

    method: str
    inflation: pd.Series[float]
    constant: float | NDArray[np.float64]


class EbFit(Fit):
    """The result of `fit_eb`. Its estimates are the values at the conditional modes."""

    def __init__(self, model: Model, core: _core.EbFit, quiet: bool = False) -> None:
        super().__init__(model, core.tables(), quiet)
        self.method, self._correction = core.settings()
        self._core = core

    @property
    def log_marginal(self) -> float:
        """The maximised log-likelihood, with all constants and no prior on the upper level."""
        return self._core.log_marginal()

    @property
    def aic(self) -> float:
        """Akaike's criterion, for method "ml". A smooth's penalised part counts as its scale."""
        return self._core.aic()

    @property
    def bic(self) -> float:
        """Schwarz's criterion, likewise, with the rows counted by their weights."""
        return self._core.bic()

    @property
    def upper_level(self) -> dict[str, float]:
        """The estimated references, scales and correlations, by their names among the draws."""
        return self._core.upper_level()

    @cached_property
    def diagnostics(self) -> EbDiagnostics:
        return EbDiagnostics(*self._core.diagnostics(), dict(self._core.slot_condition_numbers()))

    @cached_property
    def correction(self) -> Correction:
        import pandas as pd

        names, ratios, constants = self._core.correction(0.95)
        inflation = pd.Series(ratios, label_index(names, "quantity"), float, "inflation")
        size = len(self.model.slots)
        tensor = np.reshape(constants, (-1, size, size))
        constant = tensor if len(tensor) > 1 else tensor[0] if size > 1 else tensor.item()
        return Correction(self._correction, inflation, constant)

    @known_keywords
    def sample(
        self, draws: int = 1000, chains: int = 4, seed: int | None = None, corrected: bool = True
    ) -> Mapping[str, NDArray[np.float64]]:
        """Draws of the parameters, named and shaped as those of `FbFit.draws`.

        The lower level comes from its posterior given the estimated upper level. If `corrected`,
        the upper level varies too, and moves the lower level with it.
        """
        size = whole("chains", chains), whole("draws", draws)
        return self._core.sample(*size, seed_or_fresh(seed), instance("corrected", corrected, bool))

    @known_keywords
    def profile(self, name: str | None = None, at: ArrayLike | None = None) -> pd.DataFrame:
        """Refits with one scale, such as "tau[school]", held at each of `at` or over its range.

        `criterion` is what the fit maximises, and `likelihood` is that without this scale's own
        prior and Jacobian. Both are less their values at the estimate, `attrs["estimate"]`.
        """
        points = None if at is None else [number("at", x) for x in np.ravel(at)]
        scale, estimate, points, values = self._questions.profile(
            optional_text("name", name), points
        )
        curves = table(values, ("criterion", "likelihood"), label_index(points, scale))
        curves.attrs["estimate"] = estimate
        return curves

    def _draws(self, seed: int | None) -> Mapping[str, NDArray[np.float64]]:
        return self.sample(seed=0 if seed is None else seed)

    def _free_draws(self) -> Mapping[str, NDArray[np.float64]]:
        return self._draws(None)

    def _title(self) -> str:
        return f'Empirical Bayes: method "{self.method}", correction "{self._correction}"'

    def _checks(self) -> str:
        checks = self.diagnostics
        modes = "several modes" if checks.multimodal else "one mode"
        return (
            f"log marginal likelihood {self.log_marginal:.3f}; {modes} from "
            f"{len(checks.start_values)} starts; condition number {checks.condition_number:.3g}"
        )


@known_keywords
def fit_eb(
    model: Model,
    method: str = "marginal",
    correction: str = "propagate",
    *,
    quadrature: int | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    condition_limit: float = 1e10,
    threads: int | None = None,
) -> EbFit:
    """Fits `model` by empirical Bayes. Only the bootstrap uses random numbers.

    Args:
        method: "marginal" keeps weak priors on the scales, so none is ever 0. "ml" and "reml" are
            the classical criteria, without priors.
        correction: How intervals allow for the upper level being estimated: "propagate",
            "inflate", "bootstrap" or "none".
        quadrature: The nodes of adaptive quadrature over a single group effect; 1 is Laplace's
            approximation. By default "marginal" takes 5 to 15 where that matters, and the others 1.
        replicates, seed: The bootstrap's; by default 1,000 and 0.
        condition_limit: Above this condition number, the upper level's Hessian gets a ridge.
        threads: By default every core. The result does not depend on it.
    """
    options = eb_options(method, correction, quadrature, replicates, seed, condition_limit)
    core = _core.EbFit(instance("model", model, Model)._core, options, thread_count(threads))
    return EbFit(model, core)


def eb_options(
    method: object,
    correction: object,
    quadrature: object,
    replicates: object,
    seed: object,
    condition_limit: object,
) -> _core._EbOptions:
    names = text("method", method), text("correction", correction)
    if correction != "bootstrap" and (replicates is not None or seed is not None):
        raise InputError('replicates and seed are for correction="bootstrap" alone')
    return (
        *names,
        number("condition_limit", condition_limit),
        None if quadrature is None else whole("quadrature", quadrature),
        1000 if replicates is None else whole("replicates", replicates),
        0 if seed is None else seed_or_fresh(seed),
    )
