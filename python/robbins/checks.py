"""Checks of a fit against its data: simulation, residuals and cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robbins import _core
from robbins._arguments import (
    instance,
    known_keywords,
    optional_text,
    seed_or_fresh,
    simulation,
    text,
)
from robbins._display import announce, label_index, table
from robbins.errors import InputError
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Loo:
    """How well a fit predicts each observation when that one is left out.

    Attributes:
        elpd: The expected log predictive density, summed over the observations. Higher is better.
        se: Its standard error.
        p_loo: The effective number of parameters.
        k_limit: The highest Pareto k that is reliable with this many draws.
        relative_efficiency: The parameters' average effective sample size, over the draws.
        high_k: The number of rows whose k is over the limit.
        pointwise: `elpd`, `p_loo`, `pareto_k` and the frequency `weight`, for each input row.
        notes: Any warning that it gave.
    """

    elpd: float
    se: float
    p_loo: float
    k_limit: float
    relative_efficiency: float = field(repr=False)
    high_k: int
    pointwise: pd.DataFrame = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)


class Checkable:
    """The checks of every kind of fit.

    An EB fit is checked by draws of everything else given its group SDs, their correlations and its
    smoothness. It makes them when they are first needed, and keeps them.
    """

    model: Model
    _tables: _core.Tables

    @cached_property
    def _checker(self) -> _core.Checks:
        return _core.Checks(self._tables)

    @known_keywords
    def simulate(
        self,
        draws: int = 200,
        seed: int | None = None,
        outcome: str | None = None,
        groups: str = "fitted",
    ) -> NDArray[np.float64]:
        """Data sets from the posterior, shaped (draw, input row), with NaN for rows left out.

        Args:
            seed: One seed gives every `outcome` its part of the same data sets. By default a
                fresh one.
            groups: "fitted" keeps each group's effects, and "new" draws them afresh.
        """
        request = simulation(draws, seed, outcome)
        return self._checker.simulate(request, text("groups", groups)).reshape(request[0], -1)

    @known_keywords
    def residuals(
        self, seed: int | None = None, outcome: str | None = None, at: str = "mean"
    ) -> pd.Series[float]:
        """Randomised quantile residuals by input row: near standard normal if the model is right.

        Args:
            seed: For a discrete outcome's place within its jump, and for the choice of a draw.
            at: The "mean" of the parameters and effects, or one "draw" of them. Only the second
                gives residuals of full width where groups have few rows.
        """
        import pandas as pd

        choices = optional_text("outcome", outcome), text("at", at)
        values = self._checker.residuals(seed_or_fresh(seed), *choices)
        return pd.Series(values, self.model._index, float, "residual")

    def loo(self) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

        An observation is a row with all of its outcomes. No rows x draws matrix is made.
        """
        core = self._checker.loo()
        values = core.pointwise(len(self._checker.frequencies()))
        pointwise = table(values, ("elpd", "p_loo", "pareto_k", "weight"), self.model._index)
        return Loo(*core.totals(), core.high_k(), pointwise, announce(core.notes(), depth=1))

    def log_likelihood(self) -> NDArray[np.float64]:
        """Each row's log density, counted once, shaped (chain, draw, input row).

        Rows left out are NaN. A matrix over 16 GiB is refused; `loo` does not need it.
        """
        by_row = self._checker.log_likelihood().reshape(-1, *self._checker.shape())
        return by_row.transpose(1, 2, 0)

    @known_keywords
    def to_arviz(
        self, log_likelihood: bool = False, posterior_predictive: bool = False, seed: int = 0
    ) -> Any:
        """The draws and the outcomes, as a `DataTree` in ArviZ 1 and an `InferenceData` before it.

        Args:
            log_likelihood: Whether to add each row's log density at each draw.
            posterior_predictive: Whether to add a simulated data set for each draw.
            seed: For those data sets.
        """
        from robbins._arviz import convert

        wanted = instance("posterior_predictive", posterior_predictive, bool)
        return convert(
            self,
            instance("log_likelihood", log_likelihood, bool),
            seed_or_fresh(seed) if wanted else None,
        )

    def _free_draws(self) -> Mapping[str, NDArray[np.float64]]:
        """Draws in which the whole upper level varies."""
        return self._checker.draws()

    def _step_sizes(self) -> NDArray[np.float64] | None:
        """Each chain's, if the fit has a record of them."""
        return None


@known_keywords
def compare_loo(fits: Mapping[str, Checkable]) -> pd.DataFrame:
    """Ranks named fits of the same rows and outcome values by `loo`, from the best down.

    The columns are `elpd`, `se` and `p_loo`; the `difference` from the best, with its
    `difference_se`; and `high_k`, the number of rows whose estimate is unreliable.
    """
    instance("fits", fits, Mapping)  # type: ignore[type-abstract]
    for name, fit in fits.items():
        if not isinstance(fit, Checkable):
            raise InputError(f"{name!r} must be a fit, not {type(fit).__name__}")
    results = [(text("a fit's name", name), fit._checker.loo()) for name, fit in fits.items()]
    names, rows = [], []
    for index, *gap in _core.compare_loo(results):
        name, loo = results[index]
        announce([(kind, f'for "{name}", {note}') for kind, note in loo.notes()], depth=2)
        names.append(name)
        rows.append([*loo.totals()[:3], *gap, loo.high_k()])
    columns = "elpd", "se", "p_loo", "difference", "difference_se", "high_k"
    return table(np.array(rows), columns, label_index(names, "fit")).astype({"high_k": int})
