"""James-Stein, and the price of estimating the prior, against simulation and closed forms."""

import numpy as np
import public_data
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robbins as rb
from robbins import shrink

pytestmark = pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")

SE, TAU = 2.0, 1.5
B = SE**2 / (SE**2 + TAU**2)
RUNS = 4000


def assert_mean(values, expected):
    assert np.mean(values) == pytest.approx(expected, abs=4 * stats.sem(values))


def james_steins(rows, **options):
    return [shrink.james_stein(x, SE, threads=1, **options) for x in rows]


def losses(fits, theta):
    return np.sum((np.array([fit.mean for fit in fits]) - theta) ** 2, axis=1)


def observe(theta):
    return np.random.default_rng(2).normal(theta, SE, (RUNS, np.shape(theta)[-1]))


@pytest.mark.parametrize("n", [8, 12, 50])
def test_each_bayes_risk_and_the_estimate_of_b_match_simulation(n):
    theta = np.random.default_rng(n).normal(0, TAU, (RUNS, n))
    rows, risk = observe(theta), shrink.bayes_risk(n, SE, TAU)
    raw = shrink.raw(rows.ravel(), SE).mean.reshape(rows.shape)
    known = shrink.known_prior(rows.ravel(), SE, TAU).mean.reshape(rows.shape)
    known_losses = np.sum((known - theta) ** 2, axis=1)
    assert_mean(np.sum((raw - theta) ** 2, axis=1), risk.raw)
    assert_mean(known_losses, risk.known_prior)
    for center, total in [(0, risk.james_stein), ("grand_mean", risk.james_stein_grand_mean)]:
        fits = james_steins(rows, center=center, positive_part=False)
        assert_mean(losses(fits, theta) - known_losses, total - risk.known_prior)
        assert_mean([1 - fit.prior.factor for fit in fits], B)


def test_the_bayes_risks_equal_their_formulas():
    risk = shrink.bayes_risk(10, SE, TAU)
    found = [risk.raw, risk.known_prior, risk.james_stein, risk.james_stein_grand_mean]
    assert_allclose(found, SE**2 * (10 - B * np.array([0, 10, 8, 7])))


@pytest.mark.parametrize("center", [1.0, "grand_mean"])
@pytest.mark.parametrize("spread", [0, 2, 10])
def test_the_exact_risk_matches_simulation(center, spread):
    theta = spread * np.linspace(-1, 2, 8)
    fits = james_steins(observe(theta), center=center, positive_part=False)
    assert_mean(losses(fits, theta), shrink.risk(theta, SE, center=center))


@pytest.mark.parametrize(("center", "least"), [(0, 3), ("grand_mean", 4)])
@pytest.mark.parametrize("extra", [0, 1, 5, 200])
@pytest.mark.parametrize("spread", [0, 0.1, 1, 10, 1000])
def test_the_exact_risk_is_below_the_raw_estimates(center, least, extra, spread):
    n = least + extra
    theta = np.random.default_rng(n).normal(0, spread, n)
    distance = np.sum((theta - (theta.mean() if center else 0)) ** 2) / SE**2
    terms = np.arange(*np.add(stats.poisson.interval(1 - 1e-12, distance / 2 + 1e-99), [0, 1]))
    weights = stats.poisson.pmf(terms, distance / 2)
    saving = (extra + 1) ** 2 * np.average(1 / (extra + 1 + 2 * terms), weights=weights)
    risk = shrink.risk(theta, SE, center=center)
    assert risk < n * SE**2
    assert n - risk / SE**2 == pytest.approx(saving, rel=1e-6)


@pytest.mark.parametrize("center", [0, "grand_mean"])
@pytest.mark.parametrize(
    "options", [{"positive_part": False}, {}, {"limit": 0.7}], ids=["plain", "positive", "limited"]
)
def test_james_steins_risk_estimate_is_unbiased(center, options):
    theta = np.r_[np.linspace(-1, 1, 9), 4]
    fits = james_steins(observe(theta), center=center, **options)
    assert_mean([fit.sure for fit in fits] - losses(fits, theta), 0)


def test_the_risk_estimates_of_fixed_rules_equal_their_formulas():
    x, se = np.array([3.0, -1, 0.5]), np.array([1, 2, 0.5])
    b = se**2 / (se**2 + TAU**2)
    fit = shrink.known_prior(x, se, TAU, mean=1)
    assert_allclose(fit.mean, x - b * (x - 1))
    assert_allclose(fit.sd, se * np.sqrt(1 - b))
    assert fit.sure == pytest.approx(np.sum(se**2 * (1 - 2 * b) + (b * (x - 1)) ** 2))
    assert shrink.raw(x, se).sure == pytest.approx(np.sum(se**2))


def test_the_1970_batting_averages_give_the_published_errors():
    players = public_data.load("pscl::EfronMorris")
    x, truth = (np.sqrt(45) * np.arcsin(2 * p - 1) for p in (players.r / 45, players.p))
    assert np.sum((shrink.raw(x, 1).mean - truth) ** 2) == pytest.approx(17.56, abs=0.02)
    assert np.sum((shrink.james_stein(x, 1).mean - truth) ** 2) == pytest.approx(5.01, abs=0.02)
    limited = shrink.james_stein(x, 1, limit=1).mean
    assert_allclose(limited, np.clip(shrink.james_stein(x, 1).mean, x - 1, x + 1))


@pytest.mark.parametrize(
    ("x", "se", "center"),
    [([1, 5], 1, 0), ([1, 5, 9], 1, "grand_mean"), ([1, 5, 9, 2], [1, 1, 1, 2], "grand_mean")],
)
def test_too_few_units_or_unequal_errors_point_to_normal(x, se, center):
    with pytest.raises(rb.InputError, match="normal"):
        shrink.james_stein(x, se, center=center)
