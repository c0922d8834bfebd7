"""Empirical Bayes against closed forms."""

import numpy as np
import pandas as pd
import pytest
import simulated
from dense import Dense, quantities, unbalanced
from numpy.testing import assert_allclose
from scipy import stats

import robbins as rb
from robbins import priors

FRAME = unbalanced()
Z = stats.norm.ppf(0.975)
KAPPA = Z**2 / 2
CLOSE = 1e-3
SHAPES = {"unknown_sigma": {}, "known_se": {"se": "se"}, "no_groups": {"grouped": False}}


@pytest.fixture(scope="module", params=SHAPES.values(), ids=SHAPES)
def dense(request):
    return Dense(FRAME, **request.param)


def upper_level(fit):
    """Estimates and SDs of theta_ref and the logarithms of tau, sigma and a learned scale."""
    scales, references = fit.scales(), fit.reference()
    logs = np.c_[np.log(scales.estimate), scales.sd / scales.estimate]
    references = references[["estimate", "sd"]].to_numpy()
    return np.vstack([references[:1], logs[:1], references[1:], logs[1:]]).T


def assert_same_fit(fit, dense):
    estimate, sd = upper_level(fit)
    assert_allclose(estimate, dense.upper, atol=1e-4)
    assert_allclose(sd, np.sqrt(np.diag(dense.covariance)), rtol=CLOSE)
    assert fit.log_marginal == pytest.approx(dense.log_marginal(dense.upper), abs=1e-4)
    assert_allclose(quantities(fit).estimate, dense.estimate, atol=1e-4)
    assert_allclose(quantities(fit).sd, np.sqrt(dense.propagated), rtol=CLOSE)


def test_the_default_fit_equals_its_closed_form(dense):
    assert_same_fit(rb.fit_eb(dense.model()), dense)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_coefficients_have_t_quantiles_and_anchors_normal_ones(dense, level):
    table = quantities(rb.fit_eb(dense.model()), level)
    df = np.r_[dense.degrees_of_freedom(), np.full(len(table) - 4, np.inf)]
    reach = stats.t.ppf(0.5 + level / 2, df) * np.sqrt(dense.propagated)
    assert_allclose(table.upper - table.estimate, reach, rtol=CLOSE)
    assert_allclose(table.estimate - table.lower, reach, rtol=CLOSE)


def test_a_scales_interval_is_symmetric_on_the_log_scale():
    dense = Dense(FRAME)
    interval = rb.fit_eb(dense.model()).scales()[["lower", "upper"]].iloc[0]
    logs = stats.norm.interval(0.95, dense.upper[1], np.sqrt(dense.covariance[1, 1]))
    assert_allclose(interval, np.exp(logs), rtol=CLOSE)


@pytest.mark.parametrize("correction", ["none", "inflate"])
def test_the_simpler_corrections_equal_their_closed_forms(dense, correction):
    fit = rb.fit_eb(dense.model(), correction=correction)
    units, references = dense.z.shape[1] or len(FRAME), len(fit.reference())
    is_reference = np.array([True, *(name == "sigma" for name in dense.priors)])
    sensitivity = dense.sensitivity[2:] * is_reference
    added = np.diag(sensitivity @ dense.covariance @ sensitivity.T)
    constant = KAPPA * units * added / dense.plug_in[2:] * (correction == "inflate")
    factor = np.sqrt(1 + constant / (units - references))
    sd = np.r_[np.sqrt(dense.propagated[:2]), factor * np.sqrt(dense.plug_in[2:])]
    table = quantities(fit)
    assert_allclose(table.sd, sd, rtol=CLOSE)
    assert_allclose((table.upper - table.lower)[2:], 2 * Z * sd[2:], rtol=CLOSE)
    assert_allclose(fit.correction.inflation, factor, rtol=CLOSE)
    assert fit.correction.method == correction


