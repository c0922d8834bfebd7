"""The advice on which fit to use, and the automatic choice."""

import time
from collections import Counter

import numpy as np
import pytest
import simulated
import varied_models
from scipy import stats

import robbins as rb


def means(theta, se=0.3, **options):
    """One estimate of each theta, with a known error."""
    y = np.random.RandomState(1).normal(theta, se)
    frame = {"y": y, "se": np.broadcast_to(se, y.shape), "g": np.arange(len(y))}
    return rb.Model("y ~ (1 | g)", frame, se="se", **options)


def grid(distribution, count=1500):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def plentiful():
    return rb.Model("y ~ x0 + (1 | g)", simulated.additive(1, 100, 30, "gaussian", 1))


def two_modes():
    y, se = np.r_[[0.1, -0.1] * 10, [118, -118] * 2], np.r_[[0.1] * 20, [15.0] * 4]
    return rb.Model("y ~ (1 | g)", {"y": y, "se": se, "g": np.arange(24)}, se="se")


def reasons(model, **options):
    """The case for FB, where there is no time for it."""
    advice = rb.recommend(rb.fit_eb(model, **options), budget=0)
    assert advice.method == "fb"
    return "\n".join(advice.reasons)


def test_eb_is_advised_only_under_a_tight_budget():
    eb = rb.fit_eb(plentiful())
    advice = rb.recommend(eb, budget=1e-6)
    assert advice.method == "eb"
    assert (advice.evidence.rows, advice.evidence.groups, advice.evidence.levels) == (3000, 100, 2)
    assert "over the budget" in advice.reasons[-1]
    assert "no random numbers" in advice.summary()
    for options, reason in [
        ({}, "no budget"),
        ({"budget": 60}, "within the budget"),
        ({"budget": 1e-6, "coverage_critical": True}, "coverage is critical"),
    ]:
        advice = rb.recommend(eb, **options)
        assert advice.method == "fb"
        assert [reason in text for text in advice.reasons] == [True]


def test_a_small_study_gives_each_of_its_reasons():
    text = reasons(means(grid(stats.norm(0, 0.2), 8)))
    for reason in "sample is small", "groups are few", "information is low":
        assert reason in text


def test_an_informative_prior_is_measured():
    prior = rb.priors.Priors(theta_ref=rb.priors.Normal(0.1, 0.03))
    model = means(grid(stats.norm()), priors=prior)
    eb = rb.fit_eb(model)
    estimate, sd = eb.reference().iloc[0, :2]
    share, evidence = sd**2 / (sd**2 + 0.03**2), rb.recommend(eb).evidence
    assert evidence.prior_share == pytest.approx(share)
    assert evidence.prior_shift == pytest.approx(share * (0.1 - estimate) / sd)
    assert "is informative" in reasons(model)


@pytest.mark.parametrize(
    "theta", [grid(stats.t(3)), grid(stats.expon()), np.repeat([-1.0, 1.0], 750)]
)
def test_effects_that_are_not_normal_are_seen(theta):
    eb = rb.fit_eb(means(theta))
    evidence, estimates = rb.recommend(eb).evidence, eb.groups().estimate
    assert evidence.skewness == pytest.approx(stats.skew(estimates))
    assert evidence.kurtosis == pytest.approx(stats.kurtosis(estimates))
    assert "do not look like" in reasons(eb.model)


def test_normal_effects_pass():
    assert rb.recommend(rb.fit_eb(means(grid(stats.norm()))), budget=0).method == "eb"


