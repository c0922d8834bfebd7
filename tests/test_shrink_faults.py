"""Ordinary data on which shrinkage estimators tend to go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shrinkage_data import ESTIMATORS, MIXTURES, estimates

import robbins as rb
from robbins import shrink

CLOSE_TOGETHER = [0.20, 0.25, 0.15, 0.22]


def test_estimates_closer_than_their_errors_keep_intervals_of_real_width():
    fit = shrink.normal(CLOSE_TOGETHER, 0.2)
    assert 0 < fit.prior.sd < 0.2
    assert np.all(np.diff(fit.interval(), axis=0) > 0.2)


@pytest.mark.parametrize(
    ("name", "data", "mean"),
    [
        ("normal", (CLOSE_TOGETHER, 0.2), 0.205),
        ("beta_binomial", ([3, 6, 9, 12], [10, 20, 30, 40]), 0.3),
        ("gamma_poisson", ([3, 4, 3, 4, 3, 4], 1), 3.5),
    ],
)
def test_too_little_spread_is_a_boundary_for_ml_but_not_by_default(name, data, mean):
    estimator = getattr(shrink, name)
    with pytest.warns(rb.BoundaryWarning):
        fit = estimator(*data, method="ml")
    assert_allclose(fit.mean, mean)
    assert_allclose(fit.sd, 0)
    assert np.all(np.diff(estimator(*data).interval(), axis=0) > 0.1 * mean)


@pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")
@pytest.mark.parametrize("name", ["normal", *MIXTURES])
def test_exact_and_uninformative_units_stay_out_of_the_fit(name):
    estimator = getattr(shrink, name)
    fit, inner = estimator([5, -2, 1, 3], [0, 1, 1, np.inf]), estimator([-2, 1], [1, 1])
    assert (fit.mean[0], fit.sd[0]) == (5, 0)
    assert [end[0] for end in fit.interval()] == [5, 5]
    assert fit.loglik == pytest.approx(inner.loglik)
    assert_allclose(fit.to_frame()[1:3], inner.to_frame(), atol=1e-9)
    vague = inner.prior.apply([3], [1e8])
    assert_allclose([fit.mean[3], fit.sd[3]], [vague.mean[0], vague.sd[0]], atol=1e-5)


@pytest.mark.parametrize("name", ["normal", *MIXTURES, "beta_binomial", "gamma_poisson"])
def test_a_missing_value_warns_and_gets_the_prior(name):
    estimator, make = ESTIMATORS[name]
    observed, size = make(300)
    with pytest.warns(rb.DataWarning, match="missing"):
        fit = estimator(np.append(observed, np.nan), np.append(size, 1))
    complete = estimator(observed, size)
    assert_allclose(fit.mean[:-1], complete.mean, atol=1e-6)
    nothing = complete.prior.apply([0], [np.inf if make is estimates else 0])
    assert_allclose(fit.to_frame()[-1:], nothing.to_frame(), atol=1e-6)


@pytest.mark.parametrize("method", ["marginal", "ml"])
@pytest.mark.parametrize("estimator", [shrink.beta_binomial, shrink.gamma_poisson])
def test_counts_that_are_all_zero_do_not_identify_the_prior(estimator, method):
    with pytest.raises(rb.IdentifiabilityError, match="not identified"):
        estimator([0, 0, 0], [12, 40, 7], method)


def test_single_trials_do_not_identify_the_prior():
    with pytest.raises(rb.IdentifiabilityError, match="not identified"):
        shrink.beta_binomial([0, 1, 1, 0, 1], 1)


def test_a_unit_with_no_trials_gets_the_prior():
    fit = shrink.beta_binomial([1, 30, 4, 0], [12, 40, 7, 0], "ml")
    assert fit.mean[3] == pytest.approx(fit.prior.mean)
    assert_allclose(fit.mean[:3], shrink.beta_binomial([1, 30, 4], [12, 40, 7], "ml").mean)


def test_one_outlier_leaves_the_npmle_of_the_rest_alone():
    x = np.random.default_rng(5).normal(0, 2, 999)
    fit = shrink.npmle(np.append(x, 1e4), 1)
    assert_allclose(fit.mean[:-1], shrink.npmle(x, 1).mean, atol=0.05)
    assert fit.mean[-1] == pytest.approx(1e4, abs=1)


@pytest.mark.parametrize("name", MIXTURES)
def test_units_far_beyond_the_prior_do_not_underflow(name):
    far = getattr(shrink, name)(*estimates(300)).prior.apply([-500, 500], 0.1)
    assert np.isfinite(far.loglik)
    assert np.isfinite(far.to_frame()).all(axis=None)
    assert far.mean[0] < 0 < far.mean[1]
    assert_allclose(far.lfsr, 0, atol=1e-12)


@pytest.mark.parametrize("name", ["james_stein", "normal", "reml", "sure", "robust", *MIXTURES])
@pytest.mark.parametrize("scale", [1e-6, 1000])
def test_a_change_of_units_changes_nothing_else(name, scale):
    estimator, make = ESTIMATORS[name]
    x, se = make(300)
    shift = 0 if name in ("point_normal", "point_laplace", "scale_mixture") else 1000 * scale
    fit, moved = estimator(x, se), estimator(scale * x + shift, scale * se)
    tolerance = 0.01 if name in ("scale_mixture", "npmle") else 1e-5
    assert_allclose((moved.mean - shift) / scale, fit.mean, atol=tolerance)
    assert_allclose(moved.sd / scale, fit.sd, atol=tolerance)


def test_the_units_of_covariates_do_not_matter():
    x, se = estimates(300)
    covariates = np.random.default_rng(6).normal(size=(300, 2))
    moved = shrink.normal(x, se, covariates=covariates * [1e6, 1] + [0, 2000])
    fit = shrink.normal(x, se, covariates=covariates)
    assert_allclose(moved.to_frame(), fit.to_frame(), atol=1e-6)


def test_the_units_of_exposures_and_variances_do_not_matter():
    events, exposure = ESTIMATORS["gamma_poisson"][1](300)
    moved = shrink.gamma_poisson(events, exposure / 1e6).to_frame() / 1e6
    assert_allclose(moved, shrink.gamma_poisson(events, exposure).to_frame(), rtol=1e-5)
    variances, df = ESTIMATORS["variances"][1](300)
    moved = shrink.variances(variances * 1e6, df).mean / 1e6
    assert_allclose(moved, shrink.variances(variances, df).mean)


@pytest.mark.parametrize("name", ["point_normal", "point_laplace", "scale_mixture"])
def test_the_strongest_signals_have_intervals_about_their_means(name):
    rng = np.random.default_rng(4)
    for _ in range(20):
        fit = ESTIMATORS[name][0](rng.standard_cauchy(60), 1)
        (lower, upper), strong = fit.interval(), fit.lfsr < 1e-6
        assert (lower <= upper).all()
        assert_allclose((upper - lower)[strong], 3.92 * fit.sd[strong], rtol=0.05)
        assert_allclose((upper + lower)[strong] / 2, fit.mean[strong], atol=0.2)


@pytest.mark.parametrize("tiny", [1e-10, 1e-14, 1e-100])
def test_one_tiny_error_does_not_collapse_the_normal_prior(tiny):
    x = [0.5, -2, 1, 3, 4, -1, 1]
    fit, usual = (shrink.normal(x, [1] * 6 + [se]) for se in (tiny, 1e-4))
    assert_allclose(fit.to_frame(), usual.to_frame(), atol=1e-3)


@pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")
@pytest.mark.parametrize(("name", "n", "tau"), [("normal", 8, 0.5), ("scale_mixture", 20, 2)])
def test_the_risk_estimate_allows_for_the_fit(name, n, tau):
    rng, errors = np.random.default_rng(5), []
    for _ in range(1500):
        theta = rng.normal(0, tau, n)
        fit = ESTIMATORS[name][0](rng.normal(theta), 1)
        errors.append(fit.sure - np.sum((fit.mean - theta) ** 2))
    assert abs(np.mean(errors)) < 4 * np.std(errors) / np.sqrt(len(errors)) < 1
