"""What the tables, predictions and draws of a fit hold."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from small_fits import OUTCOMES, both_fits, every_family, family_model, full_bayes, grouped

import robbins as rb

DATA = grouped()
ESTIMATES = ["estimate", "sd", "lower", "upper"]
TABLES = rb.Fit.reference, rb.Fit.coef, rb.Fit.scales, rb.Fit.groups, rb.Fit.predict
MODULATED = "x + b(x) + W(z, degree=2) + (1 | g)"


def mean_of(family, eta):
    if family in ("poisson", "negative_binomial"):
        return np.exp(eta)
    if family == "gaussian":
        return eta
    return expit(eta) * (DATA.trials.to_numpy() if family == "binomial" else 1)


def modulated_predictor(theta, coef, anchor):
    x, z = (DATA[["x", "z"]] - DATA[["x", "z"]].mean()).to_numpy().T
    modulation = sum(coef(f"W(z)[{k}]") * (theta - anchor) ** k for k in (1, 2))
    return theta + coef("x") * x + coef("b(x)") * x * theta + modulation * z + DATA.o.to_numpy()


@both_fits
@every_family
def test_intervals_surround_the_estimates_and_follow_the_level(fit, family):
    result = fit(family_model(family, DATA))
    for table in TABLES:
        wide, narrow = table(result), table(result, level=0.5)
        assert list(wide.columns[:4]) == ESTIMATES
        assert wide.eval("lower < estimate < upper and sd > 0").all()
        assert ((wide.lower < narrow.lower) & (narrow.upper < wide.upper)).all()


@both_fits
def test_rows_are_named(fit):
    frame = DATA.assign(school="school " + DATA.g.astype(str))
    result = fit(rb.Model("y ~ x + colour + (1 | school)", frame))
    assert list(result.reference().index) == ["mu", "sigma"]
    assert list(result.reference(slot="sigma").index) == ["sigma"]
    assert set(result.coef().index) == {"Intercept", "x", "colour[T.red]"}
    assert list(result.scales().index) == [("school", "Intercept")]
    assert set(result.groups("school").index) == set(frame.school)


@both_fits
def test_the_reference_is_for_an_average_row_and_the_intercept_for_zero(fit):
    result = fit(family_model("poisson", DATA))
    predicted = result.predict({"x": [DATA.x.mean(), 0]}, kind="link", groups="zero")
    assert_allclose(predicted.iloc[0], result.reference().loc["mu"], rtol=1e-6)
    assert_allclose(predicted.iloc[1], result.coef().loc["Intercept"], rtol=1e-6)


@both_fits
def test_the_further_columns_of_groups(fit):
    result = fit(family_model("gaussian", DATA, weights="trials"))
    groups, slope = result.groups(), result.coef().loc["x", "estimate"]
    residual = DATA.y - slope * (DATA.x - np.average(DATA.x, weights=DATA.trials))
    n = DATA.trials.groupby(DATA.g).sum()
    assert_array_equal(groups.n, n)
    assert_allclose(groups.raw, (residual * DATA.trials).groupby(DATA.g).sum() / n, atol=1e-3)
    assert_allclose(groups.deviation, groups.estimate - result.reference().loc["mu", "estimate"])


def test_shrinkage_is_the_weight_of_the_reference():
    eb = rb.fit_eb(family_model("gaussian", DATA, se="se"))
    groups, tau = eb.groups(), eb.scales().estimate.item()
    assert_allclose(groups.shrinkage, 1 / (1 + tau**2 * (DATA.se**-2).groupby(DATA.g).sum()))
    reference = eb.reference().estimate.item()
    assert_allclose(groups.estimate, groups.raw + groups.shrinkage * (reference - groups.raw))


@both_fits
def test_a_model_without_groups_has_no_scales(fit):
    result = fit(rb.Model("y ~ x", DATA))
    assert result.scales().empty
    with pytest.raises(rb.InputError, match="group"):
        result.groups()


@both_fits
def test_the_summary_fits_one_screen(fit):
    summary = fit(family_model("gaussian", DATA)).summary(level=0.9)
    for part in "y ~ x + (1 | g)", "180 rows in 12 groups", "90%", "Coefficients", "Scales":
        assert part in summary
    assert len(summary.splitlines()) < 40
    assert max(map(len, summary.splitlines())) <= 100


@every_family
def test_eb_predictions_follow_the_predictor(family):
    eb = rb.fit_eb(family_model(family, DATA, MODULATED, offset="o"))
    theta = eb.groups().estimate[DATA.g].to_numpy()
    eta = modulated_predictor(theta, eb.coef().estimate.get, eb.model.anchor)
    assert_allclose(eb.predict(kind="link").estimate, eta)
    assert_allclose(eb.predict().estimate, mean_of(family, eta))


@every_family
@pytest.mark.parametrize("groups", ["fitted", "zero"])
def test_fb_predictions_summarise_the_draws(family, groups):
    fb = full_bayes(family_model(family, DATA, MODULATED, offset="o"))
    draws = {name: values.reshape(4000, -1) for name, values in fb.draws.items()}
    theta = draws["theta[g]"][:, DATA.g] if groups == "fitted" else draws["theta_ref"]
    eta = modulated_predictor(theta, lambda term: draws[f"coef[{term}]"], fb.model.anchor)
    for kind, values in ("link", eta), ("mean", mean_of(family, eta)):
        expected = values.mean(0), values.std(0, ddof=1), *np.quantile(values, [0.025, 0.975], 0)
        assert_allclose(fb.predict(kind=kind, groups=groups).T, expected, rtol=1e-6)


@both_fits
def test_a_new_group_adds_the_spread_between_groups(fit):
    result, row = fit(family_model("gaussian", DATA)), DATA.head(1)
    new, zero = (result.predict(row, groups=groups).iloc[0] for groups in ("new", "zero"))
    assert new.estimate == pytest.approx(zero.estimate, abs=0.05)
    assert new.sd == pytest.approx(np.hypot(zero.sd, result.scales().estimate.item()), rel=0.1)
    assert_allclose(result.predict(row.assign(g=99)).iloc[0], new, atol=0.1)


@both_fits
def test_a_binomial_mean_follows_the_trials(fit):
    predicted = fit(family_model("binomial", DATA)).predict(
        {"x": [1, 1], "g": [0, 0], "trials": [1, 50]}
    )
    assert_allclose(predicted.iloc[1], 50 * predicted.iloc[0])


@both_fits
@pytest.mark.parametrize(("family", "slot"), [("gaussian", "sigma"), ("negative_binomial", "phi")])
def test_other_slots_are_predicted(fit, family, slot):
    result = fit(family_model(family, DATA))
    link = result.predict(DATA.head(1), kind="link", slot=slot)
    assert_allclose(link, result.reference(slot=slot))
    assert_allclose(result.predict(DATA.head(1), slot=slot).upper, np.exp(link.upper), rtol=1e-4)


@both_fits
@pytest.mark.parametrize("groups", ["fitted", "new", "zero"])
@pytest.mark.parametrize("terms", ["scale(x) + colour", "poly(x, 2)", "bs(x, df=5)", "x + b(x)"])
def test_one_row_alone_equals_that_row_of_the_whole(fit, groups, terms):
    result = fit(family_model("poisson", DATA, f"{terms} + (1 | g)"))
    alone = result.predict(DATA.iloc[[77]], groups=groups)
    assert_frame_equal(alone, result.predict(groups=groups).iloc[[77]])


@both_fits
@every_family
def test_arrays_equal_the_formula(fit, family):
    x, trials = DATA[["x", "z"]].to_numpy(), DATA.trials if family == "binomial" else None
    model = rb.Model.from_arrays(
        DATA[OUTCOMES[family]], x, DATA.g, family, trials=trials, offset=DATA.o
    )
    actual, expected = fit(model), fit(family_model(family, DATA, "x + z + (1 | g)", offset="o"))
    for table in TABLES:
        assert_array_equal(table(actual), table(expected))


@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_are_not_copied_in_python(order):
    rng = np.random.default_rng(1)
    y, x = rng.normal(size=100_000), np.asarray(rng.normal(size=(100_000, 3)), order=order)
    groups = rng.integers(100, size=len(y))
    tracemalloc.start()
    rb.Model.from_arrays(y, x, groups)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y.nbytes / 4


def test_changing_a_frame_leaves_its_model_alone():
    columns = {name: DATA[name].to_numpy(copy=True) for name in ("y", "x", "g")}
    model = family_model("gaussian", pd.DataFrame(columns, copy=False))
    before = rb.fit_eb(model).predict()
    columns["x"][:] = 0
    assert_frame_equal(rb.fit_eb(model).predict(), before)


def test_draws_are_read_only_and_outlive_the_fit():
    model = family_model("poisson", DATA)
    theta = full_bayes(model).draws["theta[g]"]
    kept = theta.copy()
    gc.collect()
    full_bayes(model, seed=2)
    assert_array_equal(theta, kept)
    with pytest.raises(ValueError, match="read-only"):
        theta[0, 0, 0] = 0


@every_family
def test_eb_samples_are_shaped_like_fb_draws(family):
    model = family_model(family, DATA)
    sample, draws = rb.fit_eb(model).sample(seed=1), full_bayes(model).draws
    assert {k: v.shape for k, v in sample.items()} == {k: v.shape for k, v in draws.items()}


@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson"])
def test_the_mean_for_a_new_group_averages_over_its_anchor(family):
    frame = grouped().head(3)
    fit = rb.fit_eb(family_model(family, grouped()))
    z = np.linspace(-8, 8, 2001)[:, None]
    eta = fit.predict(frame, "link", "zero").estimate.to_numpy()
    eta = eta + fit.scales().estimate.item() * z
    means = np.exp(eta) if family == "poisson" else 1 / (1 + np.exp(-eta))
    expected = np.average(means, axis=0, weights=np.exp(-(z[:, 0] ** 2) / 2))
    expected = expected * frame.trials if family == "binomial" else expected
    assert np.allclose(fit.predict(frame, groups="new").estimate, expected, rtol=1e-6)
