"""Full Bayes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from robbins import _core
from robbins._arguments import (
    instance,
    known_keywords,
    number,
    seed_or_fresh,
    text,
    thread_count,
    whole,
)
from robbins._display import label_index, table
from robbins._progress import progress_bar
from robbins.eb import EbFit
from robbins.fit import SampledFit
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class FbDiagnostics:
    """How the chains mixed. The first figures are the worst over every parameter and chain.

    Attributes:
        sampler: "static" or "nuts".
        collapsed: Whether the lower level was integrated out and then drawn exactly.
        parameters: `rhat`, `ess_bulk` and `ess_tail` for each parameter.
        chains: `step_size`, `acceptance`, `steps` a draw, `divergences` and `ebfmi` for each chain.
    """

    rhat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    sampler: str
    collapsed: bool
    ebfmi: float
    parameters: pd.DataFrame = field(repr=False)
    chains: pd.DataFrame = field(repr=False)


class FbFit(SampledFit):
    """The result of `fit_fb`. Its estimates are posterior means."""

    _core: _core.FbFit

    @cached_property
    def diagnostics(self) -> FbDiagnostics:
        names, mixing = self._core.mixing()
        parameters = table(
            mixing, ("rhat", "ess_bulk", "ess_tail"), label_index(names, "parameter")
        )
        columns = "step_size", "acceptance", "steps", "divergences", "ebfmi"
        chains = table(self._core.chains(), columns, None).rename_axis("chain")
        ebfmi = float(chains["ebfmi"].min())
        return FbDiagnostics(*self._core.diagnostics(), ebfmi, parameters, chains)

    def _step_sizes(self) -> NDArray[np.float64]:
        return self._core.chains()[:, 0]

    def _title(self) -> str:
        chains, draws = next(iter(self.draws.values())).shape
        sampler = self.diagnostics.sampler
        return (
            f'Full Bayes: {chains} chains of {draws:,} draws, sampler "{sampler}", seed {self.seed}'
        )

    def _checks(self) -> str:
        checks = self.diagnostics
        return (
            f"R-hat at most {checks.rhat:.3f}; ESS at least {checks.ess_bulk:,.0f} (bulk) and "
            f"{checks.ess_tail:,.0f} (tail); {checks.divergences} divergences"
        )


@known_keywords
def fit_fb(
    model: Model,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    *,
    fixed: Mapping[str, float] | EbFit | None = None,
    warmup: int = 150,
    target_acceptance: float = 0.9,
    sampler: str = "auto",
) -> FbFit:
    """Samples the joint posterior of `model` by Hamiltonian Monte Carlo.

    Args:
        draws: The draws that each chain keeps.
        seed: One seed gives the same draws on any number of threads. By default a fresh one.
        threads: By default every core.
        progress: Whether to show a progress bar. By default one appears after a second, on a
            terminal or in a notebook.
        fixed: Parts of the upper level to hold at given values, by their names among the draws. An
            EB fit stands for the whole of its `upper_level`.
        warmup: The iterations of a warm-up that finds nothing to correct.
        target_acceptance: What the step size is tuned to. Raise it if there are divergences.
        sampler: "static" trajectories, "nuts", or "auto": static, then NUTS if that mixed badly.
    """
    seed = seed_or_fresh(seed)
    options = fb_options(chains, draws, seed, fixed, warmup, target_acceptance, sampler)
    packed = instance("model", model, Model)._core
    with progress_bar(progress) as report:
        core = _core.FbFit(packed, options, thread_count(threads), report)
    return FbFit(model, core)


def fb_options(
    chains: object,
    draws: object,
    seed: int,
    fixed: Mapping[str, float] | EbFit | None,
    warmup: object,
    target_acceptance: object,
    sampler: object,
) -> _core._FbOptions:
    sizes = whole("chains", chains), whole("draws", draws), seed, whole("warmup", warmup)
    given = fixed.upper_level if isinstance(fixed, EbFit) else {} if fixed is None else fixed
    instance("fixed", given, Mapping)  # type: ignore[type-abstract]
    held = {text("a key of fixed", name): number(name, value) for name, value in given.items()}
    return *sizes, number("target_acceptance", target_acceptance), text("sampler", sampler), held
