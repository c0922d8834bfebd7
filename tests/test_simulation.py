"""Simulated data sets and quantile residuals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from small_fits import both_fits, every_family, family_model, full_bayes, grouped

import robbins as rb
from robbins.priors import LKJ, Flat, Gamma, HalfNormal, LogNormal, Normal, Priors


def counts(random, mu):
    return random.negative_binomial(2, 2 / (2 + mu))


def hurdle(random, draw):
    values = draw()
    while (values == 0).any():
        values = np.where(values == 0, draw(), values)
    return values * (random.random(len(values)) > 0.3)


TRUTHS = {
    "gaussian": lambda r, eta: r.normal(100 * eta, 30),
    "student_t": lambda r, eta: eta + 2 * r.standard_t(4, len(eta)),
    "lognormal": lambda r, eta: r.lognormal(eta, 0.7),
    "gamma": lambda r, eta: r.gamma(3, np.exp(eta) / 3),
    "tweedie": lambda r, eta: r.gamma(r.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    "beta": lambda r, eta: r.beta(8 * expit(eta), 8 * expit(-eta)),
    "bernoulli": lambda r, eta: r.binomial(1, expit(eta)),
    "binomial": lambda r, eta: r.binomial(9, expit(eta)),
    "beta_binomial": lambda r, eta: r.binomial(9, r.beta(5 * expit(eta), 5 * expit(-eta))),
    "poisson": lambda r, eta: r.poisson(np.exp(eta)),
    "negative_binomial": lambda r, eta: counts(r, np.exp(eta)),
    "zero_inflated_poisson": lambda r, eta: r.poisson(np.exp(eta)) * (r.random(len(eta)) > 0.3),
    "zero_inflated_negative_binomial": lambda r, eta: (
        counts(r, np.exp(eta)) * (r.random(len(eta)) > 0.3)
    ),
    "hurdle_poisson": lambda r, eta: hurdle(r, lambda: r.poisson(np.exp(eta))),
    "hurdle_negative_binomial": lambda r, eta: hurdle(r, lambda: counts(r, np.exp(eta))),
}


def fitted_to(truth, family):
    random = np.random.RandomState(2)
    g, x = random.randint(10, size=1500), random.normal(size=1500)
    y = TRUTHS[truth](random, random.normal(0.8, 0.4, 10)[g] + 0.4 * x)
    options = {"trials": "n"} if family in ("binomial", "beta_binomial") else {}
    frame = pd.DataFrame({"y": y, "x": x, "g": g, "n": 9})
    return rb.fit_eb(rb.Model("y ~ x + (1 | g)", frame, family, **options)), frame


@pytest.mark.parametrize("family", TRUTHS)
def test_under_the_true_model_residuals_are_normal_and_simulations_look_like_the_data(family):
    eb, frame = fitted_to(family, family)
    residuals = eb.residuals(seed=1)
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.std() == pytest.approx(1, abs=0.05)
    assert abs(residuals.corr(frame.x)) < 0.07
    assert stats.ks_2samp(eb.simulate(20, seed=1).ravel(), frame.y).pvalue > 0.01


def test_residuals_show_a_wrong_family():
    assert fitted_to("negative_binomial", "poisson")[0].residuals(seed=1).std() > 1.3


def test_with_one_row_in_each_group_only_a_draw_gives_residuals_of_full_width():
    random = np.random.default_rng(1)
    se = random.uniform(5, 20, 1000)
    y = random.normal(50, np.hypot(10, se))
    eb = rb.fit_eb(rb.Model.from_arrays(y, groups=np.arange(1000), se=se))
    assert eb.residuals().std() < 0.85
    assert stats.kstest(eb.residuals(seed=1, at="draw"), "norm").pvalue > 0.01


@both_fits
@every_family
def test_simulations_average_to_the_predictions(fit, family):
    fitted = fit(family_model(family, grouped().sample(frac=1, random_state=1)))
    for groups in "fitted", "new":
        simulated = fitted.simulate(4000, seed=1, groups=groups)
        gaps = simulated.mean(0) - fitted.predict(groups=groups).estimate
        assert np.abs(gaps / simulated.std(0)).max() < 0.1


@both_fits
def test_rows_left_out_are_nan_and_the_index_is_kept(fit):
    frame = grouped()
    frame = frame.assign(x=frame.x.mask(frame.index == 4)).set_axis(frame.index // 2)
    with pytest.warns(rb.DataWarning):
        fitted = fit(family_model("poisson", frame))
    residuals, pointwise = fitted.residuals(seed=1), fitted.loo().pointwise
    assert residuals.index.equals(frame.index)
    assert pointwise.index.equals(frame.index)
    simulated = fitted.simulate(3, seed=1), fitted.model.simulate(3, seed=1)
    for values in residuals, pointwise.elpd, fitted.log_likelihood(), *simulated:
        assert (np.isnan(np.asarray(values)) == frame.x.isna().to_numpy()).all()
    assert residuals.equals(fitted.residuals(seed=1))
    assert not residuals.equals(fitted.residuals(seed=2))


def test_one_seed_simulates_correlated_outcomes_jointly():
    errors = np.random.default_rng(1).multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], 800)
    frame = {"a": 50 + 9 * errors[:, 0], "b": np.exp(errors[:, 1])}
    fb = full_bayes(rb.Model("a + b ~ 1", frame, ["gaussian", "lognormal"]))
    a, b = (fb.simulate(seed=3, outcome=name).ravel() for name in "ab")
    np.testing.assert_allclose(np.cov(a, np.log(b)), np.cov(errors.T * [[9], [1]]), rtol=0.03)
    with pytest.raises(rb.InputError, match="several outcomes"):
        fb.simulate()


def test_prior_simulations_have_the_priors_moments():
    frame = grouped(3, 4).assign(y=lambda own: 40 + 7 * own.y)
    priors = Priors(
        theta_ref=Normal(30, 2),
        tau=HalfNormal(3),
        a=Normal(1, 0.5),
        slots={"sigma": Gamma(4, 2)},
        scales={"tau[g, z]": LogNormal(0, 0.3)},
    )
    model = rb.Model("y ~ x + (1 + z || g)", frame, priors=priors)
    simulated = model.simulate(100_000, seed=1)
    x, z, g = (frame.x - frame.x.mean()).to_numpy(), frame.z.to_numpy(), frame.g.to_numpy()
    shared = (g[:, None] == g) * (9 + np.exp(0.18) * np.outer(z, z))
    covariance = 4 + 0.25 * np.outer(x, x) + shared + 5 * np.eye(len(g))
    np.testing.assert_allclose(simulated.mean(0), 30 + x, atol=0.06)
    np.testing.assert_allclose(np.cov(simulated.T), covariance, rtol=0.03, atol=0.25)


def test_prior_correlations_follow_lkj():
    frame = dict(zip("abc", np.random.default_rng(1).normal(size=(3, 1000)), strict=True))
    model = rb.Model("a + b + c ~ 1", frame, priors=Priors(correlation=LKJ(1.5)))
    b, c = (stats.zscore(model.simulate(1000, 1, name), axis=1) for name in "bc")
    assert stats.kstest((b * c).mean(1), stats.beta(2, 2, -1, 2).cdf).pvalue > 0.01


def test_bad_requests_name_their_cause():
    model = family_model("gaussian", grouped(), priors=Priors(coef={"x": Flat()}))
    eb = rb.fit_eb(model)
    for call, cause in [
        (model.simulate, r"coef\[x\] is flat"),
        (lambda: eb.simulate(0), "draws"),
        (lambda: eb.simulate(groups="zero"), '"fitted" or "new"'),
        (lambda: eb.simulate(outcome="z"), "unknown outcome"),
        (lambda: eb.residuals(at="mode"), "mode"),
        (lambda: eb.residuals(sed=1), "seed"),
    ]:
        with pytest.raises(rb.InputError, match=cause):
            call()


def test_empirical_bayes_residuals_are_at_the_estimates():
    frame = grouped()
    eb = rb.fit_eb(rb.Model("y ~ x + (1 | g)", frame))
    expected = (frame.y - eb.predict().estimate) / eb.predict(slot="sigma").estimate
    np.testing.assert_allclose(eb.residuals(seed=1), expected, atol=1e-8)
