"""Milliseconds from a frame to the coefficients, against glmmTMB, which is timed inside R.

The mean has two covariates and groups of about 50 rows. sigma, phi and pi have one covariate; nu
and Tweedie's power have none, since glmmTMB allows none. For two outcomes glmmTMB gets the stacked
rows, with the first outcome as a covariate of the second. That is the same likelihood as correlated
residuals, without an effect for every row. The ML coefficients and log-likelihood are first
checked. A time is the best of as many calls as fit in two seconds, or of one, and glmmTMB's is the
better of one thread and one a core. The ratio is to the slower of robbins' two methods.
"""

import os

import eb
import numpy as np
import pandas as pd
import r_peers
import suite
import workloads

TMB_FAMILIES = {
    "gaussian": "gaussian",
    "zero_inflated_negative_binomial": "nbinom2",
    "student_t": "t_family",
    "tweedie": "tweedie",
}
TMB_PARTS = {"mu": "cond", "sigma": "disp", "phi": "disp", "pi": "zi"}
STACKED = (
    "y ~ 0 + outcome + outcome:(x0 + x1) + first + us(0 + outcome | g), dispformula = ~outcome"
)


def stacked(frame):
    first = frame.assign(outcome="y1", y=frame.y1, first=0.0)
    return pd.concat([first, frame.assign(outcome="y2", y=frame.y2, first=frame.y1)])


def fit_tmb(workload, frame, threads):
    formulas = [f"{TMB_PARTS[slot]}formula = ~{right}" for slot, right in workload.slots.items()]
    model = ", ".join([workload.formula, *formulas])
    if len(workload.outcomes) > 1:
        model, frame = STACKED, stacked(frame)
    family, control = TMB_FAMILIES[workload.family], f"glmmTMBControl(parallel = {threads})"
    call = f"glmmTMB({model}, data = d, family = {family}(), control = {control})"
    return r_peers.fit("glmmTMB", call, frame)


def matched(workload, fit, peer):
    """Each of robbins' coefficient tables, with glmmTMB's estimates in the same order."""
    if len(workload.outcomes) > 1:
        terms = ["", ":x0", ":x1"]
        first, given = (peer[[f"cond.outcome{y}{t}" for t in terms]].values for y in ["y1", "y2"])
        yield fit.coef(outcome="y1"), first
        yield fit.coef(outcome="y2"), given + peer["cond.first"] * first
        return
    for slot in ["mu", *workload.slots]:
        coef = fit.coef(slot=slot)
        terms = [term.replace("Intercept", "(Intercept)") for term in coef.index]
        yield coef, peer[[f"{TMB_PARTS[slot]}.{term}" for term in terms]].values


def measure(workload, alone):
    frame, row = workload.load(), {"workload": workload.name}
    if alone:
        return row | eb.time_robbins(workload, frame, "ml")

    fit, _ = eb.fit_robbins(workload, frame, "ml")
    runs = [fit_tmb(workload, frame, threads) for threads in {1, os.cpu_count()}]
    peer_time, peer = min(runs, key=lambda run: run[0])
    gaps = [(coef.estimate - theirs) / coef.sd for coef, theirs in matched(workload, fit, peer)]
    gap, gain = np.abs(np.hstack(gaps)).max(), fit.log_marginal - peer["loglik"]
    suite.require_agreement(workload.name, gap, 0.02, "standard errors")
    suite.require_agreement(workload.name, abs(gain), 0.01, "in likelihood")

    row |= {"gap in SEs": gap, "loglik gain": gain, "glmmTMB": peer_time}
    row |= eb.time_robbins(workload, frame, "ml", peer_time)
    return row | {"target": None if workload.family == "tweedie" else 20}


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Families by empirical Bayes", __doc__, ["pandas"], [r_peers.version("glmmTMB")])
    chosen = suite.chosen(workloads.families(), options.only)
    suite.table(suite.shown(measure(workload, options.alone)) for workload in chosen)
