"""Small models of every family and structure, with priors tight enough to simulate from."""

from typing import NamedTuple

import numpy as np
import outcome_families

import robbins as rb
from robbins.priors import HalfNormal, Normal, Priors


class Case(NamedTuple):
    name: str
    family: str
    terms: str = "x + (1 | g)"
    # The parts that take the prior of a coefficient, and the scales that are not an anchor's.
    parts: tuple[str, ...] = ("a",)
    scales: tuple[str, ...] = ()
    groups: int = 6
    size: int = 8
    tau: float = 0.5

    def model(self):
        frame = outcome_families.simulate([self.family], groups=self.groups, size=self.size)
        frame["z"] = np.random.RandomState(2).normal(size=len(frame))
        frame["h"] = np.arange(len(frame)) % 4
        truth = outcome_families.TRUTH[self.family]
        slots = {slot: Normal(at_zero, 0.4) for slot, (at_zero, _) in truth.items()}
        priors = Priors(
            theta_ref=slots.pop("mu"),
            slots=slots,
            tau=HalfNormal(self.tau),
            scales=dict.fromkeys(self.scales, HalfNormal(0.3)),
            **dict.fromkeys(self.parts, Normal(0, 0.25)),
        )
        trials = "n" if outcome_families.needs_trials(self.family) else None
        return rb.Model(f"y1 ~ {self.terms}", frame, self.family, trials=trials, priors=priors)


STRUCTURES = [
    ("b", "x + b(x) + (1 | g)", ("a", "b"), ()),
    ("W", "x + W(z, degree=2) + (1 | g)", ("a", "W"), ()),
    ("slopes", "x + (1 + x | g)", ("a",), ("tau[g, x]",)),
    ("crossed", "x + (1 | g) + (1 | h)", ("a",), ()),
]
CASES = [Case(family, family) for family in outcome_families.TRUTH] + [
    Case(f"{family}, {name}", family, *rest)
    for family in ("gaussian", "poisson")
    for name, *rest in STRUCTURES
]
CASES += [
    Case(f"{family}, skewed groups", family, groups=60, size=3, tau=1.5)
    for family in ("bernoulli", "poisson")
]
