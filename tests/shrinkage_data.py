"""Seeded data for every estimator of `rb.shrink`."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from robbins import shrink


def estimates(n, seed=1):
    """Effects that are 80% zero and otherwise heavy-tailed, with unequal errors."""
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.5, 2, n)
    return rng.normal(2 * rng.standard_t(5, n) * (rng.random(n) < 0.2), se), se


def equal_errors(n, seed=1):
    return np.random.default_rng(seed).normal(1, 4, n), np.full(n, 2.0)


def proportions(n, seed=1):
    rng = np.random.default_rng(seed)
    trials = rng.integers(10, 501, n)
    return rng.binomial(trials, rng.beta(20, 60, n)), trials


def rates(n, seed=1):
    rng = np.random.default_rng(seed)
    exposure = rng.uniform(1, 10, n)
    return rng.poisson(exposure * rng.gamma(3, 0.5, n)), exposure


def counts(n, seed=1):
    return rates(n, seed)[:1]


def sample_variances(n, seed=1):
    rng = np.random.default_rng(seed)
    df = rng.integers(3, 11, n)
    return 50 / rng.chisquare(5, n) * rng.chisquare(df) / df, df


# Each estimator, with what makes its data.
ESTIMATORS = {
    "raw": (shrink.raw, estimates),
    "known_prior": (partial(shrink.known_prior, tau=1.5), estimates),
    "james_stein": (shrink.james_stein, equal_errors),
    "limited": (partial(shrink.james_stein, limit=0.5), equal_errors),
    "normal": (shrink.normal, estimates),
    "reml": (partial(shrink.normal, method="reml"), estimates),
    "sure": (partial(shrink.normal, method="sure"), estimates),
    "morris": (partial(shrink.normal, method="reml", intervals="morris"), estimates),
    "robust": (partial(shrink.normal, method="ml", intervals="robust"), estimates),
    "point_normal": (shrink.point_normal, estimates),
    "point_laplace": (shrink.point_laplace, estimates),
    "scale_mixture": (shrink.scale_mixture, estimates),
    "npmle": (shrink.npmle, estimates),
    "beta_binomial": (shrink.beta_binomial, proportions),
    "beta_binomial_ml": (partial(shrink.beta_binomial, method="ml"), proportions),
    "gamma_poisson": (shrink.gamma_poisson, rates),
    "gamma_poisson_ml": (partial(shrink.gamma_poisson, method="ml"), rates),
    "robbins": (shrink.robbins, counts),
    "variances": (shrink.variances, sample_variances),
}
MIXTURES = ["point_normal", "point_laplace", "scale_mixture", "npmle"]


def assert_same_units(found, expected, tolerance=0):
    assert_allclose(found.to_frame(), expected.to_frame(), rtol=tolerance, atol=tolerance)
