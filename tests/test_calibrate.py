"""Calibration by simulation, against closed forms and the uniformity of ranks."""

import numpy as np
import pandas as pd
import pytest
from sampler_cases import CASES
from scipy import stats

import robbins as rb

METHODS = ["plug-in", "corrected", "fb"]


def means(groups, tau=1.0, seed=1):
    y = np.random.RandomState(seed).normal(3, np.hypot(tau, 1), groups)
    return rb.Model("y ~ (1 | g)", {"y": y, "se": np.ones(groups), "g": np.arange(groups)}, se="se")


def assert_near(row, figure, expected):
    assert abs(row[figure] - expected) < 3.5 * row[f"{figure}_se"], (figure, row, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_sampler_is_calibrated(case):
    result = rb.calibrate_sampler(case.model(), replicates=60, seed=1, draws=150)
    # Together, the cases fail an exact sampler once in 100 seeds.
    assert result.p_value > 0.01 / len(CASES), result
    assert not result.failures


def test_the_ranks_are_named_and_their_p_values_corrected():
    result = rb.calibrate_sampler(means(8), replicates=100, seed=1, draws=100)
    assert list(result.ranks)[-3:] == ["tau[g]", "theta[g][0]", "log_likelihood"]
    assert len(result.ranks) == 100
    assert (result.ranks.min(axis=None), result.ranks.max(axis=None)) == (0, 49)
    assert result.p_value == pytest.approx(min(1, result.p_values.min() * len(result.p_values)))
    assert result.passed
    assert "Verdict: Passed" in repr(result)


@pytest.mark.parametrize("weight", [1, 3])
def test_a_regression_has_its_classical_risk_and_coverage(weight):
    random = np.random.RandomState(1)
    x = random.normal(50, 10, 6)
    frame = pd.DataFrame({"x": x, "y": 2 * x + random.normal(0, 30, 6), "w": weight})
    eb = rb.fit_eb(rb.Model("y ~ x", frame, weights="w"), "reml")
    slope = rb.calibrate(eb, 4000, fb=False, level=0.9, seed=1).table.loc["coef[x]"]
    df, se = 6 * weight - 2, eb.coef().sd["x"]
    assert_near(slope.loc["corrected"], "bias", 0)
    assert_near(slope.loc["corrected"], "risk", se**2)
    assert_near(slope.loc["corrected"], "coverage", 0.9)
    assert_near(slope.loc["plug-in"], "coverage", 2 * stats.t.cdf(stats.norm.ppf(0.95), df) - 1)
    width = 2 * stats.t.ppf(0.95, df) * se * stats.chi.mean(df) / np.sqrt(df)
    assert_near(slope.loc["corrected"], "width", width)
    assert slope.bias_se["corrected"] == pytest.approx(se / np.sqrt(4000), rel=0.05)


@pytest.mark.parametrize("effects", ["normal", "heavy", "skewed", "clusters"])
def test_linear_shrinkage_has_one_risk_whatever_the_shape(effects):
    eb = rb.fit_eb(means(2000))
    table = rb.calibrate(eb, 50, effects, fb=False, seed=1).table
    variance = eb.upper_level["tau[g]"] ** 2
    assert_near(table.loc["theta[g]", "corrected"], "risk", variance / (1 + variance))
    assert_near(table.loc["tau[g]", "corrected"], "bias", 0)


def test_heavy_tails_spoil_the_interval_of_tau_and_clusters_make_it_cautious():
    eb = rb.fit_eb(means(200, tau=5))
    tables = [rb.calibrate(eb, 300, shape, False, seed=1).table for shape in ("heavy", "clusters")]
    heavy, clusters = (table.coverage["tau[g]", "corrected"] for table in tables)
    assert heavy < 0.88 < 0.99 < clusters


def test_the_correction_brings_coverage_towards_that_of_fb():
    result = rb.calibrate(rb.fit_eb(means(8)), 300, seed=1, draws=200)
    anchors = result.table.loc["theta[g]"]
    assert list(anchors.index) == METHODS
    assert anchors.coverage["plug-in"] + 0.02 < anchors.coverage["corrected"]
    assert anchors.coverage["corrected"] == pytest.approx(anchors.coverage["fb"], abs=0.02)
    assert anchors.excess_risk.to_numpy() == pytest.approx(anchors.risk - anchors.risk["fb"])
    assert anchors.excess_risk_se["corrected"] < anchors.risk_se["corrected"] / 3
    assert f"{anchors.coverage['fb']:.3f} (" in repr(result)


def test_slopes_curves_and_other_slots_are_scored():
    random = np.random.RandomState(1)
    g, (x, z) = np.arange(600) % 30, random.normal(size=(2, 600))
    at_zero, slope = random.normal(size=(2, 30))
    y = at_zero[g] + slope[g] * x + np.sin(z) + random.normal(size=600)
    eb = rb.fit_eb(rb.Model("y ~ x + s(z) + (1 + x | g)", {"y": y, "x": x, "z": z, "g": g}))
    coverage = rb.calibrate(eb, 60, fb=False, seed=1).table.coverage[:, "corrected"]
    assert {"coef[x]", "tau[g, x]", "curve[s(z)]", "theta[g]"} < set(coverage.index)
    assert "scale[s(z)]" not in coverage
    assert coverage.min() > 0.85


def test_threads_change_nothing_and_seeds_do():
    eb = rb.fit_eb(means(8))
    one, two, other = (
        rb.calibrate(eb, 20, seed=seed, draws=50, threads=threads).table
        for seed, threads in [(1, 1), (1, 2), (2, 2)]
    )
    assert one.equals(two)
    assert not one.equals(other)


def test_replicates_that_fail_are_named_in_a_warning():
    priors = rb.priors.Priors(theta_ref=rb.priors.Normal(2, 2))
    model = rb.Model("y ~ 1", {"y": [2, 3, 1, 4]}, "poisson", link="identity", priors=priors)
    with pytest.warns(rb.ConvergenceWarning, match="of 60 replicates failed"):
        result = rb.calibrate_sampler(model, 60, seed=1, draws=50)
    assert sorted([*result.failures, *result.ranks.index]) == list(range(60))
    assert any("does not take" in reason for reason in result.failures.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 5}, "replicates must be from 20"),
        ({"draws": 5}, "draws must be at least 50"),
        ({"draws": 10**12}, "GiB"),
        ({"effects": "skew"}, 'did you mean "skewed"'),
        ({"level": 95}, "level must lie"),
        ({"replicate": 50}, 'did you mean "replicates"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.calibrate(rb.fit_eb(means(8)), **options)


def test_what_cannot_be_simulated_is_refused():
    priors = rb.priors.Priors(theta_ref=rb.priors.Flat())
    model = rb.Model("y ~ 1", {"y": [1.0, 2, 4, 3]}, priors=priors)
    with pytest.raises(rb.InputError, match="is flat"):
        rb.calibrate_sampler(model)
    with pytest.raises(rb.InputError, match="no group effects"):
        rb.calibrate(rb.fit_eb(model), effects="heavy")
