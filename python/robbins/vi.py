"""Variational inference."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from robbins import _core
from robbins._arguments import (
    choice,
    instance,
    known_keywords,
    number,
    seed_or_fresh,
    text,
    thread_count,
    whole,
)
from robbins._display import ESTIMATES, table
from robbins._frames import row_index
from robbins._progress import progress_bar
from robbins.fit import SampledFit
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class ViDiagnostics:
    """How the ascent went, and how good its result is.

    Attributes:
        pareto_k: Of the importance weights of the joint posterior. Above 0.7 is poor.
        misfit: How far from Gaussian the posterior is along single coordinates. Over 0.75 is poor.
        bias: The largest shift that skewed effects give a parameter, in SDs.
        minibatches: The parts that the rows were split into.
        elbo: Each step's estimate of the evidence lower bound, up to a constant.
    """

    converged: bool
    pareto_k: float
    misfit: float
    bias: float
    minibatches: int
    elbo: NDArray[np.float64] = field(repr=False)


class ViFit(SampledFit):
    """The result of `fit_vi`. Its estimates are the means of draws from the approximation."""

    _core: _core.ViFit

    @cached_property
    def diagnostics(self) -> ViDiagnostics:
        return ViDiagnostics(*self._core.diagnostics())

    @known_keywords
    def net(
        self,
        frame: object,
        theta: float | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """What a slot's `net()` adds to each row's predictor, in a group whose anchor is `theta`.

        By default that is the model's anchor, where only a(x) is left.
        """
        chosen, at = choice(outcome, slot, level), None if theta is None else number("theta", theta)
        payload = self.model._read(frame, self._tables.network_columns(chosen))
        return table(self._tables.network(payload, at, chosen), ESTIMATES, row_index(frame))

    def _title(self) -> str:
        draws = next(iter(self.draws.values())).shape[1]
        return f"Variational inference: {draws:,} draws, seed {self.seed}"

    def _checks(self) -> str:
        checks = self.diagnostics
        return (
            f"{len(checks.elbo):,} steps; Pareto k {checks.pareto_k:.2f}; "
            f"misfit {checks.misfit:.2f}"
        )


@known_keywords
def fit_vi(
    model: Model,
    seed: int | None = None,
    *,
    reference: str = "vi",
    draws: int | None = None,
    minibatches: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> ViFit:
    """Approximates the posterior of `model` by stochastic variational inference.

    Args:
        seed: One seed gives the same fit on any number of threads. By default a fresh one.
        reference: "vi" keeps theta_ref in the variational family; "eb" holds it at its EB estimate.
        draws: Those that the tables come from: by default 4,000, or as few as 400 with many groups.
        minibatches: The parts that the rows are split into; by default up to 16, from 65,536 rows.
        threads, progress: As for `fit_fb`.
    """
    options = (
        seed_or_fresh(seed),
        None if draws is None else whole("draws", draws),
        None if minibatches is None else whole("minibatches", minibatches),
        text("reference", reference),
    )
    packed = instance("model", model, Model)._core
    with progress_bar(progress, "steps") as report:
        core = _core.ViFit(packed, options, thread_count(threads), report)
    return ViFit(model, core)
