"""Full Bayes against quadrature and long Stan runs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import public_data
import pytest
import simulated
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import robbins as rb

POSTERIORS = {
    name: case
    for file in ["posteriors.json", "hierarchy_posteriors.json"]
    for name, case in json.loads((Path(__file__).parent / "expected" / file).read_text()).items()
}
SCHOOLS = pd.DataFrame(rb.datasets.eight_schools())
UNIT = max(SCHOOLS.effect.std(), SCHOOLS.se.median())
MOST_ERRORS = 4


def schools(priors=None):
    return rb.Model("effect ~ (1 | school)", SCHOOLS, se="se", priors=priors)


def stored_model(name):
    case = POSTERIORS[name]
    if name == "modulated":
        frame = simulated.modulated(1, 40, 25, "gaussian")[0]
    else:
        frame = public_data.load(case["source"])
    return rb.Model(case["formula"], frame, case["family"])


def errors_away(values, expected, own_error=0):
    """The mean of draws less `expected`, in Monte Carlo errors from the means of 100 batches."""
    batches = values.reshape(100, -1, *values.shape[2:]).mean(axis=1)
    return (batches.mean(axis=0) - expected) / np.hypot(stats.sem(batches), own_error)


def schools_by_quadrature(tau_prior):
    """Weights on a grid of theta_ref and log tau, with the anchors' normal posteriors there."""
    y, se = SCHOOLS.effect.to_numpy(), SCHOOLS.se.to_numpy()
    grid = np.meshgrid(np.linspace(-70, 85, 621), np.geomspace(1e-4, 300, 600))
    reference, tau = (axis.reshape(-1, 1) for axis in grid)
    weights = stats.norm.pdf(y, reference, np.hypot(se, tau)).prod(axis=1, keepdims=True)
    weights *= stats.t.pdf(reference, 3, np.average(y, weights=se**-2), 2.5 * UNIT)
    weights *= tau_prior.pdf(tau) * tau
    own = tau**2 / (tau**2 + se**2)
    anchors = stats.norm(reference + own * (y - reference), se * np.sqrt(own))
    return weights[:, 0] / weights.sum(), reference[:, 0], tau[:, 0], anchors


def schools_gaps(given, tau_prior):
    weights, reference, tau, anchors = schools_by_quadrature(tau_prior)
    draws = rb.fit_fb(schools(rb.priors.Priors(tau=given)), draws=50_000, seed=1).draws
    found = {}
    for name, grid in {"theta_ref": reference, "tau[school]": tau}.items():
        mean, values = weights @ grid, draws[name]
        found[name, "mean"] = errors_away(values, mean)
        found[name, "sd"] = errors_away((values - mean) ** 2, weights @ (grid - mean) ** 2)
        masses = pd.Series(weights).groupby(grid).sum()
        for tail in [0.025, 0.975]:
            quantile = np.interp(tail, masses.cumsum() - masses / 2, masses.index)
            found[name, tail] = errors_away(values < quantile, tail)
    mean, values = weights @ anchors.mean(), draws["theta[school]"]
    variance = weights @ (anchors.var() + (anchors.mean() - mean) ** 2)
    found["theta", "mean"] = errors_away(values, mean)
    found["theta", "sd"] = errors_away((values - mean) ** 2, variance)
    for side in [-2, 2]:
        cut = mean + side * np.sqrt(variance)
        found["theta", side] = errors_away(values < cut, weights @ anchors.cdf(cut))
    return {name: np.abs(errors).max() for name, errors in found.items()}


@pytest.mark.parametrize(
    ("given", "tau_prior"),
    [(None, stats.t(3, 0, UNIT)), (rb.priors.LogNormal(1, 0.8), stats.lognorm(0.8, 0, np.e))],
    ids=["default", "lognormal"],
)
def test_eight_schools_agrees_with_quadrature(given, tau_prior):
    found = schools_gaps(given, tau_prior)
    assert max(found.values()) < MOST_ERRORS, found


def stan_gaps(name, sampler):
    fit = rb.fit_fb(stored_model(name), draws=5000, seed=1, sampler=sampler)
    case, found = POSTERIORS[name], {}
    assert fit.diagnostics.sampler == ("nuts" if sampler == "nuts" else "static")
    # Stan's quantiles come without errors, so those follow from its smallest sample size.
    tail_error = np.sqrt(0.05 * 0.95 / case["smallest_ess"])
    for parameter, figures in case["parameters"].items():
        stan, values = {key: np.array(figures[key]) for key in figures}, fit.draws[parameter]
        if values.ndim == 3:
            group = parameter.partition("[")[2].rstrip("]").split(", ")[0]
            levels = case["levels"][group] if isinstance(case["levels"], dict) else case["levels"]
            values = values[..., fit.groups(group).index.get_indexer(levels)]
        squares = (values - values.mean(axis=(0, 1))) ** 2
        errors = [
            errors_away(values, stan["mean"], stan["mcse_mean"]),
            errors_away(squares, stan["sd"] ** 2, 2 * stan["sd"] * stan["mcse_sd"]),
            errors_away(values < stan["q05"], 0.05, tail_error),
            errors_away(values < stan["q95"], 0.95, tail_error),
        ]
        found[parameter] = np.abs(errors).max()
    return found


@pytest.mark.parametrize(
    ("name", "sampler"), [*((name, "auto") for name in POSTERIORS), ("grouseticks", "nuts")]
)
def test_the_posterior_agrees_with_stan(name, sampler):
    found = stan_gaps(name, sampler)
    assert max(found.values()) < MOST_ERRORS, found


