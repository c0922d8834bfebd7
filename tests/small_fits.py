"""A small grouped data set, and the ways to fit a model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import robbins as rb

full_bayes = partial(rb.fit_fb, seed=1)
both_fits = pytest.mark.parametrize("fit", [rb.fit_eb, full_bayes], ids=["eb", "fb"])
every_fit = pytest.mark.parametrize(
    "fit", [rb.fit_eb, full_bayes, partial(rb.fit_vi, seed=1)], ids=["eb", "fb", "vi"]
)


def grouped(groups=12, size=15):
    """Covariates x, z and colour, groups g, and an outcome for every family."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(groups), size)
    x, z = rng.normal(1, 1, (2, len(g)))
    eta = rng.normal(0, 0.8, groups)[g] + 0.4 * x
    trials = rng.integers(1, 20, len(g))
    columns = {
        "y": rng.normal(eta, 0.5),
        "success": rng.binomial(1, expit(eta)),
        "hits": rng.binomial(trials, expit(eta)),
        "count": rng.poisson(np.exp(eta)),
        "spread": rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        "se": rng.uniform(0.4, 0.8, len(g)),
        "o": rng.normal(0, 0.2, len(g)),
        "colour": rng.choice(["red", "blue"], len(g)),
    }
    return pd.DataFrame({"g": g, "x": x, "z": z, "trials": trials, **columns})


def family_model(family, frame, terms="x + (1 | g)", **options):
    """A model of the column of `grouped` that suits the family."""
    if family == "binomial":
        options["trials"] = "trials"
    return rb.Model(f"{OUTCOMES[family]} ~ {terms}", frame, family, **options)


OUTCOMES = {
    "gaussian": "y",
    "bernoulli": "success",
    "binomial": "hits",
    "poisson": "count",
    "negative_binomial": "spread",
}
every_family = pytest.mark.parametrize("family", OUTCOMES)
