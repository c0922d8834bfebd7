"""stan/hierarchy.stan without b and W, for nutpie. Like Stan's, it drops constants and checks."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from design import SHAPE_PRIORS


def build(design, centred):
    outcomes, columns = len(design.outcomes), design.white.shape[1]
    correlations = design.paired + outcomes - 1
    with pm.Model() as model:
        pm.StudentT("theta_ref", nu=3, mu=design.centre, sigma=2.5, shape=outcomes)
        pm.HalfStudentT("tau", nu=3, sigma=1, shape=len(design.terms))
        pm.Flat("effect", shape=design.terms[-1].span.stop)
        if columns:
            pm.Normal("additive", 0, 2.5, shape=(outcomes, columns))
        if design.others:
            pm.Flat("other_ref", shape=len(design.others))
        if design.covariates:
            pm.Normal("other_slope", 0, 2.5, shape=len(design.covariates))
        if correlations:
            pm.Uniform("cor", -1, 1, shape=correlations)
        pm.Potential("rest", log_density(design, model.named_vars, centred))
    return model


def log_density(design, raw, centred):
    """All that the variables' own distributions leave out."""
    effects = design.effects(raw, centred)
    parts = [normal(*each) for each in effects] if centred else [normal(raw["effect"], 0, 1.0)]
    if "cor" in raw:
        parts.append(pt.log1p(-(raw["cor"] ** 2)))  # LKJ(2)
    others = [raw["other_ref"][index] for index in range(len(design.others))]
    parts += map(slot_prior, design.others, others)
    for index, name in enumerate(design.covariates):
        others[index] += raw["other_slope"][index] * design.scaled(name)

    etas = predictors(design, raw, [values for values, _, _ in effects])
    parts.append(
        LIKELIHOODS[design.family](design.y[0], etas[0], *others[: len(others) // len(etas)])
    )
    if len(etas) == 2:
        cor = raw["cor"][-1]
        lean = cor * pt.exp(others[1] - others[0])
        given_first = etas[1] + lean * (design.y[0] - etas[0])
        parts.append(gaussian(design.y[1], given_first, others[1] + pt.log1p(-(cor**2)) / 2))
    return sum(part.sum() for part in parts)


def predictors(design, raw, effects):
    """The location's predictor for each outcome."""
    parts = [
        pt.dot(design.splines, values) if term.codes is None else values[term.codes]
        for term, values in zip(design.terms, effects, strict=True)
    ]
    if design.slope:
        parts[1] *= design.scaled(design.slope)
    if not design.anchored:
        parts.append(raw["theta_ref"][0])
    etas = parts if len(design.outcomes) > 1 else [sum(parts)]
    if not design.white.size:
        return etas
    return [eta + pt.dot(design.white, raw["additive"][index]) for index, eta in enumerate(etas)]


def slot_prior(slot, eta):
    if slot == "sigma":
        return eta - 2 * pt.log1p(pt.exp(2 * eta) / 3)  # half-t(3, 0, 1) for exp(eta)
    return normal(eta, *SHAPE_PRIORS[slot])


def normal(x, mean, sd):
    return gaussian(x, mean, pt.log(sd))


def gaussian(y, mu, log_sigma):
    return -(((y - mu) * pt.exp(-log_sigma)) ** 2) / 2 - log_sigma


def student_t(y, mu, log_sigma, log_nu):
    nu = pt.exp(log_nu)
    constant = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - log_nu / 2
    return constant - log_sigma - (nu + 1) / 2 * pt.log1p(((y - mu) * pt.exp(-log_sigma)) ** 2 / nu)


def zero_inflated_negative_binomial(y, log_mu, log_phi, log_odds):
    zeros, positives = np.flatnonzero(y == 0), np.flatnonzero(y)
    phi, excess = pt.exp(log_phi), pt.softplus(log_mu - log_phi)
    every_row = y * (log_mu - log_phi - excess) - phi * excess - pt.softplus(log_odds)
    rising = pt.gammaln(y[positives] + phi[positives]) - pt.gammaln(phi[positives])
    return every_row.sum() + rising.sum() + pt.softplus((log_odds + phi * excess)[zeros]).sum()


LIKELIHOODS = {
    "gaussian": gaussian,
    "bernoulli": lambda y, eta: y * eta - pt.softplus(eta),
    "poisson": lambda y, eta: y * eta - pt.exp(eta),
    "student_t": student_t,
    "zero_inflated_negative_binomial": zero_inflated_negative_binomial,
}
