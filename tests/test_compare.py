"""`compare` against the same figures computed from the draws and the tables."""

import numpy as np
import pytest
import simulated
from dense import Dense, quantities, unbalanced
from numpy.testing import assert_allclose
from scipy import stats

import robbins as rb

FRAME = unbalanced()
FORMULA = "y ~ x + z + (1 | g)"
NAMES = ["coef[x]", "coef[z]", *(f"theta[g][{level}]" for level in range(9))]
BINS = 20


@pytest.fixture(scope="module")
def dense():
    return Dense(FRAME)


@pytest.fixture(scope="module")
def eb(dense):
    return rb.fit_eb(dense.model())


@pytest.fixture(scope="module")
def fb(dense):
    return rb.fit_fb(dense.model(), seed=1)


def lower_draws(fb):
    """A column for each of `NAMES`."""
    columns = [fb.draws[name] for name in ["coef[x]", "coef[z]", "theta[g]"]]
    return np.dstack(columns).reshape(-1, len(NAMES))


@pytest.fixture(params=["before", "after"])
def marginals(request, dense):
    """The EB distributions of `NAMES`, before or after the correction."""
    df = np.r_[dense.degrees_of_freedom()[2:], np.full(9, np.inf)]
    return request.param, {
        "before": stats.norm(dense.estimate[2:], np.sqrt(dense.plug_in[2:])),
        "after": stats.t(df, dense.estimate[2:], np.sqrt(dense.propagated[2:])),
    }[request.param]


def bin_edges(draws):
    return np.quantile(draws, np.arange(1, BINS) / BINS, axis=0)


def total_variation(below_edges):
    return abs(np.diff(below_edges, axis=0, prepend=0, append=1) - 1 / BINS).sum(axis=0) / 2


def test_the_reference_table_sets_the_upper_levels_side_by_side(eb, fb):
    table = rb.compare(eb, fb).reference
    assert list(table.index) == ["theta_ref", "theta_ref[sigma]", "tau[g]"]
    estimate, _, lower, upper = np.vstack([eb.reference(), eb.scales()]).T
    draws = np.array([fb.draws[name].ravel() for name in table.index])
    gap, width = estimate - draws.mean(axis=1), np.ptp(np.quantile(draws, [0.025, 0.975], 1), 0)
    expected = [estimate, estimate - gap, gap, gap / draws.std(1, ddof=1), (upper - lower) / width]
    assert_allclose(table.T, expected, rtol=1e-6)


def test_distances_are_those_between_the_marginals_and_the_draws(eb, fb, marginals):
    (when, marginal), draws, table = marginals, lower_draws(fb), rb.compare(eb, fb).distance
    assert list(table.index) == NAMES
    assert_allclose(table[f"tv_{when}"], total_variation(marginal.cdf(bin_edges(draws))), atol=1e-3)
    quantiles = marginal.ppf((np.arange(len(draws))[:, None] + 0.5) / len(draws))
    moved, sd = abs(quantiles - np.sort(draws, axis=0)).mean(axis=0), draws.std(axis=0, ddof=1)
    assert_allclose(table[f"wasserstein_{when}"], moved / sd, atol=3e-3)
    assert_allclose(table.standardised, (marginal.median() - draws.mean(axis=0)) / sd, atol=1e-3)


def test_the_noise_floor_is_what_further_runs_show(eb, fb):
    edges = bin_edges(lower_draws(fb))[:, None]
    others = (lower_draws(rb.fit_fb(fb.model, seed=seed)) for seed in range(2, 8))
    seen = np.mean([total_variation((draws < edges).mean(axis=1)) for draws in others])
    assert rb.compare(eb, fb).distance.noise_floor.mean() == pytest.approx(seen, rel=0.2)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_widths_are_ratios_of_intervals(eb, fb, marginals, level):
    when, marginal = marginals
    exact = np.quantile(lower_draws(fb), [0.5 - level / 2, 0.5 + level / 2], axis=0)
    expected = np.ptp(marginal.interval(level), axis=0) / np.ptp(exact, axis=0)
    assert_allclose(rb.compare(eb, fb, level).widths[when], expected, rtol=1e-3)


def test_the_risk_is_the_squared_gap_beside_its_bound(eb, fb, dense):
    risk, anchors = rb.compare(eb, fb).risk, lower_draws(fb)[:, 2:]
    gaps = quantities(eb).estimate[4:] - anchors.mean(axis=0)
    assert risk.units == 9
    assert risk.gap == pytest.approx(np.mean(gaps**2))
    assert risk.bound == pytest.approx(dense.passed_on[4:].mean(), rel=1e-3)
    assert risk.posterior_variance == pytest.approx(anchors.var(axis=0, ddof=1).mean())
    assert risk.gap < risk.bound


OTHER_MODELS = {
    "terms": lambda: rb.Model("y ~ x + (1 | g)", FRAME),
    "rows": lambda: rb.Model(FORMULA, FRAME[1:]),
    "outcomes": lambda: rb.Model(FORMULA, FRAME.assign(y=FRAME.y.to_numpy()[::-1])),
    "covariate": lambda: rb.Model(FORMULA, FRAME.assign(x=FRAME.x.to_numpy()[::-1])),
    "origin": lambda: rb.Model(FORMULA, FRAME.assign(x=FRAME.x + 1)),
    "units": lambda: rb.Model(FORMULA, FRAME.assign(y=2 * FRAME.y)),
    "groups": lambda: rb.Model(FORMULA, FRAME.assign(g=np.roll(FRAME.g, 1))),
    "errors": lambda: rb.Model(FORMULA, FRAME, se="se"),
    "priors": lambda: rb.Model(
        FORMULA, FRAME, priors=rb.priors.Priors(tau=rb.priors.HalfNormal(1))
    ),
}


@pytest.mark.parametrize("other", OTHER_MODELS.values(), ids=OTHER_MODELS)
def test_fits_of_different_models_or_data_are_refused(fb, other):
    with pytest.raises(rb.InputError, match="different models or data"):
        rb.compare(rb.fit_eb(other()), fb)


def test_eb_would_have_done_with_many_large_groups():
    model = rb.Model("y ~ x0 + x1 + (1 | g)", simulated.additive(1, 100, 50, "gaussian", 2))
    found = rb.compare(rb.fit_eb(model), rb.fit_fb(model, seed=1))
    assert found.eb_suffices
    assert found.verdict.startswith("EB would have done")


def test_fb_is_preferred_to_a_plug_in_fit_on_the_boundary():
    model = rb.Model("effect ~ (1 | school)", rb.datasets.eight_schools(), se="se")
    with pytest.warns(rb.BoundaryWarning):
        eb = rb.fit_eb(model, method="ml", correction="none")
    found = rb.compare(eb, rb.fit_fb(model, seed=1))
    assert not found.eb_suffices
    assert found.verdict.startswith("Prefer FB")
