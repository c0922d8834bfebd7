"""Penalised splines find simulated curves, with intervals that cover them."""

import numpy as np
import outcome_families as families
import pandas as pd
import pytest
from checks import assert_mixed, assert_recovers, assert_same
from numpy.testing import assert_allclose
from small_fits import both_fits, full_bayes

import robbins as rb

every_method = pytest.mark.parametrize("method", ["marginal", "ml", "reml"])
GRID = np.linspace(0.05, 0.95, 19)


def wave(z):
    return np.sin(2 * np.pi * z)


def covariates(rows, seed=1):
    random = np.random.RandomState(seed)
    columns = {"z": random.uniform(size=rows), "x": random.normal(size=rows)}
    return random, pd.DataFrame(columns).assign(g=np.arange(rows) % 20)


def assert_follows(curve, truth, error):
    assert np.sqrt(np.mean((curve.estimate - truth) ** 2)) < error
    assert_recovers(curve, truth)
    assert curve.sd.mean() < error


@pytest.mark.parametrize("method", ["marginal", "reml"])
def test_intervals_cover_the_curve(method):
    covered = []
    for seed in range(100):
        random, frame = covariates(120, seed)
        fit = rb.fit_eb(
            rb.Model("y ~ s(z)", frame.assign(y=random.normal(wave(frame.z), 0.7))), method
        )
        curve, truth = fit.smooth(at=GRID), wave(GRID) - wave(frame.z).mean()
        covered.append((curve.lower < truth) & (truth < curve.upper))
    assert 0.93 < np.mean(covered) < 0.995


def test_intervals_include_the_uncertainty_of_the_smoothness():
    random, frame = covariates(60)
    model = rb.Model("y ~ s(z)", frame.assign(y=random.normal(wave(frame.z))))
    eb = rb.fit_eb(model)
    ratio = eb.smooth().sd / rb.fit_eb(model, correction="none").smooth().sd
    assert ratio.min() >= 1
    assert ratio.max() > 1.02
    fb = full_bayes(model)
    assert_allclose(eb.smooth().sd, fb.smooth().sd, rtol=0.15)
    assert rb.compare(eb, fb).reference.standardised.abs().max() < 0.6


@both_fits
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "gamma"])
def test_a_curve_beside_groups(fit, family):
    random, frame = covariates(1600)
    eta = {"mu": 0.5 + wave(frame.z) + random.normal(0, 0.5, 20)[frame.g], "sigma": 0, "shape": 1}
    frame["y"] = families.draw(random, family, eta)
    fitted = fit(rb.Model("y ~ s(z) + (1 | g)", frame, family))
    assert_follows(fitted.smooth(at=GRID), wave(GRID) - wave(frame.z).mean(), 0.25)
    assert 4 < fitted.smooths().edf.item() < 9
    link = fitted.predict(pd.DataFrame({"z": GRID}), "link", "zero").estimate
    assert_allclose(
        link - fitted.reference().estimate["mu"], fitted.smooth(at=GRID).estimate, atol=1e-8
    )


@both_fits
def test_a_varying_coefficient(fit):
    random, frame = covariates(500)
    frame["x"] = 10 * frame.x + 5
    frame["y"] = random.normal((1 + wave(frame.z)) * frame.x, 5)
    assert_follows(fit(rb.Model("y ~ s(z, by=x)", frame)).smooth(at=GRID), 1 + wave(GRID), 0.1)


@both_fits
def test_each_level_has_its_own_curve_and_smoothness(fit):
    random, frame = covariates(600)
    frame["f"] = np.where(frame.g < 10, "bent", "straight")
    frame["y"] = random.normal(np.where(frame.g < 10, wave(frame.z), 2 + frame.z), 0.4)
    fitted = fit(rb.Model("y ~ f + s(z, by=f)", frame))
    for level, truth in [("bent", wave), ("straight", np.positive)]:
        curve = fitted.smooth(f"s(z, by=f)[{level}]", GRID)
        assert_follows(curve, truth(GRID) - truth(frame.z[frame.f == level]).mean(), 0.1)
    bent, straight = fitted.smooths().edf
    assert straight < 3.5 < 5 < bent