def test_the_correction_reports_width_ratios_and_kappa_sigma(dense):
    fit = rb.fit_eb(dense.model())
    table = quantities(fit)[2:]
    ratios = (table.upper - table.lower) / (2 * Z * np.sqrt(dense.plug_in[2:]))
    assert_allclose(fit.correction.inflation, ratios, rtol=CLOSE)
    variances = np.diag(dense.covariance)
    expected = variances[0] if dense.se else variances[[0, -1]].reshape(2, 1, 1)
    assert_allclose(fit.correction.constant, KAPPA * expected, rtol=CLOSE, strict=True)


def test_reml_without_groups_gives_the_t_intervals_of_least_squares():
    design = np.c_[np.ones(len(FRAME)), FRAME[["x", "z"]]]
    estimate, [squares], *_ = np.linalg.lstsq(design, FRAME.y)
    df = len(FRAME) - 3
    se = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / df)
    expected = np.column_stack([estimate, se, *stats.t.interval(0.95, df, estimate, se)])
    coef = rb.fit_eb(rb.Model("y ~ x + z", FRAME), method="reml").coef()
    assert_allclose(coef, expected, rtol=1e-4)


USER_PRIORS = {
    "scales": (
        priors.Priors(tau=priors.LogNormal(0.2, 0.4), slots={"sigma": priors.Gamma(4, 3)}),
        {"priors": {"tau": stats.lognorm(0.4, 0, np.exp(0.2)), "sigma": stats.gamma(4, 0, 1 / 3)}},
    ),
    "half_normal": (
        priors.Priors(tau=priors.HalfNormal(0.8)),
        {"priors": {"tau": stats.halfnorm(0, 0.8)}},
    ),
    "slopes": (
        priors.Priors(a=priors.Normal(0.3, 0.2), coef={"z": priors.Normal(-1, 0.5)}),
        {"slopes": ([0.3, -1], np.diag([0.2, 0.5]) ** 2)},
    ),
    "learned": (
        priors.Priors(a=priors.LearnedScale()),
        {"priors": {"a": stats.t(3, 0, FRAME.y.std())}},
    ),
    "learned_under_a_prior": (
        priors.Priors(a=priors.LearnedScale(priors.HalfStudentT(1, 0.5))),
        {"priors": {"a": stats.halfcauchy(0, 0.5)}},
    ),
}


@pytest.mark.parametrize(("given", "same"), USER_PRIORS.values(), ids=USER_PRIORS)
def test_a_fit_under_other_priors_equals_its_closed_form(given, same):
    dense = Dense(FRAME, **same)
    assert_same_fit(rb.fit_eb(dense.model(given)), dense)


def grouped_model(family):
    frame = simulated.additive(1, 12, 80, family, covariates=2)
    return rb.Model("y ~ x0 + x1 + (1 | g)", frame, family)


# The tables are at the modes, which for counts lie a little above the means.
@pytest.mark.parametrize(("family", "shift"), [("gaussian", 0.04), ("poisson", 0.1)])
@pytest.mark.parametrize("corrected", [True, False])
def test_draws_have_the_means_and_sds_of_the_tables(family, shift, corrected):
    model = Dense(FRAME).model() if family == "gaussian" else grouped_model(family)
    fit = rb.fit_eb(model)
    draws = fit.sample(draws=5000, seed=1, corrected=corrected)
    names = [f"coef[{term}]" for term in fit.coef().index[1:]]
    lower = np.dstack([draws[name] for name in [*names, "theta[g]"]])
    table = quantities(fit if corrected else rb.fit_eb(model, correction="none"))[2:]
    assert_allclose((lower.mean(axis=(0, 1)) - table.estimate) / table.sd, 0, atol=shift)
    assert_allclose(lower.std(axis=(0, 1)), table.sd, rtol=0.03)
    spreads = [draws["theta_ref"].std(), np.log(draws["tau[g]"]).std()]
    assert_allclose(spreads, corrected * upper_level(fit)[1, :2], rtol=0.03, atol=1e-9)


