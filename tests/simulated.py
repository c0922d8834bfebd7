"""Grouped data with known parameters.

`RandomState` is used because NumPy never changes its stream, and stored answers depend on it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

ADDITIVE_FORMULA = f"y ~ {' + '.join(f'x{index}' for index in range(10))} + (1 | g)"
MODULATED_FORMULA = "y ~ x + z + b(x) + W(z, degree=2) + (1 | g)"


def respond(random, eta, family):
    """One outcome for each value of the predictor; sigma is 1 and phi is 3."""
    return {
        "gaussian": lambda: random.normal(eta),
        "bernoulli": lambda: random.binomial(1, expit(eta)),
        "poisson": lambda: random.poisson(np.exp(eta)),
        "negative_binomial": lambda: random.negative_binomial(3, 3 / (3 + np.exp(eta))),
    }[family]()


def additive(seed, groups, rows, family, covariates=10):
    """A frame of `y`, `g` and `x0`, `x1`, ..., with `rows` a group on average, in random order."""
    random = np.random.RandomState(seed)
    g = random.randint(groups, size=groups * rows)
    x = random.normal(size=(covariates, len(g)))
    eta = random.normal(0.3, 0.5, groups)[g] + np.linspace(-0.3, 0.3, covariates) @ x
    columns = {f"x{index}": column for index, column in enumerate(x)}
    return pd.DataFrame({"y": respond(random, eta, family), "g": g, **columns})


def modulated(seed, groups, rows, family):
    """A frame for `MODULATED_FORMULA` with `rows` in each group, and the true values.

    The true values are keyed like a fit's draws. W is a polynomial in theta - anchor, so its linear
    part and the slope of z depend on the anchor: they are given for the default one.
    """
    reference, tau, slope_x, slope_z, b, linear, quadratic = 0.5, 0.8, 0.3, -0.2, 0.4, 0.3, -0.2
    random = np.random.RandomState(seed)
    g = np.repeat(np.arange(groups), rows)
    x, z = random.normal([[1.0], [-0.5]], [[0.8], [0.6]], (2, len(g)))
    theta = random.normal(reference, tau, groups)

    def slope_of_x(theta):
        return slope_x + b * theta

    def slope_of_z(theta):
        return slope_z + linear * theta + quadratic * theta**2

    def predictor(theta, at_x, at_z):
        return theta + slope_of_x(theta) * (at_x - x.mean()) + slope_of_z(theta) * (at_z - z.mean())

    y = respond(random, predictor(theta[g], x, z), family)
    anchor = centre(y, family)
    truth = {
        "theta_ref": reference,
        "tau[g]": tau,
        "theta[g]": theta,
        "coef[Intercept]": predictor(reference, 0, 0),
        "coef[x]": slope_x,
        "coef[z]": slope_of_z(anchor),
        "coef[b(x)]": b,
        "coef[W(z)[1]]": linear + 2 * quadratic * anchor,
        "coef[W(z)[2]]": quadratic,
    }
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g}), truth


def centre(y, family):
    """The intercept-only estimate, which is the default anchor and the middle of the prior."""
    return {"gaussian": float, "bernoulli": logit}.get(family, np.log)(y.mean())


def curved(seed, groups, rows, family="gaussian", linear=False):
    """A frame with its true `eta`. Unless `linear`, a is curved and x1's slope follows theta_g."""
    random = np.random.RandomState(seed)
    g = random.randint(groups, size=groups * rows)
    x1, x2, x3 = random.uniform(-2, 2, (3, len(g)))
    theta = random.normal(0.5, 0.8, groups)[g]
    eta = theta + 0.4 * x1 - 0.3 * x2
    if not linear:
        eta += np.sin(2 * x1) + 0.4 * x1 * x2 + np.abs(x2) - 1 + np.tanh(theta - 0.5) * x1
    columns = {"x1": x1, "x2": x2, "x3": x3, "g": g, "eta": eta}
    return pd.DataFrame({"y": respond(random, eta, family), **columns})
