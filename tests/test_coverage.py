"""How often the default 95% empirical Bayes intervals hold the truth."""

import numpy as np
import pytest
from coverage_grid import coverage as grid_coverage
from coverage_grid import covered

import robbins as rb

REFERENCE, SLOPE, ROWS = 1.0, 0.5, 4
# Coverage is nearest to the limit with few groups, so they get the most data sets.
REPLICATES = {5: 2000, 8: 2000, 20: 1000, 100: 1000}


def known_errors(random, theta):
    """One row a group, with standard errors about 1 and a covariate of the group."""
    se, x = np.geomspace(0.5, 2, len(theta)), random.normal(size=len(theta))
    y = random.normal(theta + SLOPE * (x - x.mean()), se)
    return rb.Model.from_arrays(y, x[:, None], np.arange(len(theta)), se=se, threads=1)


def unknown_sigma(random, theta):
    """Several rows a group, whose mean has a standard error of 1, and a covariate of the row."""
    g = np.repeat(np.arange(len(theta)), ROWS)
    x = random.normal(size=len(g))
    y = random.normal(theta[g] + SLOPE * (x - x.mean()), np.sqrt(ROWS))
    return rb.Model.from_arrays(y, x[:, None], g, threads=1)


def coverage(design, groups, tau, replicates):
    random, hits = np.random.RandomState([groups, int(100 * tau)]), []
    for _ in range(replicates):
        theta = random.normal(REFERENCE, tau, groups)
        fit = rb.fit_eb(design(random, theta), threads=1)
        hits.append(
            [
                covered(fit.groups(), slice(None), theta),
                covered(fit.coef(), 1, SLOPE),
                covered(fit.reference(), 0, REFERENCE),
            ]
        )
    return dict(zip(["anchors", "slope", "theta_ref"], np.mean(hits, axis=0), strict=True))


@pytest.mark.parametrize("tau", [0.25, 0.5, 1, 3])
@pytest.mark.parametrize("groups", REPLICATES)
@pytest.mark.parametrize("design", [known_errors, unknown_sigma])
def test_default_intervals_cover_nine_times_in_ten(design, groups, tau):
    found = coverage(design, groups, tau, REPLICATES[groups])
    assert min(found.values()) >= 0.90, found


# The cells of `benches/run intervals` that come nearest to each limit.
@pytest.mark.parametrize(
    "cell", [("bernoulli", 30, 2, 1.5), ("poisson", 8, 2, 1.5), ("negative_binomial", 8, 2, 1.5)]
)
def test_default_intervals_cover_tiny_groups(cell):
    assert min(grid_coverage(cell, 2000, lambda model: rb.fit_eb(model, threads=1))) >= 0.90


def test_the_bootstrap_covers_where_propagation_falls_short():
    cell, options = ("bernoulli", 8, 10, 1.5), {"correction": "bootstrap", "replicates": 100}
    assert min(grid_coverage(cell, 800, lambda model: rb.fit_eb(model, threads=1))) < 0.93
    assert min(grid_coverage(cell, 800, lambda model: rb.fit_eb(model, **options))) >= 0.93
