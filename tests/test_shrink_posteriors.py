"""Posteriors under fitted priors against direct sums and SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from shrinkage_data import MIXTURES, counts, estimates, proportions, rates, sample_variances

from robbins import shrink

X, SE = estimates(500)
EDGES = np.arange(-25_000, 25_001) / 1000


def as_atoms(prior):
    """Points and their weights, with each continuous component cut into narrow cells."""
    if prior.kind == "npmle":
        return np.array(prior.grid), np.array(prior.weights)
    if prior.kind == "scale_mixture":
        family, parts = stats.norm, list(zip(prior.grid, prior.weights, strict=True))
    else:
        is_normal = prior.kind == "point_normal"
        family, scale = (stats.norm, prior.sd) if is_normal else (stats.laplace, prior.scale)
        parts = [(0, prior.null_weight), (scale, 1 - prior.null_weight)]
    cells = sum(w * np.diff(family.cdf(EDGES, scale=s)) for s, w in parts if s > 0 and w > 0)
    middle = len(cells) // 2
    points = np.insert((EDGES[1:] + EDGES[:-1]) / 2, middle, 0)
    return points, np.insert(cells, middle, sum(w for s, w in parts if s == 0))


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixtures_posteriors_equal_direct_sums(name):
    prior = getattr(shrink, name)(X, SE).prior
    rows = np.argsort(X)[np.r_[0:500:25, -2, -1]]
    fit = prior.apply(X[rows], SE[rows])
    points, weights = as_atoms(prior)
    joint = weights * stats.norm.pdf(X[rows, None], points, SE[rows, None])
    posterior = joint / joint.sum(axis=1, keepdims=True)
    mean = posterior @ points

    assert fit.loglik == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-4)
    assert_allclose(fit.mean, mean, atol=1e-4)
    assert_allclose(fit.sd**2, posterior @ points**2 - mean**2, atol=1e-4)
    signs = posterior @ (points >= 0), posterior @ (points <= 0)
    assert_allclose(fit.lfsr, np.minimum(*signs), atol=1e-4)
    for threshold in (-1, 0, 2.5):
        expected = posterior @ (points > threshold)
        assert_allclose(fit.probability_above(threshold), expected, atol=1e-4)
    ends = [points[np.argmax(posterior.cumsum(axis=1) >= p, axis=1)] for p in (0.05, 0.95)]
    assert_allclose(fit.interval(0.9), ends, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "grid"),
    [("scale_mixture", np.array([0, 0.5, 1, 2, 4, 8])), ("npmle", np.linspace(-8, 8, 17))],
)
def test_no_weights_beat_the_fit_by_more_than_its_gap(name, grid):
    fit = getattr(shrink, name)(X, SE, grid=grid)
    atoms, sds = (grid, 0) if name == "npmle" else (0, grid)
    likelihood = stats.norm.pdf(X[:, None], atoms, np.hypot(SE[:, None], sds))
    weights = np.full(len(grid), 1 / len(grid))
    for _ in range(3000):
        weights *= likelihood.T @ (1 / (likelihood @ weights)) / len(X)
    assert 0 <= fit.gap < 0.1
    assert np.log(likelihood @ weights).sum() <= fit.loglik + fit.gap + 1e-8


def assert_posterior(fit, posterior, threshold):
    assert_allclose(fit.mean, posterior.mean())
    assert_allclose(fit.sd, posterior.std())
    assert_allclose(fit.interval(0.9), posterior.interval(0.9), rtol=1e-6)
    assert_allclose(fit.probability_above(threshold), posterior.sf(threshold), atol=1e-8)
    assert fit.lfsr is None


def test_beta_binomial_by_ml_has_beta_posteriors():
    successes, trials = proportions(200)
    fit = shrink.beta_binomial(successes, trials, "ml")
    alpha, beta = fit.prior.alpha, fit.prior.beta
    assert_posterior(fit, stats.beta(alpha + successes, beta + trials - successes), 0.25)
    assert fit.loglik == pytest.approx(stats.betabinom.logpmf(successes, trials, alpha, beta).sum())


def test_gamma_poisson_by_ml_has_gamma_posteriors():
    events, exposure = rates(200)
    fit = shrink.gamma_poisson(events, exposure, "ml")
    shape, rate = fit.prior.shape, fit.prior.rate
    assert_posterior(fit, stats.gamma(shape + events, scale=1 / (rate + exposure)), 1.5)
    expected = stats.nbinom.logpmf(events, shape, rate / (rate + exposure)).sum()
    assert fit.loglik == pytest.approx(expected)


def test_variances_are_pooled_with_a_prior_near_the_true_one():
    variances, df = sample_variances(20_000)
    fit = shrink.variances(variances, df)
    prior = fit.prior
    assert_allclose([prior.df, prior.variance], [5, 10], rtol=0.05)
    assert_allclose(fit.mean, (prior.df * prior.variance + df * variances) / (prior.df + df))


def test_robbins_raw_is_the_textbook_formula_and_the_default_is_monotone():
    (events,) = counts(2000)
    frequency = np.append(np.bincount(events), 0)
    expected = (events + 1) * frequency[events + 1] / frequency[events]
    assert_allclose(shrink.robbins(events, "raw").mean, expected)
    monotone = shrink.robbins(events).mean[np.argsort(events)]
    assert np.all(np.diff(monotone) >= -1e-12)
    assert monotone[0] > 0
