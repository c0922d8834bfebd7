"""Pointwise densities, leave-one-out cross-validation and information criteria."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from public_data import load
from scipy import stats
from scipy.special import expit
from small_fits import both_fits, family_model, full_bayes, grouped

import robbins as rb

FRAME = grouped().assign(positive=lambda own: 1000 * np.exp(own.y), share=lambda own: expit(own.y))
FRAME["far"] = 1000 * FRAME.y + 1e6
FRAME["wild"] = FRAME.far + 500 * np.random.default_rng(2).standard_t(2, len(FRAME))

# The outcome, the family, its options, and its log density given the slots' predictors.
DENSITIES = {
    "gaussian": ("far", {}, lambda y, mu, s: stats.norm.logpdf(y, mu, np.exp(s))),
    "gaussian se": ("y", {"se": "se"}, lambda y, mu: stats.norm.logpdf(y, mu, FRAME.se)),
    "gaussian precision": (
        "y",
        {"precision": "se"},
        lambda y, mu, s: stats.norm.logpdf(y, mu, np.exp(s) / np.sqrt(FRAME.se.to_numpy())),
    ),
    "student_t": ("wild", {}, lambda y, mu, s, nu: stats.t.logpdf(y, np.exp(nu), mu, np.exp(s))),
    "lognormal": ("positive", {}, lambda y, m, s: stats.lognorm.logpdf(y, np.exp(s), 0, np.exp(m))),
    "gamma": ("positive", {}, lambda y, m, a: stats.gamma.logpdf(y, np.exp(a), 0, np.exp(m - a))),
    "beta": (
        "share",
        {},
        lambda y, m, p: stats.beta.logpdf(y, expit(m) * np.exp(p), expit(-m) * np.exp(p)),
    ),
    "bernoulli": (
        "success",
        {"link": "probit"},
        lambda y, m: stats.bernoulli.logpmf(y, stats.norm.cdf(m)),
    ),
    "binomial": (
        "hits",
        {"trials": "trials"},
        lambda y, m: stats.binom.logpmf(y, FRAME.trials, expit(m)),
    ),
    "poisson": (
        "count",
        {"offset": "o"},
        lambda y, m: stats.poisson.logpmf(y, np.exp(m + FRAME.o.to_numpy())),
    ),
    "negative_binomial": (
        "spread",
        {},
        lambda y, m, p: stats.nbinom.logpmf(y, np.exp(p), expit(p - m)),
    ),
}


def location(draws):
    slope = draws["coef[x]"][..., None]
    return draws["theta[g]"][..., FRAME.g] + slope * (FRAME.x - FRAME.x.mean()).to_numpy()


@pytest.mark.parametrize("case", DENSITIES)
def test_pointwise_densities_are_scipys(case):
    outcome, options, density = DENSITIES[case]
    model = rb.Model(f"{outcome} ~ x + (1 | g)", FRAME, case.split()[0], **options)
    fb = full_bayes(model)
    others = [fb.draws[f"theta_ref[{slot}]"][..., None] for slot in model.slots[outcome][1:]]
    expected = density(FRAME[outcome].to_numpy(), location(fb.draws), *others)
    np.testing.assert_allclose(fb.log_likelihood(), expected, atol=1e-8)


def test_correlated_outcomes_are_one_observation_with_their_joint_density():
    frame = FRAME.assign(other=(FRAME.y + FRAME.z).mask(FRAME.index == 3))
    fb = full_bayes(rb.Model("y + other ~ 1 + (1 | g)", frame))
    at, ours = {name: draws[2, 7] for name, draws in fb.draws.items()}, fb.log_likelihood()[2, 7]
    sds = np.exp([at["theta_ref[y, sigma]"], at["theta_ref[other, sigma]"]])
    correlation = at["cor[residual, y, other]"]
    covariance = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    errors = np.c_[
        frame.y - at["theta[y, g]"][frame.g], frame.other - at["theta[other, g]"][frame.g]
    ]
    expected = stats.multivariate_normal.logpdf(np.nan_to_num(errors), cov=covariance)
    expected[3] = stats.norm.logpdf(errors[3, 0], 0, sds[0])
    np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_loo_matches_the_closed_form_of_a_normal_hierarchy():
    priors = rb.priors.Priors(theta_ref=rb.priors.Normal(0, 2))
    model = rb.Model("y ~ 1 + (1 | g)", FRAME.assign(se=FRAME.se + 0.3), se="se", priors=priors)
    loo = full_bayes(model, fixed={"tau[g]": 0.8}).loo()
    g = FRAME.g.to_numpy()
    precision = np.linalg.inv(4 + 0.64 * (g[:, None] == g) + np.diag((FRAME.se + 0.3) ** 2))
    diagonal = np.diag(precision)
    exact = stats.norm.logpdf(precision @ FRAME.y / diagonal, 0, diagonal**-0.5)
    np.testing.assert_allclose(loo.pointwise.elpd, exact, atol=0.06)
    assert loo.elpd == pytest.approx(exact.sum(), abs=0.3)
    assert loo.se == pytest.approx(np.sqrt(len(exact)) * exact.std(ddof=1), rel=0.01)


@both_fits
def test_weights_act_as_repeated_rows(fit):
    frame = FRAME.assign(w=FRAME.index % 4)
    weighted = fit(family_model("poisson", frame, weights="w")).loo()
    repeated = fit(family_model("poisson", frame.loc[frame.index.repeat(frame.w)])).loo()
    for name in "elpd", "se", "p_loo":
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name), abs=0.7)
    assert weighted.pointwise.elpd.isna().equals(frame.w == 0)
    assert list(weighted.pointwise.weight) == list(frame.w)


def test_an_outlier_is_named_with_what_to_do():
    frame = FRAME.assign(y=FRAME.y.mask(FRAME.index == 17, 40))
    fb = full_bayes(family_model("gaussian", frame))
    with pytest.warns(rb.ConvergenceWarning, match="position 17.*student_t") as caught:
        loo = fb.loo()
    assert (loo.high_k, loo.pointwise.pareto_k.idxmax(), caught[0].filename) == (1, 17, __file__)
    with pytest.warns(rb.ConvergenceWarning, match='for "plain"') as caught:
        assert list(rb.compare_loo({"plain": fb}).high_k) == [1]
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_families_are_ranked_in_the_users_units():
    formula = "positive ~ x + (1 | g)"
    fits = {name: rb.fit_eb(rb.Model(formula, FRAME, name)) for name in ("gamma", "lognormal")}
    fits["no x"] = full_bayes(rb.Model("positive ~ 1 + (1 | g)", FRAME, "lognormal"))
    ranking = rb.compare_loo(fits)
    assert list(ranking.index) == ["lognormal", "gamma", "no x"]
    gaps = fits["gamma"].loo().pointwise.elpd - fits["lognormal"].loo().pointwise.elpd
    assert ranking.difference["gamma"] == pytest.approx(gaps.sum())
    assert ranking.difference_se["gamma"] == pytest.approx(np.sqrt(len(gaps)) * gaps.std(ddof=1))
    assert -15 < gaps.sum() < 0


@pytest.mark.parametrize(
    ("formula", "rows", "options", "reason"),
    [
        ("log(positive) ~ x", slice(None), {}, "only one has the values"),
        ("positive + z ~ x", slice(None), {}, 'only one has the values of "z"'),
        ("positive ~ x", slice(1, None), {}, "180 and 179 rows"),
        ("positive ~ x", slice(None, None, -1), {}, "only one has the values"),
        ("positive ~ x", slice(None), {"weights": "trials"}, "weights differ"),
    ],
)
def test_fits_of_other_observations_are_refused(formula, rows, options, reason):
    first = rb.fit_eb(rb.Model("positive ~ x", FRAME, "lognormal"))
    with pytest.raises(rb.InputError, match=reason):
        rb.compare_loo({"a": first, "b": rb.fit_eb(rb.Model(formula, FRAME[rows], **options))})


@pytest.mark.parametrize("fits", [{}, [], {"a": 1}])
def test_only_named_fits_are_compared(fits):
    with pytest.raises(rb.InputError, match="fit"):
        rb.compare_loo(fits)


def test_threads_do_not_change_the_result():
    model = family_model("poisson", FRAME)
    one, three = (full_bayes(model, threads=threads) for threads in (1, 3))
    pd.testing.assert_frame_equal(one.loo().pointwise, three.loo().pointwise, check_exact=True)
    np.testing.assert_array_equal(one.simulate(seed=2), three.simulate(seed=2))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loo_never_holds_rows_by_draws():
    script = """