def test_nested_groupings_are_levels_and_crossed_ones_are_not():
    frame = simulated.additive(1, 200, 10, "gaussian", 1)
    frame = frame.assign(top=frame.g // 5, other=np.arange(len(frame)) % 40)
    assert "3 levels" in reasons(rb.Model("y ~ (1 | top/g)", frame))
    crossed = rb.fit_eb(rb.Model("y ~ (1 | g) + (1 | other)", frame))
    assert rb.recommend(crossed).evidence.levels == 2


def test_laplaces_error_is_a_reason():
    random, g = np.random.RandomState(1), np.arange(2000) // 2
    y = simulated.respond(random, random.normal(0, 2, 1000)[g], "bernoulli")
    model = rb.Model("y ~ (1 | g)", {"y": y, "g": g}, "bernoulli")
    assert "Laplace" in reasons(model, quadrature=1)
    advice = rb.recommend(rb.fit_eb(model))
    assert advice.evidence.laplace_error == 0
    assert advice.evidence.kurtosis is None


def test_several_modes_send_both_to_fb():
    with pytest.warns(rb.ConvergenceWarning):
        assert "several modes" in reasons(two_modes())
    with pytest.warns(rb.ConvergenceWarning) as caught:
        fit = rb.fit_auto(two_modes(), seed=1)
    assert isinstance(fit, rb.FbFit)
    assert "chosen because the marginal likelihood has several modes" in fit.notes[-1]
    assert not any("use full Bayes" in str(warning.message) for warning in caught)


def test_the_forecast_matches_quadrature():
    model = means(grid(stats.norm(0, 0.3), 12), priors=rb.priors.Priors(theta_ref=rb.priors.Flat()))
    y = np.random.RandomState(1).normal(grid(stats.norm(0, 0.3), 12), 0.3)
    tau = np.linspace(0.0005, 4, 4000)[:, None]
    total = tau**2 + 0.3**2
    weights = total**-5.5 * np.exp(-6 * y.var() / total) * stats.t.pdf(tau, 3, 0, y.std(ddof=1))
    weights, shrinkage = weights / weights.sum(), 0.3**2 / total
    centres = y + shrinkage * (y.mean() - y)
    mean = (weights * centres).sum(axis=0)
    variances = shrinkage * tau**2 + shrinkage**2 * total / 12 + (centres - mean) ** 2
    eb = rb.fit_eb(model)
    expected = (eb.groups().estimate - mean) / np.sqrt((weights * variances).sum(axis=0))
    assert np.ptp(expected) > 0.1
    assert np.allclose(rb.recommend(eb).forecast.standardised[1:], expected, atol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "negative_binomial"])
@pytest.mark.parametrize("method", ["marginal", "ml"])
def test_the_forecast_matches_the_comparison(family, method):
    model = rb.Model("y ~ x0 + (1 | g)", simulated.additive(2, 25, 12, family, 1), family)
    eb = rb.fit_eb(model, method)
    forecast = rb.recommend(eb).forecast[1:]
    found = rb.compare(eb, rb.fit_fb(model, draws=5000, seed=1))
    assert np.allclose(forecast.standardised, found.distance.standardised, atol=0.05)
    assert np.allclose(forecast.width_ratio, found.widths.after, atol=0.07)


def test_the_cost_of_fb_is_of_the_right_order():
    model = rb.Model("y ~ x0 + (1 | g)", simulated.additive(1, 300, 8, "poisson", 1), "poisson")
    expected, start = rb.recommend(rb.fit_eb(model, threads=1)).evidence, time.process_time()
    rb.fit_fb(model, seed=1, threads=1)
    assert 0.1 < (time.process_time() - start) / expected.fb_seconds < 10


def test_the_chosen_fit_is_the_ordinary_one_and_says_why():
    model, small = plentiful(), means(grid(stats.norm(0, 0.1), 4))
    fit = rb.fit_auto(model)
    assert fit.groups().equals(rb.fit_eb(model).groups())
    assert "empirical Bayes was chosen because" in fit.summary()
    fit = rb.fit_auto(small, seed=3)
    assert fit.groups().equals(rb.fit_fb(small, seed=3).groups())
    assert "full Bayes was chosen because" in fit.summary()


def test_the_choice_agrees_with_the_comparison_on_varied_models():
    counts = Counter()
    for seed in range(20_000, 20_030):
        try:
            counts[varied_models.trial(varied_models.simulate(seed, 600)[1], draws=1500)] += 1
        except rb.IdentifiabilityError:
            continue
    assert counts[True, False] <= 1 < 5 <= counts[False, False]
    assert counts[True, True] > 3 * counts[False, True]


def test_bad_arguments_are_refused():
    model = plentiful()
    eb = rb.fit_eb(model)
    for name, value in [("budget", -1), ("budget", np.nan), ("coverage_critical", "no")]:
        with pytest.raises(rb.InputError, match=name):
            rb.recommend(eb, **{name: value})
    with pytest.raises(rb.InputError, match="EbFit"):
        rb.recommend(model)
    with pytest.raises(rb.InputError, match="chains"):
        rb.fit_auto(model, chains=0)
