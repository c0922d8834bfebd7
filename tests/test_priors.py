"""Priors for slopes' scales, smooths, correlations and other slots reach their parameters."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_mixed
from numpy.testing import assert_allclose
from scipy import stats
from small_fits import both_fits, full_bayes, grouped

import robbins as rb
from robbins import priors

DATA = grouped()
SHARES = [0.1, 0.3, 0.5, 0.7, 0.9]


def assert_drawn_from(draws, distribution):
    assert_allclose(distribution.cdf(np.quantile(draws, SHARES)), SHARES, atol=0.03)


def uninformative():
    """Known errors so large that the posterior is the prior. The covariates have mean 0."""
    frame = DATA.head(60).assign(se=1e4)
    return frame.assign(
        x=10 * (frame.x - frame.x.mean()), z=frame.z - frame.z.mean(), o=frame.o - frame.o.mean()
    )


@both_fits
def test_tight_priors_hold_their_parameters_in_the_users_units(fit):
    chosen = priors.Priors(
        scales={
            "tau[g, x]": priors.LogNormal(np.log(0.7), 0.002),
            "tau[sigma, g]": priors.LogNormal(np.log(0.4), 0.002),
            "scale[s(z)]": priors.LogNormal(np.log(3), 0.002),
        },
        coef={"sigma, x": priors.Normal(0.02, 1e-5)},
        correlation=priors.LKJ(1e4),
    )
    frame = DATA.assign(y=20 * DATA.y, x=10 * (DATA.x - DATA.x.mean()))
    slots = {"sigma": "x + (1 | g)"}
    fitted = fit(rb.Model("y ~ x + s(z) + (1 + x | g)", frame, slots=slots, priors=chosen))
    found = [
        fitted.scales().estimate["g", "x"],
        fitted.scales(slot="sigma").estimate.item(),
        fitted.smooths().estimate.item(),
        fitted.coef(slot="sigma").estimate["x"],
    ]
    assert_allclose(found, [0.7, 0.4, 3, 0.02], rtol=2e-3)
    assert abs(fitted.correlations().estimate.item()) < 2e-3
    assert fitted.coef().estimate["x"] > 0.3


def test_a_prior_may_name_one_outcome_or_all():
    tight = {"x": priors.Normal(1, 1e-5), "o, sigma, x": priors.Normal(0.3, 1e-5)}
    model = rb.Model("y + o ~ x", DATA, slots={"sigma": "x"}, priors=priors.Priors(coef=tight))
    fit = rb.fit_eb(model)
    assert_allclose(fit.coef().estimate[:, "x"], 1, atol=1e-3)
    slopes = fit.coef(slot="sigma").estimate[:, "x"]
    assert slopes["o"] == pytest.approx(0.3, abs=1e-3)
    assert slopes["y"] != pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("shape", [None, 1, 5])
@pytest.mark.parametrize("terms", ["x", "x + z", "x + z + o"])
def test_correlations_follow_the_lkj_prior(terms, shape):
    frame = uninformative()
    scales = {f"tau[g, {term}]": priors.HalfNormal(2) for term in terms.split(" + ")}
    lkj = shape and priors.LKJ(shape)
    chosen = priors.Priors(tau=priors.HalfNormal(1), scales=scales, correlation=lkj)
    fit = full_bayes(rb.Model(f"y ~ (1 + {terms} | g)", frame, se="se", priors=chosen), draws=2000)
    assert_mixed(fit)
    size = len(scales) + 1
    beta = (shape or 2) - 1 + size / 2
    names = [name for name in fit.draws if name.startswith("cor[")]
    assert len(names) == size * (size - 1) / 2
    for name in names:
        assert_drawn_from(fit.draws[name], stats.beta(beta, beta, -1, 2))
    assert_drawn_from(fit.draws["tau[g, x]"], stats.halfnorm(0, 2))


def test_the_prior_of_an_intercepts_sd_is_for_the_average_row():
    frame = uninformative().assign(x=lambda frame: frame.x + 5)
    chosen = priors.Priors(tau=priors.HalfNormal(1), scales={"tau[g, x]": priors.HalfNormal(2)})
    draws = full_bayes(rb.Model("y ~ (1 + x | g)", frame, se="se", priors=chosen), draws=2000).draws
    at_zero, slope = draws["tau[g]"], 5 * draws["tau[g, x]"]
    average = np.sqrt(at_zero**2 + slope**2 + 2 * draws["cor[g, Intercept, x]"] * at_zero * slope)
    assert_drawn_from(average, stats.halfnorm(0, 1))


@pytest.mark.filterwarnings("ignore:.*missing:robbins.DataWarning")
def test_outcomes_that_never_meet_leave_the_residual_correlation_its_prior():
    frame = pd.DataFrame({"y1": DATA.y.mask(DATA.g < 6), "y2": DATA.y.mask(DATA.g >= 6)})
    chosen = priors.Priors(correlation=priors.LKJ(3))
    fit = full_bayes(rb.Model("y1 + y2 ~ 1", frame, priors=chosen), draws=2000)
    assert_drawn_from(fit.draws["cor[residual, y1, y2]"], stats.beta(3, 3, -1, 2))