import re, numpy as np, pandas, robbins as rb
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
x, noise = np.random.default_rng(1).normal(size=(2, 20_000))
fb = rb.fit_fb(rb.Model.from_arrays(x + noise, x[:, None]), seed=1, threads=2)
before = peak()
print(fb.loo().p_loo, peak() - before)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    p_loo, mebibytes = map(float, output.split())
    assert p_loo == pytest.approx(3, abs=0.4)
    assert mebibytes < 30, "the matrix would take 610 MiB"


def test_a_matrix_over_the_limit_is_refused():
    eb = rb.fit_eb(rb.Model.from_arrays(np.random.default_rng(1).normal(size=600_000)))
    with pytest.raises(rb.InputError, match=r"17\.9 GiB.*loo"):
        eb.log_likelihood()
    with pytest.raises(rb.InputError, match="over the limit"):
        eb.simulate(draws=2**62)


def test_aic_and_bic_are_lme4s():
    """As lme4's `anova` prints them for its two examples."""
    frame = load("lme4::sleepstudy")
    for terms, expected in (
        ("Days | Subject", (1763.9, 1783.1)),
        ("Days || Subject", (1762.0, 1778.0)),
    ):
        eb = rb.fit_eb(rb.Model(f"Reaction ~ Days + (1 + {terms})", frame), "ml")
        assert (eb.aic, eb.bic) == pytest.approx(expected, abs=0.05)


