"""Variational fits against full Bayes, and what they say of themselves."""

import pickle

import numpy as np
import pandas as pd
import pytest
import simulated
from pandas.testing import assert_frame_equal
from peer_fits import variational_gaps
from public_data import load

import robbins as rb

CONTRACEPTION = "use ~ age + urban + livch + (1 | district)", "mlmRev::Contraception", "bernoulli"
MODELS = [
    ("Reaction ~ Days + (1 | Subject)", "lme4::sleepstudy", "gaussian"),
    ("Reaction ~ Days + (1 + Days | Subject)", "lme4::sleepstudy", "gaussian"),
    ("TICKS ~ C(YEAR) + HEIGHT + (1 | BROOD)", "lme4::grouseticks", "poisson"),
    ("r2 ~ Anger + btype + (1 | id) + (1 | item)", "lme4::VerbAgg", "bernoulli"),
    CONTRACEPTION,
]


def model_of(formula, source, family):
    return rb.Model(formula, load(source), family)


@pytest.fixture(scope="module")
def fit():
    return rb.fit_vi(model_of(*CONTRACEPTION), seed=1)


@pytest.mark.parametrize("minibatches", [None, 4])
@pytest.mark.parametrize("case", MODELS, ids=lambda case: case[0])
def test_means_and_sds_are_those_of_full_bayes(case, minibatches):
    gaps = variational_gaps(model_of(*case), minibatches=minibatches)
    assert max(gaps.values()) < 0.15


@pytest.mark.parametrize(
    ("formula", "family", "slots"),
    [
        (simulated.MODULATED_FORMULA, "poisson", {}),
        ("y ~ s(x) + (1 | g)", "gaussian", {"sigma": "z + (1 | g)"}),
        ("y + z ~ x + (1 | g)", "gaussian", {}),
        ("y ~ x", "negative_binomial", {}),
    ],
)
def test_other_structures_agree_too(formula, family, slots):
    model = rb.Model(formula, simulated.modulated(1, 40, 30, family)[0], family, slots=slots)
    assert max(variational_gaps(model, minibatches=3).values()) < 0.15


@pytest.mark.parametrize(("terms", "minibatches"), [("(1 | g)", 1), ("(1 + x0 || g)", 2)])
def test_large_data_take_a_short_cut_and_give_the_same_bits_on_any_threads(terms, minibatches):
    frame = simulated.additive(1, 700, 100, "poisson", 1)
    model = rb.Model(f"y ~ x0 + {terms}", frame, "poisson")
    one, two = (rb.fit_vi(model, 1, draws=400, threads=threads) for threads in (1, 2))
    assert one.diagnostics.minibatches == minibatches
    assert_frame_equal(one.groups(), two.groups(), check_exact=True)
    eb = rb.fit_eb(model).coef()
    assert (abs(one.coef()["estimate"] - eb["estimate"]) < 0.15 * eb["sd"]).all()


@pytest.mark.parametrize(
    ("groups", "rows", "mean", "tau", "family"),
    [(300, 2, 0, 3, "bernoulli"), (4000, 20, -2, 1, "poisson"), (4000, 20, -1, 1, "bernoulli")],
)
def test_skewed_groups_do_not_bias_tau(groups, rows, mean, tau, family):
    random, g = np.random.RandomState(0), np.arange(groups * rows) // rows
    y = simulated.respond(random, random.normal(mean, tau, groups)[g], family)
    model = rb.Model("y ~ (1 | g)", {"y": y, "g": g}, family)
    ours, exact = (fit(model, seed=1, draws=500).scales().iloc[0] for fit in (rb.fit_vi, rb.fit_fb))
    assert abs(ours["estimate"] - exact["estimate"]) < 0.2 * exact["sd"]


def test_a_poor_approximation_is_called_poor():
    formula = "immun ~ rural + (1 | comm) + (1 | mom)"
    model = model_of(formula, "mlmRev::guImmun", "bernoulli")
    with pytest.warns(rb.ConvergenceWarning, match="approximation is poor .Pareto k"):
        poor = rb.fit_vi(model, seed=1)
    assert poor.diagnostics.pareto_k > 0.7
    tau = rb.fit_fb(model, seed=1).scales().loc["mom"].iloc[0]
    assert poor.scales().loc["mom", "estimate"].iloc[0] < tau["estimate"] - 0.3 * tau["sd"]


def test_the_diagnostics_of_a_good_one(fit):
    checks = fit.diagnostics
    assert checks.converged
    assert checks.pareto_k < 0.7
    assert checks.elbo[-50:].mean() > checks.elbo[:50].mean() - 0.1
    assert "Pareto k" in fit.summary()
    assert rb.plot.elbo(fit).get_xlabel() == "step"


def test_the_reference_can_be_held_at_its_eb_estimate(fit):
    held, eb = rb.fit_vi(fit.model, 1, reference="eb").reference(), rb.fit_eb(fit.model).reference()
    np.testing.assert_allclose(held["estimate"], eb["estimate"], rtol=1e-12)
    assert held["sd"].iloc[0] < 1e-12


def test_it_answers_what_other_fits_do(fit, tmp_path):
    fb = rb.fit_fb(fit.model, seed=1)
    comparison = rb.compare(fit, fb)
    assert comparison.verdict.startswith("VI would have done")
    assert comparison.risk.bound is None
    assert abs(fit.loo().elpd - fb.loo().elpd) < 1
    np.testing.assert_allclose(fit.predict(), fb.predict(), atol=0.03)
    assert len(fit.ranks()) == 60
    assert rb.plot.comparison(fit, fb).get_xlabel()
    fit.save(tmp_path / "fit")
    for again in rb.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert isinstance(again, rb.ViFit)
        assert_frame_equal(again.predict(), fit.predict(), check_exact=True)
        assert (again.seed, again.diagnostics.pareto_k) == (1, fit.diagnostics.pareto_k)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "ml"}, 'unknown reference "ml"'),
        ({"draws": 2}, "at least 4"),
        ({"draws": 2**40}, "over the limit"),
        ({"minibatches": 0}, "from 1 to 256"),
        ({"chains": 2}, 'no option "chains"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.fit_vi(rb.Model("y ~ 1", pd.DataFrame({"y": [1.0, 2, 4]})), **options)