@both_fits
def test_a_curve_in_b(fit):
    random, frame = covariates(1500)
    b = 0.5 * (wave(frame.z) - wave(frame.z).mean())
    frame["y"] = random.normal(random.normal(1, 1.5, 20)[frame.g] * (1 + b), 0.5)
    curve = fit(rb.Model("y ~ b(s(z)) + (1 | g)", frame)).smooth(at=GRID)
    assert_follows(curve, 0.5 * (wave(GRID) - wave(frame.z).mean()), 0.04)


@both_fits
def test_a_penalised_w(fit):
    random, frame = covariates(2000)
    frame["g"], frame["x"] = np.arange(2000) % 50, frame.x - frame.x.mean()
    theta = np.linspace(-2.5, 2.5, 50)[frame.g]
    frame["y"] = random.normal(theta + np.sin(theta) * frame.x, 0.5)
    fitted = fit(rb.Model("y ~ x + W(x, k=8) + (1 | g)", frame, anchor=0.1))
    at = np.linspace(-2, 2, 10)
    assert_follows(fitted.smooth(at=at), np.sin(at) - np.sin(0.1), 0.07)
    assert 2.5 < fitted.smooths().edf.item() < 8


@both_fits
def test_curves_in_two_slots(fit):
    random, frame = covariates(1000)
    frame["y"] = random.normal(frame.z**2, np.exp(0.7 * wave(frame.z) - 1))
    fitted = fit(rb.Model("y ~ s(z)", frame, slots={"sigma": "s(z)"}))
    assert_follows(fitted.smooth(at=GRID), GRID**2 - np.mean(frame.z**2), 0.05)
    truth = 0.7 * (wave(GRID) - wave(frame.z).mean())
    assert_follows(fitted.smooth(at=GRID, slot="sigma"), truth, 0.1)


def straight():
    """The noise has nothing that a curve could follow."""
    z = np.repeat(np.linspace(0, 1, 50), 2)
    return pd.DataFrame({"z": z, "y": 1 + 2 * z + np.tile([0.3, -0.3], 50)})


@every_method
@pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")
def test_a_line_is_left_a_line(method):
    fit = rb.fit_eb(rb.Model("y ~ s(z)", straight()), method)
    assert fit.diagnostics.converged
    assert_allclose(fit.smooth(at=GRID).estimate, 2 * (GRID - 0.5), atol=1e-3)
    assert np.isfinite(fit.smooths()).all(axis=None), fit.smooths()
    assert 1 <= fit.smooths().edf.item() < (3 if method == "marginal" else 1.01)
    if method != "marginal":
        line = rb.fit_eb(rb.Model("y ~ z", straight()), method)
        assert_same(fit.predict(), line.predict(), 0.02)


def test_full_bayes_mixes_when_the_truth_is_a_line():
    fit = full_bayes(rb.Model("y ~ s(z)", straight()))
    assert_mixed(fit)
    assert_allclose(fit.smooth(at=GRID).estimate, 2 * (GRID - 0.5), atol=0.01)


def test_edf_is_the_trace_of_the_hat_matrix():
    """Given the scales, a fitted value's variance is sigma^2 times its leverage."""
    random, frame = covariates(200)
    model = rb.Model(
        "y ~ s(z) + s(x)", frame.assign(y=random.normal(wave(frame.z) + frame.x**2, 0.5))
    )
    eb = rb.fit_eb(model, "reml")
    scales = {name: value for name, value in eb.upper_level.items() if name != "theta_ref"}
    variances = full_bayes(model, draws=3000, fixed=scales).predict().sd ** 2
    trace = variances.sum() / np.exp(2 * scales["theta_ref[sigma]"])
    assert eb.smooths().edf.sum() + 1 == pytest.approx(trace, abs=0.2)


@every_method
def test_a_curve_follows_units_and_origin(method):
    random, frame = covariates(200)
    frame["y"] = random.normal(wave(frame.z), 0.5)
    plain = rb.fit_eb(rb.Model("y ~ s(z)", frame), method)
    moved = frame.assign(z=1e6 * (frame.z + 2000), y=1000 * frame.y + 1e6)
    other = rb.fit_eb(rb.Model("y ~ s(z)", moved), method)
    assert_same(other.smooth(at=1e6 * (GRID + 2000)) / 1000, plain.smooth(at=GRID))
    assert other.smooths().edf.item() == pytest.approx(plain.smooths().edf.item(), abs=1e-3)