def test_criteria_count_a_smooths_scale_and_weights_and_need_maximum_likelihood():
    model = rb.Model("y ~ s(x)", FRAME.assign(y=FRAME.y + np.sin(2 * FRAME.x)), weights="trials")
    eb = rb.fit_eb(model, "ml")
    # The intercept, the smooth's straight line and its scale, and sigma.
    assert eb.aic == pytest.approx(2 * 4 - 2 * eb.log_marginal)
    assert eb.bic == pytest.approx(np.log(FRAME.trials.sum()) * 4 - 2 * eb.log_marginal)
    for method, name in ("marginal", "aic"), ("reml", "bic"):
        with pytest.raises(rb.InputError, match='method="ml"'):
            getattr(rb.fit_eb(model, method), name)


@pytest.mark.filterwarnings("ignore::robbins.RobbinsWarning")
@pytest.mark.parametrize("method", ["marginal", "reml"])
@pytest.mark.parametrize("term", ["b(x)", "W(x, degree=2)"])
def test_empirical_bayes_loo_is_full_bayess_where_anchors_multiply(term, method):
    random = np.random.RandomState(1)
    x, g = random.normal(size=100), np.arange(100) % 6
    y = random.normal(0, 0.2, 6)[g] + random.normal(0.4, 0.2, 6)[g] * x + random.normal(size=100)
    model = rb.Model(f"y ~ x + {term} + (1 | g)", {"y": y, "x": x, "g": g})
    eb, fb = rb.fit_eb(model, method).loo(), full_bayes(model).loo()
    assert eb.elpd == pytest.approx(fb.elpd, abs=2)
