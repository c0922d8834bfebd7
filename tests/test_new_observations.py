"""Predictions of new observations, and averages over the groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from simulated import MODULATED_FORMULA, additive, modulated, respond

import robbins as rb

NEW = pd.DataFrame({"x0": [-1.0, 0.0, 2.0], "g": [0, 1, 999]})


def both(model):
    return rb.fit_eb(model), rb.fit_fb(model, seed=1)


def grouped(family, **options):
    frame = additive(1, 60, 40, family.replace("lognormal", "gaussian"), covariates=1)
    frame["y"] = np.exp(frame.y / 2) if family == "lognormal" else frame.y
    return rb.Model("y ~ x0 + (1 | g)", frame, family, **options)


@pytest.mark.parametrize("method", ["eb", "fb"])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("groups", [8, 30])
def test_new_observations_in_new_groups_are_covered(groups, family, method):
    random, hits = np.random.RandomState(groups), []
    for _ in range(400 if method == "eb" else 150):
        g = np.r_[np.repeat(np.arange(groups), 6), np.arange(groups, groups + 200)]
        x = random.normal(size=len(g))
        eta = random.normal(0, 0.7, g.max() + 1)[g] + 0.4 * x
        y = respond(random, eta, family) if family == "gaussian" else random.gamma(3, np.exp(eta))
        seen = g < groups
        model = rb.Model("y ~ x + (1 | g)", {"y": y[seen], "x": x[seen], "g": g[seen]}, family)
        if method == "eb":
            fit = rb.fit_eb(model, threads=1)
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rb.ConvergenceWarning)
                fit = rb.fit_fb(model, chains=1, draws=800, seed=1, sampler="static", threads=1)
        # Every new row is moved to x = 0, so that one interval serves them all.
        [[lower, upper]] = fit.predict({"x": [0.0], "g": [-1]}, "observation").to_numpy()[:, 2:]
        moved = y - 0.4 * x if family == "gaussian" else y * np.exp(-0.4 * x)
        hits.append(np.mean((lower <= moved[~seen]) & (moved[~seen] <= upper)))
    assert 0.93 <= np.mean(hits) <= 0.97


@pytest.mark.parametrize("family", ["gaussian", "lognormal", "poisson", "negative_binomial"])
def test_with_much_data_both_fits_give_the_same_observations(family):
    eb, fb = (fit.predict(NEW, "observation") for fit in both(grouped(family)))
    assert_allclose(eb.estimate, fb.estimate, atol=0.05 * eb.sd.min())
    assert_allclose(eb.sd, fb.sd, rtol=0.06)
    slack = 1 if family in ("poisson", "negative_binomial") else 0.25 * eb.sd.max()
    assert_allclose(eb[["lower", "upper"]], fb[["lower", "upper"]], atol=slack)


def test_a_count_has_the_quantiles_of_its_distribution_and_is_the_same_alone():
    frame = {"y": np.random.RandomState(1).poisson(30, 20_000)}
    for fit in both(rb.Model("y ~ 1", frame, "poisson")):
        row = fit.predict({"y": [0, 0]}, "observation")
        assert_allclose(row.iloc[0, 2:], stats.poisson(frame["y"].mean()).interval(0.95), atol=1)
        assert_array_equal(row.iloc[0], row.iloc[1])


def test_an_observation_needs_its_known_error_and_its_precision():
    schools = rb.fit_eb(rb.Model("effect ~ (1 | school)", rb.datasets.eight_schools(), se="se"))
    mean, new = schools.predict(), schools.predict(kind="observation")
    assert_allclose(new.sd, np.hypot(mean.sd, rb.datasets.eight_schools()["se"]))
    with pytest.raises(rb.InputError, match='"se"'):
        schools.predict({"school": ["A"]}, "observation")
    frame = additive(1, 5, 2000, "gaussian", covariates=1).assign(w=1.0)
    fit = rb.fit_eb(rb.Model("y ~ x0", frame, precision="w"))
    sds = fit.predict({"x0": [0, 0], "w": [1, 4]}, "observation").sd
    assert sds[0] / sds[1] == pytest.approx(2, rel=1e-3)
    with pytest.raises(rb.InputError, match="sigma"):
        fit.predict(kind="observation", slot="sigma")


@pytest.mark.parametrize("family", ["poisson", "bernoulli"])
def test_an_average_integrates_each_draw_over_the_groups(family):
    eb, fb = both(grouped(family))
    draws = {name: values.reshape(-1, 1) for name, values in fb.draws.items()}
    z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    eta = draws["coef[Intercept]"] + 2 * draws["coef[x0]"] + draws["tau[g]"] * z
    means = (np.exp if family == "poisson" else special.expit)(eta).mean(axis=1)
    expected = [means.mean(), means.std(), *np.quantile(means, [0.025, 0.975])]
    if family == "poisson":
        expected[:2] = stats.gmean(means), stats.gmean(means) * np.log(means).std()
    assert_allclose(fb.predict({"x0": [2.0]}, groups="average").iloc[0], expected, rtol=2e-3)
    found = eb.predict({"x0": [2.0]}, groups="average").iloc[0]
    assert_allclose(found, expected, atol=0.3 * means.std())
    assert found.sd == pytest.approx(means.std(), rel=0.1)
    assert found.estimate == pytest.approx(eb.predict(NEW).estimate[2], rel=1e-9)


def test_an_average_takes_in_the_curvature_of_w():
    frame, _ = modulated(1, 80, 30, "gaussian")
    row = {"x": [frame.x.mean()], "z": [frame.z.mean() + 1]}
    for fit in both(rb.Model(MODULATED_FORMULA, frame)):
        shift = fit.predict(row, groups="average") - fit.predict(row, groups="zero")
        expected = fit.coef().estimate["W(z)[2]"] * fit.scales().estimate.item() ** 2
        assert shift.estimate.item() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("groups", ["fitted", "new"])
def test_a_counts_interval_is_that_of_its_mixture_over_the_link(groups):
    random, g = np.random.RandomState(1), np.arange(3000) % 1000
    x = random.normal(size=3000)
    frame = {"y": random.poisson(np.exp(2 + x + random.normal(0, 0.6, 1000)[g])), "x": x, "g": g}
    eb = rb.fit_eb(rb.Model("y ~ x + (1 | g)", frame, "poisson"))
    link, found = (eb.predict(kind=kind, groups=groups)[:50] for kind in ("link", "observation"))
    z = stats.norm.ppf((np.arange(4000)[:, None] + 0.5) / 4000)
    counts = stats.poisson(np.exp(link.estimate.to_numpy() + z * link.sd.to_numpy()))
    for end, share in (found.lower.to_numpy(), 0.025), (found.upper.to_numpy(), 0.975):
        assert (counts.cdf(end - 1).mean(axis=0) < share + 3e-4).all()
        assert (counts.cdf(end).mean(axis=0) > share - 3e-4).all()


def test_an_average_under_a_log_link_is_not_often_too_low():
    random, g, sides = np.random.RandomState(1), np.arange(64) % 8, []
    for _ in range(400):
        y = random.poisson(np.exp(random.normal(1.5, 1.2, 8)[g]))
        eb = rb.fit_eb(rb.Model("y ~ (1 | g)", {"y": y, "g": g}, "poisson"), threads=1)
        [[lower, upper]] = eb.predict({"g": [0]}, groups="average").to_numpy()[:, 2:]
        sides.append(np.searchsorted([lower, upper], np.exp(1.5 + 1.2**2 / 2)))
    too_high, covered, too_low = np.bincount(sides, minlength=3) / 400
    assert 0.925 <= covered <= 0.98
    assert max(too_high, too_low) < 0.045


@pytest.mark.filterwarnings("ignore::robbins.RobbinsWarning")
def test_new_groups_stay_in_range_under_a_link_that_can_leave_it():
    g = np.arange(400) % 4
    y = np.random.RandomState(1).poisson(np.array([2, 3, 9, 14])[g])
    for fit in both(rb.Model("y ~ (1 | g)", {"y": y, "g": g}, "poisson", link="identity")):
        assert fit.predict({"g": [-1]}, "link").lower.item() < 0
        for kind in "mean", "observation":
            row = fit.predict({"g": [-1]}, kind).iloc[0]
            assert 0 == row.lower < row.estimate < row.upper < 100
