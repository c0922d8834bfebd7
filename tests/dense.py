"""The default empirical Bayes fit of a Gaussian model, by dense algebra and finite differences."""

import numpy as np
import pandas as pd
from scipy import linalg, optimize, stats

import robbins as rb


def unbalanced(seed=1, groups=9):
    """Groups of 2 to 6 rows, with correlated covariates away from the origin."""
    random = np.random.RandomState(seed)
    g = np.repeat(np.arange(groups), random.randint(2, 7, groups))
    x = random.normal(3, 2, len(g)) + random.normal(size=groups)[g]
    z = random.normal(0.2 * x - 2, 0.5)
    se = random.uniform(0.7, 2.5, len(g))
    y = random.normal(random.normal(4, 2, groups)[g] + 0.8 * x - 1.5 * z, se)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "se": se})


def jacobian(function, at, step=1e-3):
    steps = step * np.eye(len(at))
    return np.stack([function(at + h) - function(at - h) for h in steps], axis=-1) / (2 * step)


class Dense:
    """`y ~ x + z + (1 | g)`. Its quantities are theta_ref, Intercept, x, z and then the anchors.

    The upper level is theta_ref and the logarithms of the scales. `priors` replaces the frozen
    SciPy distributions of scales; one for "a" learns the slopes' scale. `slopes` is their prior
    mean and covariance.
    """

    def __init__(self, frame, grouped=True, se=None, priors=None, slopes=None):
        self.frame, self.grouped, self.se = frame, grouped, se
        self.y, columns = frame.y.to_numpy(), frame[["x", "z"]].to_numpy()
        self.means, self.x = columns.mean(axis=0), columns - columns.mean(axis=0)
        self.z = np.eye(frame.g.nunique())[frame.g][:, : None if grouped else 0]
        unit = max(frame.y.std(), frame[se].median() if se else 0)
        self.slopes = slopes or (np.zeros(2), (2.5 * unit) ** 2 * linalg.inv(np.cov(self.x.T)))
        names = ["tau"] * grouped + ["sigma"] * (not se)
        self.priors = dict.fromkeys(names, stats.t(3, 0, unit)) | (priors or {})

        def loss(upper):
            return -self.criterion(upper)

        start = np.r_[self.y.mean(), np.zeros(len(self.priors))]
        self.upper = optimize.minimize(loss, start, jac="3-point", tol=1e-8).x
        self.covariance = linalg.inv(jacobian(lambda at: jacobian(loss, at), self.upper))
        self.estimate, self.plug_in = self.conditional(self.upper)
        self.sensitivity = jacobian(lambda at: self.conditional(at)[0], self.upper)
        self.passed_on = np.diag(self.sensitivity @ self.covariance @ self.sensitivity.T)
        self.propagated = self.plug_in + self.passed_on

    def model(self, priors=None):
        formula = "y ~ x + z" + " + (1 | g)" * self.grouped
        return rb.Model(formula, self.frame, se=self.se, priors=priors)

    def moments(self, upper):
        """The lower level's mean and covariance, y's, and the covariance between them."""
        scales, groups = dict(zip(self.priors, np.exp(upper[1:]), strict=True)), self.z.shape[1]
        mean, covariance = self.slopes
        if "a" in scales:
            covariance = np.diag(scales["a"] ** 2 / self.x.var(axis=0, ddof=1))
        mean = np.r_[mean, np.zeros(groups)]
        covariance = linalg.block_diag(covariance, scales.get("tau", 0) ** 2 * np.eye(groups))
        noise = self.frame[self.se] if self.se else np.full(len(self.y), scales["sigma"])
        design = np.c_[self.x, self.z]
        outcome = upper[0] + design @ mean, design @ covariance @ design.T + np.diag(noise**2)
        return (mean, covariance), outcome, covariance @ design.T

    def log_marginal(self, upper):
        mean, covariance = self.moments(upper)[1]
        misfit = (self.y - mean) @ np.linalg.solve(covariance, self.y - mean)
        return -0.5 * (misfit + np.linalg.slogdet(2 * np.pi * covariance)[1])

    def criterion(self, upper):
        pairs = zip(self.priors.values(), upper[1:], strict=True)
        return self.log_marginal(upper) + sum(p.logpdf(np.exp(log)) + log for p, log in pairs)

    def conditional(self, upper):
        """The quantities' means and variances given the upper level."""
        (mean, covariance), (expected, spread), between = self.moments(upper)
        gain = np.linalg.solve(spread, between.T).T
        mean, covariance = mean + gain @ (self.y - expected), covariance - gain @ between.T
        weights = np.vstack([np.zeros((2, len(mean))), np.eye(len(mean))])
        weights[1, :2] = -self.means
        reference = np.r_[1, 1, 0, 0, np.ones(self.z.shape[1])] * upper[0]
        return reference + weights @ mean, np.diag(weights @ covariance @ weights.T)

    def degrees_of_freedom(self):
        """Satterthwaite's, for the first four quantities."""

        def given_scales(logs):
            upper = np.r_[self.upper[0], logs]
            mean, variance = self.conditional(upper)
            shift = self.conditional(np.r_[upper[0] + 1, logs])[0] - mean
            return (variance + shift**2 / linalg.inv(self.moments(upper)[1][1]).sum())[:4]

        gradient = jacobian(given_scales, self.upper[1:])
        noise = np.diag(gradient @ self.covariance[1:, 1:] @ gradient.T)
        return np.maximum(2 * given_scales(self.upper[1:]) ** 2 / noise, 1)


def quantities(fit, level=0.95):
    """A fit's tables for the location, in the order of `Dense`."""
    tables = [fit.reference(level, "mu"), fit.coef(level)]
    if "|" in fit.model.formula:
        tables.append(fit.groups(level=level))
    return pd.concat(tables).iloc[:, :4]
