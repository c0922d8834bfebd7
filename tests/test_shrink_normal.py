"""The normal prior against `fit_eb` and closed forms, and the coverage of intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robbins as rb
from robbins import shrink

Z = stats.norm.ppf(0.975)


def studies(n, columns=0):
    rng = np.random.default_rng(n)
    se, covariates = rng.uniform(0.5, 2, n), rng.normal(3, 2, (n, columns))
    theta = 5 + covariates.sum(axis=1) + rng.permutation(np.linspace(-4, 4, n))
    return rng.normal(theta, se), se, covariates if columns else None


def as_model(x, se, covariates):
    return rb.Model.from_arrays(x, covariates, np.arange(len(x)), se=se)


@pytest.mark.parametrize(("n", "columns"), [(4, 0), (8, 0), (300, 0), (12, 1), (300, 2)])
def test_the_default_fit_equals_fit_eb(n, columns):
    x, se, covariates = studies(n, columns)
    fit, eb = shrink.normal(x, se, covariates=covariates), rb.fit_eb(as_model(x, se, covariates))
    for level in (0.8, 0.95):
        expected = eb.predict(kind="link", level=level)
        assert_allclose(fit.to_frame(level)[expected.columns], expected, atol=1e-3)
    assert fit.prior.sd == pytest.approx(eb.scales().estimate.item(), rel=1e-3)
    # `log_marginal` integrates the slopes out, while `loglik` is taken at the fitted prior.
    centers, tau = eb.predict(groups="zero").estimate, eb.scales().estimate.item()
    assert fit.loglik == pytest.approx(stats.norm.logpdf(x, centers, np.hypot(se, tau)).sum())


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(("n", "columns"), [(4, 0), (40, 0), (40, 2)])
def test_the_classical_fits_equal_fit_ebs(method, n, columns):
    x, se, covariates = studies(n, columns)
    fit = shrink.normal(x, se, method, covariates)
    eb = rb.fit_eb(as_model(x, se, covariates), method=method)
    assert_allclose(fit.mean, eb.predict(kind="link").estimate, atol=1e-4)
    assert_allclose(fit.prior.slopes, eb.coef().estimate.iloc[1:], atol=1e-4)
    assert fit.prior.mean == pytest.approx(eb.reference().estimate.item(), abs=1e-4)
    assert fit.prior.sd == pytest.approx(eb.scales().estimate.item(), rel=1e-4)
    assert_allclose(fit.sd, (se**-2 + fit.prior.sd**-2) ** -0.5)


def test_the_sure_fit_has_the_least_risk_estimate():
    x, se, _ = studies(40)
    fit = shrink.normal(x, se, "sure")
    tau, mean = fit.prior.sd, fit.prior.mean
    least = fit.prior.apply(x, se).sure
    assert least == pytest.approx(shrink.known_prior(x, se, tau, mean).sure)
    for step in (-1e-3, 1e-3):
        assert least < shrink.known_prior(x, se, tau + step, mean).sure
        assert least < shrink.known_prior(x, se, tau, mean + step).sure


@pytest.mark.parametrize("columns", [0, 2])
def test_morris_intervals_follow_his_formula(columns):
    n, rank = 20, columns + 1
    x, se, covariates = studies(n, columns)
    fit = shrink.normal(x, se, "reml", covariates, "morris")
    design = np.c_[np.ones(n), covariates] if columns else np.ones((n, 1))
    weight = 1 / (se**2 + fit.prior.sd**2)
    hat = design @ np.linalg.solve(design.T * weight @ design, design.T * weight)
    residual = x - hat @ x
    b = (n - rank - 2) / (n - rank) * se**2 * weight
    spread_of_b = 2 / (n - rank - 2) * b**2 * weight / weight.mean()
    variance = se**2 * (1 - (1 - np.diag(hat)) * b) + spread_of_b * residual**2
    assert_allclose(fit.mean, x - b * residual, rtol=1e-6)
    assert_allclose(fit.interval(), fit.mean + np.outer([-Z, Z], np.sqrt(variance)), rtol=1e-6)


def coverage(fit, truth):
    lower, upper = fit.interval()
    assert np.all(upper - lower > 1e-3 * np.abs(fit.mean))
    return np.mean((lower <= truth) & (truth <= upper))


@pytest.mark.parametrize(
    "prior", [stats.bernoulli(0.1), stats.t(3, scale=0.3)], ids=["two_point", "heavy_tailed"]
)
def test_robust_intervals_cover_when_the_prior_is_not_normal(prior):
    rng = np.random.default_rng(3)
    theta, se = prior.rvs(40_000, random_state=rng), rng.uniform(0.5, 1.5, 40_000)
    fit = shrink.normal(rng.normal(theta, se), se, "ml", intervals="robust")
    assert coverage(fit, theta) >= 0.945


def normal_case(rng, n, spread):
    theta, se = rng.normal(2, 5 * spread, n), rng.uniform(0.5, 2, n)
    return shrink.normal(rng.normal(theta, se), se, threads=1), theta


def binomial_case(rng, n, spread):
    p, trials = rng.beta(1 / spread**2, 2 / spread**2, n), rng.integers(10, 60, n)
    return shrink.beta_binomial(rng.binomial(trials, p), trials, threads=1), p


def poisson_case(rng, n, spread):
    rate, exposure = rng.gamma(1 / spread**2, 4 * spread**2, n), rng.uniform(0.5, 4, n)
    return shrink.gamma_poisson(rng.poisson(rate * exposure), exposure, threads=1), rate


@pytest.mark.parametrize("case", [normal_case, binomial_case, poisson_case])
@pytest.mark.parametrize("spread", [0.01, 0.1, 0.2, 0.4, 1])
@pytest.mark.parametrize(("n", "runs"), [(8, 300), (30, 120)])
def test_default_intervals_cover_and_never_collapse(case, spread, n, runs):
    rng = np.random.default_rng(4)
    assert np.mean([coverage(*case(rng, n, spread)) for _ in range(runs)]) >= 0.90


@pytest.mark.parametrize("tau", [0, 0.05, 1, 30])
@pytest.mark.parametrize("spread", [0, 2])
def test_the_shorter_search_for_many_units_equals_fit_eb(tau, spread):
    rng = np.random.default_rng(3)
    se = rng.lognormal(0, spread, 60_001)
    x = rng.normal(0, np.hypot(se, tau))
    fit, eb = shrink.normal(x, se), rb.fit_eb(as_model(x, se, None))
    assert fit.prior.sd == pytest.approx(eb.scales().estimate.item(), rel=1e-4)
    assert_allclose(fit.sd, eb.groups().sd, rtol=1e-3)