def test_tiny_skewed_groups_agree_with_quadrature_in_few_steps():
    counts, random = np.array([200, 50, 30, 20]), np.random.RandomState(1)
    successes = random.permutation(np.repeat(np.arange(4), counts))
    y = (np.arange(3) < successes[:, np.newaxis]).ravel()
    priors = rb.priors.Priors(theta_ref=rb.priors.Normal(0, 3), tau=rb.priors.HalfNormal(3))
    model = rb.Model("y ~ (1 | g)", {"y": y, "g": np.arange(900) // 3}, "bernoulli", priors=priors)
    fit = rb.fit_fb(model, draws=10_000, seed=1)
    assert fit.diagnostics.chains["steps"].mean() < 4

    grid = np.meshgrid(np.linspace(-4.5, -1, 71), np.linspace(1, 4.5, 71))
    reference, tau = (axis.reshape(-1, 1) for axis in grid)
    z = np.linspace(-7, 7, 141)
    anchors = reference + tau * z
    masses = [stats.binom.pmf(k, 3, special.expit(anchors)) * stats.norm.pdf(z) for k in range(4)]
    heights = counts @ np.log(np.sum(masses, axis=2)) - (reference**2 + tau**2)[:, 0] / 18
    weights = special.softmax(heights)
    never = masses[0] / masses[0].sum(axis=1, keepdims=True)
    for power in (1, 2, 3):
        for draws, values in [
            (fit.draws["theta_ref"], reference[:, 0] ** power),
            (fit.draws["tau[g]"], tau[:, 0] ** power),
            (fit.draws["theta[g]"][..., successes.argmin()], (never * anchors**power).sum(axis=1)),
        ]:
            assert abs(errors_away(draws**power, weights @ values)) < MOST_ERRORS


@pytest.mark.parametrize("name", ["sleepstudy_slopes", "penicillin", "verbagg", "mcycle"])
def test_hierarchies_need_no_tuning(name):
    checks = rb.fit_fb(stored_model(name), seed=2).diagnostics
    assert checks.rhat < 1.01
    assert checks.divergences == 0


@pytest.mark.parametrize("name", ["sleepstudy", "grouseticks", "penicillin", "verbagg"])
def test_the_seed_alone_decides_the_draws(name):
    model = stored_model(name)
    first, *others = (rb.fit_fb(model, seed=7, threads=count).draws for count in [1, 2, 4])
    for draws in others:
        for parameter, values in first.items():
            assert_array_equal(draws[parameter], values)
    reseeded = rb.fit_fb(model, seed=8).draws
    chains = np.vstack([first["theta_ref"], reseeded["theta_ref"]])
    assert_allclose(np.corrcoef(chains), np.eye(8), atol=0.25)


def test_nuts_takes_over_where_short_trajectories_diverge():
    model = rb.Model(simulated.MODULATED_FORMULA, simulated.modulated(2, 6, 6, "gaussian")[0])
    with pytest.warns(rb.ConvergenceWarning, match="diverged"):
        rb.fit_fb(model, seed=1, sampler="static")
    fit = rb.fit_fb(model, seed=1)
    assert (fit.diagnostics.sampler, fit.diagnostics.divergences) == ("nuts", 0)
    assert any("NUTS took over" in note for note in fit.notes)


def test_a_short_run_says_to_take_more_draws():
    with pytest.warns(rb.ConvergenceWarning, match="take more `draws`") as caught:
        fit = rb.fit_fb(schools(), draws=20, seed=1)
    messages = {str(warning.message) for warning in caught}
    assert any("effective sample size" in message for message in messages)
    assert any("R-hat" in message for message in messages)
    assert messages <= set(fit.notes)


def split_rhat(values):
    """The rank-normalised, folded R-hat of Vehtari et al. (2021)."""

    def of_ranks(values):
        scores = stats.norm.ppf((stats.rankdata(values) - 3 / 8) / (values.size + 1 / 4))
        halves = scores.reshape(2 * len(values), -1)
        between = halves.mean(axis=1).var(ddof=1) / halves.var(axis=1, ddof=1).mean()
        return np.sqrt(1 - 1 / halves.shape[1] + between)

    return max(of_ranks(values), of_ranks(abs(values - np.median(values))))


def test_the_diagnostics_cover_every_parameter():
    fit = rb.fit_fb(stored_model("sleepstudy"), seed=1)
    draws, checks = dict(fit.draws), fit.diagnostics
    anchors = np.moveaxis(draws.pop("theta[Subject]"), 2, 0)
    draws |= zip(fit.groups().index.map("theta[Subject][{}]".format), anchors, strict=True)
    table = checks.parameters
    assert list(table.index) == list(draws)
    assert_allclose(table.rhat, [split_rhat(values) for values in draws.values()], atol=1e-4)
    assert (table[["ess_bulk", "ess_tail"]] > 400).all(axis=None)
    assert checks.rhat == table.rhat.max()
    assert (checks.ess_bulk, checks.ess_tail) == (table.ess_bulk.min(), table.ess_tail.min())


def test_a_wide_gaussian_model_is_sampled_on_its_rows_and_agrees_with_eb():
    rng = np.random.default_rng(6)
    x, g = rng.normal(size=(600, 80)), rng.integers(40, size=600)
    model = rb.Model.from_arrays(rng.normal(x[:, 0] + rng.normal(size=40)[g]), x, g)
    fb = rb.fit_fb(model, seed=1)
    assert not fb.diagnostics.collapsed
    assert rb.compare(rb.fit_eb(model), fb).eb_suffices
