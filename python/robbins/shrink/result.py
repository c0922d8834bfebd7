"""What every shrinkage estimator returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins import _core
from robbins._arguments import known_keywords, number
from robbins._display import ESTIMATES, Text, announce, block, paragraphs, table
from robbins.errors import InputError
from robbins.shrink._units import Units

if TYPE_CHECKING:
    import pandas as pd

# What each estimator calls its data, where that is not `x` and `se`.
_ARGUMENTS = {
    "beta_binomial": ("successes", "trials"),
    "gamma_poisson": ("counts", "exposure"),
    "robbins": ("counts",),
    "variances": ("variances", "df"),
}


@dataclass(frozen=True, repr=False)
class Prior:
    """A fitted prior: a small value whose `kind` and parameters are its attributes."""

    _json: str

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Prior:
        """The inverse of `to_dict`."""
        try:
            return cls(_core.checked_prior(json.dumps(values)))
        except TypeError as error:
            raise InputError(f"this is not a fitted prior: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        """The kind and the parameters as plain values, ready for JSON. Infinity is None."""
        return dict(json.loads(self._json))

    def apply(
        self,
        *data: ArrayLike,
        covariates: Any = None,
        threads: int | None = None,
        **named: ArrayLike,
    ) -> Shrunk:
        """Shrinks new units without refitting. The data are those of the prior's estimator."""
        names = _ARGUMENTS.get(self.kind, ("x", "se"))
        given = {**dict(zip(names, data, strict=False)), **named}
        is_repeated = len(given) != len(data) + len(named)
        if self.kind == "gamma_poisson":
            given.setdefault("exposure", 1.0)
        if is_repeated or given.keys() != set(names):
            raise InputError(f"a {self.kind} prior applies to {' and '.join(names)}")
        ordered = {name: given[name] for name in names}
        units = Units(ordered if len(names) == 2 else {**ordered, "size": 1}, threads, covariates)
        return Shrunk(units, units.core.apply(self._json), depth=2)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (values := self.to_dict()):
            raise AttributeError(f"the prior has no parameter {name!r}")
        return values[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.to_dict()]

    def __repr__(self) -> str:
        numbers = {key: value for key, value in self.to_dict().items() if isinstance(value, float)}
        shown = "".join(f" {key}={value:.4g}" for key, value in numbers.items())
        return f"<Prior: {self.kind}{shown}>"


class Shrunk:
    """Each unit's posterior under a fitted prior.

    Attributes:
        mean, sd: The posterior mean and SD.
        lfsr: The local false sign rate, min(P(effect >= 0), P(effect <= 0)); None for counts and
            variances.
        loglik: The marginal log-likelihood at the prior, with all constants.
        gap: For a mixture, a bound on how much higher `loglik` could be; otherwise None.
        notes: What the fit has to say, including every warning that it gave.
    """

    def __init__(
        self,
        units: Units,
        fit: _core._ShrinkFit,
        depth: int,
        estimator: _core._Estimator | None = None,
    ) -> None:
        prior, self.mean, self.sd, self.lfsr, self.loglik, self.gap, notes = fit
        self.prior = Prior(prior)
        self._units, self._fingerprint = units, units.core.fingerprint()
        self._estimator = estimator
        self.notes = announce(notes, depth)

    def _unchanged(self) -> _core.Units:
        core = self._units.core
        if core.fingerprint() != self._fingerprint:
            raise InputError(
                "the input arrays were borrowed, and have been changed since: pass copies, or ask "
                "for intervals before changing them"
            )
        return core

    @known_keywords
    def interval(self, level: float = 0.95) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and the upper ends of each unit's central interval."""
        return self._unchanged().interval(self.prior._json, number("level", level))

    @known_keywords
    def probability_above(self, threshold: float) -> NDArray[np.float64]:
        """Each unit's posterior probability of lying strictly above `threshold`."""
        return self._unchanged().probability_above(self.prior._json, number("threshold", threshold))

    @cached_property
    def sure(self) -> float:
        """Stein's unbiased estimate of the total squared error, the prior's fit included."""
        if self._estimator is None:
            return self._unchanged().risk_estimate(self.prior._json)
        return self._unchanged().risk_estimate_of(self._estimator)

    @known_keywords
    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """`estimate, sd, lower, upper`, and `lfsr` where there is one."""
        columns, names = [self.mean, self.sd, *self.interval(level)], ESTIMATES
        if self.lfsr is None:
            return table(np.transpose(columns), names, self._units.index)
        return table(np.transpose([*columns, self.lfsr]), (*names, "lfsr"), self._units.index)

    def __repr__(self) -> str:
        return f"<Shrunk: {len(self.mean):,} units; {self.prior!r}; loglik {self.loglik:.3f}>"

    def _repr_html_(self) -> str:
        # Intervals are left out: they take time, and need the borrowed arrays to be unchanged.
        columns = {"estimate": self.mean, "sd": self.sd, "lfsr": self.lfsr}
        known = {name: values for name, values in columns.items() if values is not None}
        units = table(np.transpose(list(known.values())), tuple(known), self._units.index)
        head = f"{repr(self.prior)[1:-1]}\nlog-likelihood {self.loglik:.3f}"
        parts = [head, block(f"{len(units):,} units", units), *paragraphs("Note", self.notes)]
        return Text.of(parts)._repr_html_()

    def _raw(self) -> NDArray[np.float64]:
        """Each unit's own estimate; not finite where it has none."""
        self._unchanged()
        observed, size = (np.asarray(values, np.float64) for values in self._units.arrays[:2])
        with np.errstate(divide="ignore", invalid="ignore"):
            is_rate = self.prior.kind in ("beta_binomial", "gamma_poisson")
            return np.broadcast_to(observed / size if is_rate else observed, self.mean.shape)


def fitted(
    estimator: str,
    units: Units,
    method: str = "",
    intervals: str | None = None,
    grid: list[float] | None = None,
) -> Shrunk:
    settings = estimator, method, intervals, grid
    return Shrunk(units, units.core.fit(settings), depth=4, estimator=settings)
