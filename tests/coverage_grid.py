"""Coverage of 95% intervals in simulated grouped data, which the tests and a benchmark share."""

import warnings

import numpy as np
from simulated import respond

import robbins as rb

REFERENCE, SLOPE = 0.3, 0.4


def data_set(random, family, groups, rows, tau):
    theta, g = random.normal(REFERENCE, tau, groups), np.repeat(np.arange(groups), rows)
    x = random.normal(size=len(g))
    y = respond(random, theta[g] + SLOPE * (x - x.mean()), family)
    return rb.Model.from_arrays(y, x[:, None], g, family, threads=1), theta


def covered(table, row, truth):
    lower, upper = table.to_numpy()[row, 2:4].T
    return np.mean((lower <= truth) & (truth <= upper))


def hits(fit, theta):
    """The share of the anchors that are covered, and whether the slope and theta_ref are."""
    anchors = covered(fit.groups(), slice(None), theta)
    return anchors, covered(fit.coef(), 1, SLOPE), covered(fit.reference(), 0, REFERENCE)


def coverage(cell, replicates, fit):
    """`cell` is a family, a number of groups, their rows and tau. `fit` takes a model."""
    random = np.random.RandomState([cell[1], cell[2], int(100 * cell[3]), len(cell[0])])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rb.RobbinsWarning)
        sets = (data_set(random, *cell) for _ in range(replicates))
        return np.mean([hits(fit(model), theta) for model, theta in sets], axis=0)
