"""Full Bayes with parts of the upper level held at given values."""

import numpy as np
import pytest
from checks import assert_mixed
from dense_mixed import group_design
from numpy.testing import assert_allclose
from scipy import linalg, stats
from small_fits import full_bayes, grouped

import robbins as rb
from robbins import priors

DATA = grouped().assign(h=np.arange(180) % 5)
SLOPES = {"tau[g]": 0.9, "tau[g, x]": 0.3, "cor[g, Intercept, x]": -0.5}
SIGMA = {"theta_ref[sigma]": np.log(0.5)}


def schools():
    flat = priors.Priors(theta_ref=priors.Flat())
    frame = rb.datasets.eight_schools()
    model = rb.Model("effect ~ 1 + (1 | school)", frame, se="se", priors=flat)
    return model, np.asarray(frame["effect"]), np.asarray(frame["se"])


def assert_moments(table, mean, sd):
    assert_allclose((table.estimate - mean) / sd, 0, atol=0.08)
    assert_allclose(table.sd, sd, rtol=0.06)


@pytest.mark.parametrize("tau", [0, 6])
def test_a_fixed_tau_leaves_a_normal_reference(tau):
    model, y, se = schools()
    fit, weights = full_bayes(model, fixed={"tau[school]": tau}), 1 / (se**2 + tau**2)
    assert_mixed(fit)
    assert_allclose(fit.draws["tau[school]"], tau)
    assert_moments(fit.reference(), weights @ y / weights.sum(), weights.sum() ** -0.5)


def test_a_fixed_reference_leaves_tau_its_conditional_posterior():
    model, y, se = schools()
    fit, tau = full_bayes(model, draws=4000, fixed={"theta_ref": -5}), np.linspace(0, 200, 4001)
    density = stats.norm.pdf(y, -5, np.hypot(se, tau[:, None])).prod(axis=1)
    density *= stats.t.pdf(tau, 3, 0, max(y.std(ddof=1), np.median(se)))
    mean = np.average(tau, weights=density)
    assert_moments(fit.scales(), mean, np.average((tau - mean) ** 2, weights=density) ** 0.5)


def test_fixed_slopes_are_for_the_covariates_as_given():
    flat = priors.Priors(theta_ref=priors.Flat(), a=priors.Flat())
    fit = full_bayes(rb.Model("y ~ x + (1 + x | g)", DATA, priors=flat), fixed=SLOPES | SIGMA)
    for name, value in SLOPES.items():
        assert_allclose(fit.draws[name], value)
    fixed = np.c_[np.ones(180), DATA.x]
    design = np.c_[fixed, group_design(DATA.g, fixed)[1]]
    own = linalg.inv([[0.81, -0.135], [-0.135, 0.09]])
    covariance = linalg.inv(
        4 * design.T @ design + linalg.block_diag(np.zeros((2, 2)), *[own] * 12)
    )
    mean = design @ covariance @ design.T @ DATA.y * 4
    assert_moments(fit.predict(), mean, np.sqrt(np.diag(design @ covariance @ design.T)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + s(z) + (1 + x | g) + (1 | h)", {}),
        ("y ~ x + b(x) + (1 | g)", {"slots": {"sigma": "x + (1 | g)"}}),
        ("y + o ~ x + (1 | g)", {}),
        ("spread ~ s(x) + (1 | g/h)", {"family": "negative_binomial"}),
    ],
)
def test_a_whole_eb_fit_gives_its_uncorrected_draws(formula, options):
    model = rb.Model(formula, DATA, **options)
    eb = rb.fit_eb(model)
    fb, expected = full_bayes(model, fixed=eb), eb.sample(seed=2, corrected=False)
    assert_mixed(fb)
    assert set(fb.draws) == set(expected)
    for name, draws in fb.draws.items():
        if name in eb.upper_level:
            assert_allclose(draws, eb.upper_level[name], atol=1e-9, err_msg=name)
        mean, sd = expected[name].mean(axis=(0, 1)), expected[name].std(axis=(0, 1))
        assert (abs(draws.mean(axis=(0, 1)) - mean) <= 0.12 * sd + 1e-9).all(), name
        assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.12, atol=1e-9, err_msg=name)
    assert "R-hat at most 1.0" in fb.summary()


def test_the_smoothness_by_reml_with_a_sampled_reference():
    model = rb.Model("y ~ s(z) + (1 | g)", DATA.assign(y=DATA.y + np.sin(2 * DATA.z)))
    eb = rb.fit_eb(model, "reml")
    fb = full_bayes(model, fixed={"scale[s(z)]": eb.upper_level["scale[s(z)]"]})
    assert_mixed(fb)
    assert_allclose(fb.smooths()[["estimate", "edf"]], eb.smooths()[["estimate", "edf"]], rtol=0.02)
    assert fb.smooths().sd.item() == pytest.approx(0, abs=1e-9)
    assert_allclose(fb.reference().sd, eb.reference().sd, rtol=0.2)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"tau[gg]": 1}, r'tau\[gg\].*did you mean "tau\[g\]"'),
        ({"coef[x]": 1}, r"upper level.*coef\[x\]"),
        ({"tau[h]": -1}, r"tau\[h\].*at least 0"),
        ({"scale[s(z)]": 0}, r"scale\[s\(z\)\].*positive"),
        ({"theta_ref": np.nan}, "theta_ref.*finite"),
        ({"theta_ref": "1"}, "theta_ref"),
        ({"tau[g, x]": 1}, r"tau\[g\].*together"),
        (SLOPES | {"cor[g, Intercept, x]": 1.5}, "-1 to 1"),
        ([1.0], "fixed"),
    ],
)
def test_bad_fixed_values(fixed, message):
    with pytest.raises(rb.InputError, match=message):
        full_bayes(rb.Model("y ~ s(z) + (1 + x | g) + (1 | h)", DATA), fixed=fixed)


def test_fixing_everything_is_refused():
    model = rb.Model("y ~ 1", DATA)
    with pytest.raises(rb.InputError, match="fixed"):
        full_bayes(model, fixed=rb.fit_eb(model))


def test_a_comparison_has_no_undefined_figures_for_what_is_fixed():
    model = rb.Model("y ~ s(z) + (1 | g)", DATA)
    eb = rb.fit_eb(model)
    fb = full_bayes(model, fixed={"scale[s(z)]": eb.upper_level["scale[s(z)]"]})
    assert np.isfinite(rb.compare(eb, fb).reference).all(axis=None)