def test_a_ridge_brings_the_condition_number_down_to_its_limit():
    dense = Dense(FRAME)
    hessian = np.linalg.inv(dense.covariance)
    scaled = hessian / np.sqrt(np.outer(np.diag(hessian), np.diag(hessian)))
    free = rb.fit_eb(dense.model())
    assert free.diagnostics.condition_number == pytest.approx(np.linalg.cond(scaled), rel=CLOSE)
    assert free.diagnostics.ridge == 0

    with pytest.warns(rb.ConvergenceWarning, match="ridge"):
        guarded = rb.fit_eb(dense.model(), condition_limit=1.05)
    ridge = guarded.diagnostics.ridge
    assert np.linalg.cond(scaled + ridge * np.eye(3)) == pytest.approx(1.05, rel=CLOSE)
    ridged = np.linalg.inv(hessian + ridge * np.diag(np.diag(hessian)))
    assert_allclose(upper_level(guarded), [dense.upper, np.sqrt(np.diag(ridged))], rtol=CLOSE)


def test_every_start_reaches_the_only_mode(dense):
    checks = rb.fit_eb(dense.model()).diagnostics
    assert checks.converged
    assert not checks.multimodal
    assert len(checks.start_values) > 1
    assert checks.dispersion == np.ptp(checks.start_values) < 1e-6


@pytest.mark.parametrize("outlier", [46, 50])
def test_the_starts_find_both_modes_and_keep_the_higher(outlier):
    """Precise groups that agree want a small tau, and vague ones that disagree a large one."""
    y, se = np.array([0.1, -0.1] * 3 + [outlier, -outlier]), np.array([0.1] * 6 + [9, 9])
    frame = pd.DataFrame({"y": y, "se": se, "g": range(8)})
    tau = np.geomspace(1e-3, 1e3, 20_001)
    criterion = stats.norm.logpdf(y, 0, np.hypot(se, tau[:, None])).sum(axis=1)
    criterion += stats.t.logpdf(tau, 3, 0, frame.y.std()) + np.log(tau)
    peaks = criterion[1:-1][np.diff(np.sign(np.diff(criterion))) < 0]
    with pytest.warns(rb.ConvergenceWarning, match="several modes"):
        fit = rb.fit_eb(rb.Model("y ~ (1 | g)", frame, se="se"))
    assert fit.diagnostics.multimodal
    assert fit.diagnostics.dispersion == pytest.approx(np.ptp(peaks), abs=1e-4)
    assert fit.scales().estimate.item() == pytest.approx(tau[criterion.argmax()], rel=CLOSE)


def test_chains_start_from_each_mode():
    """The valley between these modes is too deep for a chain to cross."""
    y, se = np.r_[[0.1, -0.1] * 10, [118, -118] * 2], np.r_[[0.1] * 20, [15.0] * 4]
    model = rb.Model("y ~ (1 | g)", {"y": y, "se": se, "g": np.arange(24)}, se="se")
    with pytest.warns(rb.ConvergenceWarning, match="several modes"):
        rb.fit_eb(model)
    with pytest.warns(rb.ConvergenceWarning, match="R-hat|effective"):
        taus = rb.fit_fb(model, seed=1, sampler="static").draws["tau[g]"]
    is_high = np.median(taus, axis=1) > 2
    assert is_high[0] == is_high[2] != is_high[1] == is_high[3]


@pytest.mark.parametrize(("seed", "groups", "rows"), [(1, 20, 15), (2, 40, 25)])
def test_the_search_converges_on_small_binary_groups_with_b_and_w(seed, groups, rows):
    frame = simulated.modulated(seed, groups, rows, "bernoulli")[0]
    checks = rb.fit_eb(rb.Model(simulated.MODULATED_FORMULA, frame, "bernoulli")).diagnostics
    assert checks.converged
    assert checks.ridge == 0
