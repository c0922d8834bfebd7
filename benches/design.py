"""A workload in the coordinates of robbins' default priors, and a peer's draws back from them."""

import re

import formulaic
import numpy as np
import simulated


class Design:
    """Reads formulas of plain terms, `b(x)`, `W(z, degree=2)` and one closing `(1 | g)`."""

    def __init__(self, workload, frame):
        outcome, right = workload.formula.split(" ~ ")
        *terms, grouping = right.split(" + ")
        self.family = workload.family
        self.y = frame[outcome].to_numpy()
        self.centre = simulated.centre(self.y, self.family)
        self.scale = self.y.std(ddof=1) if self.family == "gaussian" else 1.0

        self.factor = grouping.removeprefix("(1 | ").removesuffix(")")
        self.levels, self.group = np.unique(frame[self.factor], return_inverse=True)

        plain = " + ".join(term for term in terms if "(" not in term)
        self.columns = formulaic.model_matrix(plain, frame).drop(columns="Intercept")
        self.whitener = np.linalg.inv(np.linalg.cholesky(self.columns.cov())).T
        self.white = (self.columns - self.columns.mean()).to_numpy() @ self.whitener

        # The name, column and power of theta of each b and W coefficient.
        self.modulations = [(f"b({name})", name, 1) for name in re.findall(r"b\((\w+)\)", right)]
        for name, degree in re.findall(r"W\((\w+), degree=(\d+)\)", right):
            self.modulations += [(f"W({name})[{k}]", name, k) for k in range(1, int(degree) + 1)]

    def scaled(self, name):
        column = self.columns[name]
        return ((column - column.mean()) / column.std()).to_numpy()

    def named(self, raw, centred):
        """Draws of the parameters of stan/grouped.stan, with the names and units of `fb.draws`."""
        reference, tau, effect = raw["theta_ref"], raw["tau"], raw["effect"]
        theta = effect if centred else reference[..., None] + tau[..., None] * effect
        draws = {"theta_ref": reference}
        if self.family == "gaussian":
            draws["theta_ref[sigma]"] = np.log(raw["sigma"][..., 0])
        if self.family == "negative_binomial":
            draws["theta_ref[phi]"] = raw["log_phi"][..., 0]
        draws |= {f"coef[{term}]": values for term, values in self.coefficients(raw).items()}
        return draws | {f"tau[{self.factor}]": tau, f"theta[{self.factor}]": theta}

    def coefficients(self, raw):
        means, reference = self.columns.mean(), raw["theta_ref"]
        slopes = raw["additive"] @ self.whitener.T
        coef = {"Intercept": reference - slopes @ means.to_numpy()}
        coef |= dict(zip(self.columns, np.moveaxis(slopes, -1, 0), strict=True))
        for index, (term, name, power) in enumerate(self.modulations):
            unit = self.columns[name].std() * self.scale ** (power - 1)
            coef[term] = raw["modulation"][..., index] / unit
            coef["Intercept"] -= coef[term] * means[name] * (reference - self.centre) ** power
            # b multiplies theta itself, where W is measured from the anchor.
            if term.startswith("b("):
                coef[name] -= coef[term] * self.centre
        return coef
