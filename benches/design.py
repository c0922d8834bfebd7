"""A workload in the coordinates of robbins' default priors, and a peer's draws back from them."""

import re
from typing import NamedTuple

import formulaic
import numpy as np
import pandas as pd
import simulated

from robbins import _core
from robbins._frames import read_frame

# The slots after the location.
OTHER_SLOTS = {
    "gaussian": ["sigma"],
    "negative_binomial": ["phi"],
    "student_t": ["sigma", "nu"],
    "zero_inflated_negative_binomial": ["phi", "pi"],
}
# The mean and SD of the normal priors of the shapes, on the link scale.
SHAPE_PRIORS = {"phi": (1, 2.5), "nu": (2, 1.5), "pi": (-1, 2)}
GROUPING = re.compile(r"\(1(?: \+ (\w+))? \| (\w+)\)")


class Term(NamedTuple):
    """Effects with one SD: a factor's intercepts or slopes, or a smooth's coefficients."""

    name: str
    span: slice
    # Each row's place among the effects of the term; a smooth has none.
    codes: np.ndarray | None


class Design:
    """Reads plain terms, `b(x)`, `W(z, degree=2)`, one `s(x)`, and either crossed `(1 | g)` terms,
    one `(1 + x | g)`, or two Gaussian outcomes with one `(1 | g)`. Other slots take one covariate.

    stan/hierarchy.stan describes the attributes, and names the parameters that `raw` holds.
    """

    def __init__(self, workload, frame):
        _, right = workload.formula.split(" ~ ")
        self.family, self.frame, self.outcomes = workload.family, frame, workload.outcomes
        self.read_outcomes()
        self.read_columns(GROUPING.sub("1", right))
        self.read_terms(GROUPING.findall(right))

        self.others = OTHER_SLOTS.get(self.family, []) * len(self.outcomes)
        self.covariates = [workload.slots[slot] for slot in self.others if slot in workload.slots]
        # The name, column and power of theta of each b and W coefficient.
        self.modulations = [(f"b({name})", name, 1) for name in re.findall(r"b\((\w+)\)", right)]
        for name, degree in re.findall(r"W\((\w+), degree=(\d+)\)", right):
            self.modulations += [(f"W({name})[{k}]", name, k) for k in range(1, int(degree) + 1)]

    def read_outcomes(self):
        y = self.frame[self.outcomes].to_numpy().T
        self.measured = self.family in ["gaussian", "student_t"]
        if self.measured:
            self.origin, self.unit, self.centre = y.mean(axis=1), y.std(axis=1, ddof=1), 0.0
            self.y = (y - self.origin[:, None]) / self.unit[:, None]
        else:
            self.origin, self.unit, self.centre = [0.0], [1.0], simulated.centre(y, self.family)
            self.y = y

    def read_columns(self, right):
        plain = " + ".join(term for term in right.split(" + ") if "(" not in term) or "1"
        self.columns = pd.DataFrame(formulaic.model_matrix(plain, self.frame)).iloc[:, 1:]
        self.penalised = self.columns.iloc[:, :0]
        self.smooths = re.findall(r"\bs\(\w+\)", right)
        for smooth in self.smooths:
            basis = spline_columns(smooth, self.frame)
            self.columns, self.penalised = self.columns.join(basis.iloc[:, 0]), basis.iloc[:, 1:]
        self.whitener = np.linalg.inv(np.linalg.cholesky(self.columns.cov())).T
        self.white = (self.columns - self.columns.mean()).to_numpy(float) @ self.whitener
        self.splines = (self.penalised - self.penalised.mean()).to_numpy(float)

    def read_terms(self, groupings):
        # The reference mixes best as the mean of the factor with the fewest levels.
        groupings.sort(key=lambda grouping: self.frame[grouping[1]].nunique())
        self.terms, self.levels, self.slope = [], {}, None
        for slope, factor in groupings:
            self.levels[factor], codes = np.unique(self.frame[factor], return_inverse=True)
            self.slope = slope
            for _ in range(len(self.outcomes) + bool(slope)):
                self.add_term(factor, len(self.levels[factor]), codes)
        self.grouped = list(self.terms)
        self.anchored = len(self.outcomes) if groupings else 0
        self.paired = bool(self.slope) or self.anchored == 2
        for smooth in self.smooths:
            self.add_term(smooth, self.splines.shape[1], None)

    def add_term(self, name, size, codes):
        start = self.terms[-1].span.stop if self.terms else 0
        self.terms.append(Term(name, slice(start, start + size), codes))

    def scaled(self, name):
        column = self.frame[name]
        return ((column - column.mean()) / column.std()).to_numpy()

    def effects(self, raw, centred):
        """Each term's values with their prior mean and SD, from draws or from PyMC's variables."""
        found = []
        for index, term in enumerate(self.terms):
            mean = raw["theta_ref"][..., index, None] if index < self.anchored else 0
            sd, given = raw["tau"][..., index, None], raw["effect"][..., term.span]
            if self.paired and index == 1:
                (values, their_mean, their_sd), cor = found[0], raw["cor"][..., 0, None]
                mean = mean + cor * sd / their_sd * (values - their_mean)
                sd = sd * (1 - cor**2) ** 0.5
            found.append((given if centred else mean + sd * given, mean, sd))
        return found

    def named(self, raw, centred):
        """The draws with the names and units of `fb.draws`."""
        effects = [values for values, _, _ in self.effects(raw, centred)]
        draws = {}
        for index, outcome in enumerate(self.outcomes):
            first = [outcome] if len(self.outcomes) > 1 else []
            for (kind, *keys), values in self.quantities(raw, effects, index):
                keys = ", ".join(first + keys)
                draws[f"{kind}[{keys}]" if keys else kind] = values
        if len(self.outcomes) > 1:
            (left, right), factor = self.outcomes, self.terms[0].name
            draws[f"cor[{factor}, {left}:Intercept, {right}:Intercept]"] = raw["cor"][..., 0]
            draws[f"cor[residual, {left}, {right}]"] = raw["cor"][..., 1]
        return draws

    def quantities(self, raw, effects, outcome):
        """One outcome's draws, each after the parts of its name."""
        origin, unit = self.origin[outcome], self.unit[outcome]
        reference = raw["theta_ref"][..., outcome]
        yield ["theta_ref"], origin + unit * reference
        for index, slot in enumerate(OTHER_SLOTS.get(self.family, [])):
            shift = np.log(unit) if slot == "sigma" else 0
            yield ["theta_ref", slot], raw["other_ref"][..., outcome + index] + shift
        for term, values in self.coefficients(raw, effects, outcome).items():
            yield ["coef", term], values
        for index, name in enumerate(self.covariates):
            slope = raw["other_slope"][..., index] / self.frame[name].std()
            yield ["coef", self.others[index], name], slope
        for index in range(outcome, len(self.terms), 2 if self.paired else 1):
            term, tau = self.terms[index], unit * raw["tau"][..., index]
            if term.codes is None:
                yield ["scale", term.name], tau
                continue
            yield from self.raw_scales(raw) if self.slope else [(["tau", term.name], tau)]
            theta = effects[index] + (0 if index < self.anchored else reference[..., None])
            yield ["theta", term.name], origin + unit * theta

    def raw_scales(self, raw):
        """The SDs and correlation for the slope's column as given, not centred and scaled."""
        factor, column, cor = self.terms[0].name, self.frame[self.slope], raw["cor"][..., 0]
        at_mean, slope = self.unit[0] * np.moveaxis(raw["tau"], -1, 0)
        slope = slope / column.std()
        drift = slope * column.mean()
        at_zero = np.sqrt(at_mean**2 - 2 * cor * at_mean * drift + drift**2)
        yield ["tau", factor], at_zero
        yield ["tau", factor, self.slope], slope
        yield ["cor", factor, "Intercept", self.slope], (cor * at_mean - drift) / at_zero

    def coefficients(self, raw, effects, outcome):
        origin, unit = self.origin[outcome], self.unit[outcome]
        reference, columns = raw["theta_ref"][..., outcome], self.columns.join(self.penalised)
        parts = [raw["additive"][..., outcome, :] @ self.whitener.T] if self.white.size else []
        parts += effects[len(self.grouped) :]
        slopes = unit * np.concatenate([np.empty((*reference.shape, 0)), *parts], axis=-1)
        means = columns.mean()
        coef = {"Intercept": origin + unit * reference - slopes @ means.to_numpy(float)}
        coef |= dict(zip(columns, np.moveaxis(slopes, -1, 0), strict=True))
        anchor, distance = origin + self.centre, unit * (reference - self.centre)
        for index, (term, name, power) in enumerate(self.modulations):
            coef[term] = raw["modulation"][..., index] / (columns[name].std() * unit ** (power - 1))
            coef["Intercept"] -= coef[term] * means[name] * distance**power
            # b multiplies theta itself, where W is measured from the anchor.
            if term.startswith("b("):
                coef[name] -= coef[term] * anchor
        return coef


def spline_columns(smooth, frame):
    """robbins' own basis. The first column is the straight line, and the rest are penalised."""
    names, columns = _core.design_matrix(smooth, read_frame(frame, _core.formula_columns(smooth)))
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=frame.index)
