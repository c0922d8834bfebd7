"""Other links against a direct maximisation, and `precision` against models that say the same."""

import numpy as np
import outcome_families as families
import pandas as pd
import pytest
from checks import assert_mixed, assert_recovers, assert_same
from dense import jacobian
from dense_mixed import assert_matches
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from small_fits import full_bayes

import robbins as rb

INVERSES = {
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "log": np.exp,
    "identity": lambda eta: eta,
}
# From the mean, and the value of the second slot where there is one.
DISTRIBUTIONS = {
    "bernoulli": lambda mean: stats.bernoulli(mean),
    "binomial": lambda mean: stats.binom(12, mean),
    "poisson": stats.poisson,
    "gaussian": stats.norm,
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "beta": lambda mean, phi: stats.beta(mean * phi, (1 - mean) * phi),
    "negative_binomial": lambda mean, phi: stats.nbinom(phi, phi / (phi + mean)),
    "beta_binomial": lambda mean, phi: stats.betabinom(12, mean * phi, (1 - mean) * phi),
}
LINKS = [
    ("bernoulli", "probit", [-0.3, 0.8]),
    ("bernoulli", "cloglog", [-0.5, 0.8]),
    ("bernoulli", "log", [-1.3, 0.5]),
    ("binomial", "cloglog", [-0.5, 0.8]),
    ("poisson", "identity", [6, 2]),
    ("gaussian", "log", [2, 0.5, 0.5]),
    ("gamma", "identity", [6, 2, 2]),
    ("beta", "probit", [-0.3, 0.5, 2]),
]
X = np.linspace(-1, 1, 400)
PRECISION = np.random.RandomState(2).uniform(0.3, 4, 400)


def assert_is_direct_fit(fit, y, distribution, start):
    def loss(values):
        at = distribution(values)
        return -(at.logpmf(y) if hasattr(at.dist, "pmf") else at.logpdf(y)).sum()

    best = optimize.minimize(
        loss, start, method="SLSQP", bounds=[(v - 0.4, v + 0.4) for v in start], tol=1e-11
    )
    sds = np.sqrt(np.diag(np.linalg.inv(jacobian(lambda at: jacobian(loss, at), best.x))))
    assert fit.log_marginal == pytest.approx(-best.fun, abs=1e-5)
    found = pd.concat([fit.coef(slot=slot) for slot in fit.model.slots["y"]])
    assert_matches(found, pd.DataFrame({"estimate": best.x, "sd": sds}))
    assert_allclose(fit.predict().estimate, distribution(best.x).mean(), rtol=1e-3)


def linked(family, link, values, shift=0):
    mean = INVERSES[link](values[0] + values[1] * X + shift)
    return DISTRIBUTIONS[family](mean, *np.exp(values[2:]))


def model_of(terms, family, y, **options):
    frame = {"y": y, "x": X, "n": np.full(400, 12), "g": np.arange(400) % 16, "p": PRECISION}
    trials = "n" if families.needs_trials(family) else None
    return rb.Model(f"y ~ {terms}", frame, family, trials=trials, **options)


@pytest.mark.parametrize(("family", "link", "truth"), LINKS)
def test_a_link_matches_a_direct_fit(family, link, truth):
    y = linked(family, link, truth).rvs(random_state=1)
    fit = rb.fit_eb(model_of("x", family, y, link=link), "ml")
    assert_is_direct_fit(fit, y, lambda values: linked(family, link, values), truth)


@pytest.mark.parametrize(("family", "link", "truth"), LINKS)
def test_a_link_works_with_groups(family, link, truth):
    anchors = np.random.RandomState(1).normal(0, 0.25, 16)
    y = linked(family, link, truth, np.tile(anchors, 25)).rvs(random_state=1)
    model = model_of("x + (1 | g)", family, y, link=link)
    fb = full_bayes(model)
    assert_mixed(fb)
    for fit in (rb.fit_eb(model), fb):
        assert_recovers(fit.coef(), truth[:2])
        assert_recovers(fit.groups(), truth[0] + anchors)


@pytest.mark.parametrize(
    ("family", "inverse", "power"),
    [
        ("gaussian", INVERSES["identity"], -0.5),
        ("gamma", np.exp, 1),
        ("negative_binomial", np.exp, 1),
        ("beta", expit, 1),
        ("beta_binomial", expit, 1),
    ],
)
def test_precision_divides_the_dispersion(family, inverse, power):
    def distribution(values):
        second = np.exp(values[2]) * PRECISION**power
        return DISTRIBUTIONS[family](inverse(values[0] + values[1] * X), second)

    y = distribution([0.8, 0.5, 0.7]).rvs(random_state=1)
    fit = rb.fit_eb(model_of("x", family, y, precision="p"), "ml")
    assert_is_direct_fit(fit, y, distribution, [0.8, 0.5, 0.7])


def test_precision_with_groups_equals_the_known_errors_that_it_implies():
    frame = families.simulate(["gaussian"]).assign(p=np.resize(PRECISION, 500))
    formula = "y1 ~ x + (1 | g)"
    fit = rb.fit_eb(rb.Model(formula, frame, precision="p"), "reml")
    sigma = np.exp(fit.reference().estimate["sigma"])
    known = frame.assign(se=sigma / np.sqrt(frame.p))
    same = rb.fit_eb(rb.Model(formula, known, se="se"), "reml")
    assert fit.log_marginal == pytest.approx(same.log_marginal, abs=1e-6)
    assert_allclose(fit.groups().estimate, same.groups().estimate, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "slot", "power"), [("tweedie", "phi", -1), ("student_t", "sigma", -0.5)]
)
def test_a_constant_precision_only_moves_its_slot(family, slot, power):
    frame = families.simulate([family]).assign(p=4)
    plain, precise = (
        rb.fit_eb(rb.Model("y1 ~ x + (1 | g)", frame, family, precision=column), "ml")
        for column in (None, "p")
    )
    assert_same(precise.groups(), plain.groups())
    moved = precise.reference().estimate - plain.reference().estimate
    assert moved[slot] == pytest.approx(-power * np.log(4), abs=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("method", ["marginal", "reml"])
def test_an_identity_link_on_a_positive_mean_is_free_of_units(method, unit):
    random = np.random.RandomState(1)
    y = random.gamma(20, (5 + X + np.tile(random.normal(0, 0.5, 16), 25)) / 20)
    first, second = (
        rb.fit_eb(model_of("x + (1 | g)", "gamma", y * size, link="identity"), method).predict()
        for size in [1, unit]
    )
    np.testing.assert_allclose(second / unit, first, rtol=1e-5)
