"""Every family recovers simulated truth, with one outcome or two and terms in any slot."""

import numpy as np
import outcome_families as families
import pandas as pd
import pytest
from checks import assert_mixed, assert_recovers
from numpy.testing import assert_allclose
from outcome_families import TRUTH
from small_fits import both_fits, full_bayes

import robbins as rb

CASES = [[family] * outcomes for family in TRUTH for outcomes in (1, 2)]
CASES += [["gaussian", "bernoulli"], ["gamma", "zero_inflated_poisson", "binomial"]]


def check_outcome(fit, frame, outcome, family, truth=TRUTH):
    for slot, values in truth[family].items():
        assert_recovers(fit.coef(slot=slot, outcome=outcome), values)
    assert_recovers(fit.scales(outcome=outcome), 0.5)

    rows = frame[::20]
    links = {slot: fit.predict(rows, "link", slot=slot, outcome=outcome) for slot in truth[family]}
    expected = families.mean(family, {slot: link.estimate for slot, link in links.items()})
    means = fit.predict(rows, outcome=outcome)
    assert_recovers(means, expected, 1e-6 if isinstance(fit, rb.EbFit) else 0.5)
    assert ((means.lower < means.estimate) & (means.estimate < means.upper)).all()
    assert (fit.predict(rows, groups="new", outcome=outcome).sd > means.sd).mean() > 0.8
    assert outcome in fit.summary()


@pytest.mark.parametrize("chosen", CASES, ids="+".join)
def test_both_fits_recover_a_covariate_in_every_slot(chosen):
    frame = families.simulate(chosen)
    outcomes = [f"y{index + 1}" for index in range(len(chosen))]
    formula = f"{' + '.join(outcomes)} ~ x + (1 | g)"
    model = rb.Model(formula, frame, chosen, **families.options(chosen))
    eb, fb = rb.fit_eb(model), full_bayes(model)
    assert eb.diagnostics.converged
    assert_mixed(fb)
    for fit in (eb, fb):
        for outcome, family in zip(outcomes, chosen, strict=True):
            check_outcome(fit, frame, outcome, family)

    comparison = rb.compare(eb, fb)
    slopes = sum(len(TRUTH[family]) for family in chosen)
    assert len(comparison.widths) >= slopes + 20 * len(chosen)
    assert comparison.widths.after.between(0.7, 1.3).all(), comparison.widths
    assert comparison.reference.standardised.abs().max() < 0.75, comparison.reference


def test_beta_outcomes_near_zero_and_one():
    truth = {"beta": {"mu": (-0.5, 1), "phi": (0.7, 0.3)}}
    frame = families.simulate(["beta"], truth=truth)
    assert frame.y1.min() < 1e-15
    assert 1 - 1e-5 < frame.y1.max() < 1
    model = rb.Model("y1 ~ x + (1 | g)", frame, "beta", slots={"phi": "x"})
    fb = full_bayes(model)
    assert_mixed(fb)
    for fit in (rb.fit_eb(model), fb):
        check_outcome(fit, frame, "y1", "beta", truth)


@both_fits
@pytest.mark.parametrize(
    ("family", "slot"), [("gaussian", "sigma"), ("gamma", "shape"), ("hurdle_poisson", "pi")]
)
def test_groups_b_and_w_in_another_slot(fit, family, slot):
    random = np.random.RandomState(3)
    g = np.repeat(np.arange(30), 80)
    x, z = random.normal(size=(2, len(g)))
    x, z, theta = x - x.mean(), z - z.mean(), random.normal(0.3, 0.7, 30)
    eta = {"mu": 1 + 0.3 * x, slot: theta[g] + (0.2 + 0.3 * theta[g]) * x - 0.25 * theta[g] * z}
    frame = pd.DataFrame({"y": families.draw(random, family, eta), "x": x, "z": z, "g": g})
    fitted = fit(rb.Model("y ~ x", frame, family, slots={slot: "x + z + b(x) + W(z) + (1 | g)"}))
    assert_recovers(fitted.coef(), [1, 0.3])
    assert_recovers(fitted.coef(slot=slot).loc[["x", "b(x)", "W(z)[1]"]], [0.2, 0.3, -0.25])
    assert_recovers(fitted.scales(slot=slot), 0.7)
    assert_recovers(fitted.groups(slot=slot), theta)
    link = fitted.predict(kind="link", slot=slot)
    assert ((link.lower < eta[slot]) & (eta[slot] < link.upper)).mean() > 0.85


@both_fits
def test_each_outcome_has_its_own_formula_family_and_slots(fit):
    frame = families.simulate(["gaussian", "negative_binomial"]).assign(
        z=np.random.RandomState(1).normal(size=500)
    )
    model = rb.Model(
        ["y1 ~ x + z + (1 | g)", "y2 ~ x + (1 | g)"],
        frame,
        {"y1": "gaussian", "y2": "negative_binomial"},
        slots={"sigma": {"y1": "x"}, "phi": {"y2": "x + z"}},
    )
    assert model.slots == {"y1": ("mu", "sigma"), "y2": ("mu", "phi")}
    fitted = fit(model)
    assert_recovers(fitted.coef(), [2, 0.5, 0, 1.5, 0.4])
    assert_recovers(fitted.coef(slot="phi"), [0.7, 0.3, 0])
    assert_recovers(fitted.correlations(), 0.5)
    without_z = fitted.predict(frame[["x", "g"]], kind="link", outcome="y2")
    assert_allclose(without_z, fitted.predict(kind="link", outcome="y2"))


@both_fits
@pytest.mark.parametrize("family", ["bernoulli", "negative_binomial", "student_t"])
def test_slopes_nested_and_crossed_groups_in_other_families(fit, family):
    random = np.random.RandomState(2)
    inner = np.repeat(np.arange(75), 16)
    x, item = random.normal(size=len(inner)), random.randint(12, size=len(inner))
    intercept, slope = random.normal(0, [[0.7], [0.4]], (2, 25))[:, inner // 3]
    eta = {slot: np.full(len(x), at_zero) for slot, (at_zero, _) in TRUTH[family].items()}
    eta["mu"] = eta["mu"] + intercept + (0.5 + slope) * x
    eta["mu"] += random.normal(0, 0.5, 75)[inner] + random.normal(0, 0.6, 12)[item]
    y = families.draw(random, family, eta)
    frame = pd.DataFrame({"y": y, "x": x, "a": inner // 3, "b": inner % 3, "item": item})
    fitted = fit(rb.Model("y ~ x + (1 + x | a) + (1 | a:b) + (1 | item)", frame, family))
    assert_recovers(fitted.coef(), [TRUTH[family]["mu"][0], 0.5])
    scales = [("a", "Intercept"), ("a", "x"), ("a:b", "Intercept"), ("item", "Intercept")]
    assert_recovers(fitted.scales().loc[scales], [0.7, 0.4, 0.5, 0.6])
    link = fitted.predict(kind="link")
    assert ((link.lower < eta["mu"]) & (eta["mu"] < link.upper)).mean() > 0.88


@pytest.mark.parametrize("fit", [rb.fit_eb, rb.fit_fb])
def test_poisson_counts_are_no_tweedie_amounts(fit):
    counts = {"y": np.random.RandomState(1).poisson(2, 200)}
    with pytest.raises(rb.IdentifiabilityError, match="negative_binomial"):
        fit(rb.Model("y ~ 1", counts, "tweedie"))
