"""Adaptive quadrature against plain numerical integration, and the bootstrap's contract."""

import numpy as np
import pytest
from coverage_grid import data_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from simulated import additive

import robbins as rb

PAIRS = additive(1, 150, 2, "bernoulli", covariates=1)
PAIRS["y"] = (PAIRS.x0 + 2 * np.sin(PAIRS.g) + np.random.RandomState(1).logistic(size=300) > 0) * 1


def pairs(frame=PAIRS, terms="x0 + (1 | g)", **options):
    return rb.Model(f"y ~ {terms}", frame, "bernoulli", **options)


def log_likelihood(values):
    """By the trapezoid rule, at an intercept, a slope and tau."""
    v = np.linspace(-8, 8, 161)
    eta = values[0] + values[1] * PAIRS[["x0"]].to_numpy() + values[2] * v
    rows = special.log_expit(np.where(PAIRS[["y"]], eta, -eta))
    groups = np.array([rows[PAIRS.g == level].sum(axis=0) for level in PAIRS.g.unique()])
    return special.logsumexp(groups + stats.norm.logpdf(v), axis=1, b=0.1).sum()


def test_quadrature_finds_the_exact_maximum_which_laplace_misses():
    exact = optimize.minimize(lambda values: -log_likelihood(values), [0, 1, 1])
    fit = rb.fit_eb(pairs(), "ml", quadrature=25)
    assert fit.log_marginal == pytest.approx(-exact.fun, abs=1e-6)
    assert_allclose([*fit.coef().estimate, fit.scales().estimate.item()], exact.x, atol=1e-4)
    laplace = rb.fit_eb(pairs(), "ml")
    assert laplace.diagnostics.quadrature == 1
    assert laplace.diagnostics.laplace_error > 0.5
    assert laplace.scales().estimate.item() < 0.9 * exact.x[2]


def test_the_default_uses_quadrature_only_where_it_matters():
    assert rb.fit_eb(pairs()).diagnostics.quadrature > 1
    large_groups = pairs(additive(1, 20, 200, "bernoulli", covariates=1))
    default, precise = rb.fit_eb(large_groups), rb.fit_eb(large_groups, quadrature=15)
    assert default.diagnostics.quadrature == 1
    gap = (default.scales() - precise.scales()).estimate / default.scales().sd
    assert abs(gap.item()) < 0.05


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x0 + (1 + x0 | g)", {"quadrature": 5}, "one group effect"),
        ("x0 + (1 | g)", {"quadrature": 0}, "from 1 to 100"),
        ("x0 + (1 | g)", {"replicates": 500}, "bootstrap"),
        ("x0 + (1 | g)", {"correction": "bootstrap", "replicates": 5}, "from 100"),
    ],
)
def test_bad_settings(terms, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.fit_eb(pairs(terms=terms), **options)


def test_the_bootstrap_widens_every_table_alike_on_any_number_of_threads(tmp_path):
    model, _ = data_set(np.random.RandomState(1), "bernoulli", 8, 10, 1.0)
    plain = rb.fit_eb(model)
    one, two = (rb.fit_eb(model, correction="bootstrap", threads=count) for count in [1, 2])
    assert_array_equal(one.groups(), two.groups())
    assert_array_equal(one.groups().estimate, plain.groups().estimate)
    factor = (one.groups().sd / plain.groups().sd).mean()
    assert factor > 1.01
    assert_allclose(one.predict(kind="link").sd / plain.predict(kind="link").sd, factor)
    wide, narrow = (fit.sample(seed=1)["theta[group]"].std(axis=(0, 1)) for fit in [one, plain])
    assert_allclose(wide / narrow, factor)
    assert one.ranks().sd.mean() > 1.005 * plain.ranks().sd.mean()
    one.save(tmp_path / "fit")
    assert_array_equal(rb.load(tmp_path / "fit").groups(), one.groups())


def test_the_bootstrap_repeats_weighted_rows():
    frame = additive(2, 8, 5, "bernoulli", covariates=1).assign(w=3)
    weighted = rb.fit_eb(pairs(frame, weights="w"), correction="bootstrap")
    repeated = rb.fit_eb(pairs(frame.loc[frame.index.repeat(3)]), correction="bootstrap")
    assert_allclose(weighted.groups().sd, repeated.groups().sd, rtol=1e-4)
    with pytest.raises(rb.InputError, match="whole numbers"):
        rb.fit_eb(pairs(frame.assign(w=1.5), weights="w"), correction="bootstrap")


@pytest.mark.parametrize("terms", ["x0", "s(x0) + (1 + x0 | g)", "x0 + b(x0) + (1 | g) + (1 | h)"])
@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_with_much_data_the_bootstrap_changes_little(family, terms):
    frame = additive(3, 30, 30, family, covariates=1).assign(h=np.arange(900) % 20)
    model = rb.Model(f"y ~ {terms}", frame, family)
    fits = rb.fit_eb(model), rb.fit_eb(model, correction="bootstrap", replicates=400)
    ratios = fits[1].predict().sd / fits[0].predict().sd
    assert 1 - 1e-9 <= ratios.min() <= ratios.max() < 1.2
