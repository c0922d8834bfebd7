"""Simulated models that vary in family, structure, size and tau, and how `fit_auto` does on one."""

import warnings
from typing import NamedTuple

import numpy as np
import outcome_families
import pandas as pd

import robbins as rb

COMMON = ["gaussian", "gaussian", "bernoulli", "poisson", "negative_binomial"]
FAMILIES = 2 * COMMON + [family for family in outcome_families.TRUTH if family != "tweedie"]
TERMS = {
    "anchors": "x + (1 | g)",
    "group covariate": "x + w + (1 | g)",
    "slopes": "x + (1 + x | g)",
    "crossed": "x + (1 | g) + (1 | h)",
    "nested": "x + (1 | top/g)",
    "slot": "x + (1 | g)",
    "multiplied": "x + b(x) + (1 | g)",
    "smooth": "s(x) + (1 | g)",
    "prior": "x + (1 | g)",
    "no groups": "x + w",
}
STRUCTURES = ["anchors", "anchors", "slopes", "crossed", *TERMS]


def simulate(seed, most_rows=3000):
    """A description and a model: 5 to 200 groups of 2 to 60 rows, and tau from 0.15 to 1.5."""
    random = np.random.RandomState(seed)

    def spread(low, high):
        return np.exp(random.uniform(np.log(low), np.log(high)))

    family, structure = str(random.choice(FAMILIES)), str(random.choice(STRUCTURES))
    groups, tau = round(spread(5, 200)), spread(0.15, 1.5)
    size = min(round(spread(2, 60)), most_rows // groups)
    g = np.r_[np.arange(groups), random.randint(groups, size=groups * (size - 1))]
    x, w = random.normal(size=len(g)), random.normal(size=groups)[g]
    h, top = random.randint(round(spread(5, 40)), size=len(g)), g % max(3, groups // 4)

    def effects(codes, sd):
        return random.normal(0, sd, codes.max() + 1)[codes]

    truth, anchors = outcome_families.TRUTH[family], effects(g, tau)
    eta = {slot: np.full(len(g), float(at_zero)) for slot, (at_zero, _) in truth.items()}
    eta["mu"] += truth["mu"][1] * x + (0 if structure == "no groups" else anchors)
    extras = {
        "group covariate": 0.3 * w,
        "slopes": effects(g, 0.5 * tau) * x,
        "crossed": effects(h, spread(0.2, 0.8)),
        "nested": effects(top, spread(0.2, 0.8)),
        "multiplied": 0.3 * anchors * x,
        "smooth": 0.5 * np.sin(2 * x),
    }
    eta["mu"] += extras.get(structure, 0)
    options = {"trials": "n"} if outcome_families.needs_trials(family) else {}
    if structure == "slot" and len(truth) > 1:
        slot = list(truth)[1]
        eta[slot] += truth[slot][1] * x
        options["slots"] = {slot: "x"}
    if structure == "prior":
        prior = rb.priors.Normal(truth["mu"][0] + random.normal(0, 0.3), spread(0.2, 2))
        options["priors"] = rb.priors.Priors(theta_ref=prior)
    y = outcome_families.draw(random, family, eta)
    y = np.clip(y, 1e-9, 1 - 1e-9) if family == "beta" else y
    columns = {"y": y, "x": x, "w": w, "g": g, "h": h, "top": top, "n": outcome_families.TRIALS}
    model = rb.Model(f"y ~ {TERMS[structure]}", pd.DataFrame(columns), family=family, **options)
    return f"{family}, {structure}, {groups} groups of {size}, tau {tau:.2f}", model


class Trial(NamedTuple):
    chose_eb: bool
    eb_suffices: bool


def trial(model, draws):
    """What `fit_auto` chooses, and what `compare` says after 4 chains of `draws`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rb.RobbinsWarning)
        chosen = rb.fit_auto(model, draws=draws, seed=1, threads=1)
        if isinstance(chosen, rb.EbFit):
            eb, fb = chosen, rb.fit_fb(model, draws=draws, seed=1, threads=1)
        else:
            eb, fb = rb.fit_eb(model, threads=1), chosen
        return Trial(eb is chosen, rb.compare(eb, fb).eb_suffices)
