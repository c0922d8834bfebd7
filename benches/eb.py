"""Milliseconds from a pandas frame to the coefficient table, against the package glmm.

The coefficients are first checked under glmm's criterion: REML if Gaussian, else ML. A time is the
best of as many calls as fit in two seconds, or of one. The ratio is glmm with its defaults, which
uses one thread, over the slower of robbins' two methods. "glmm lean" skips the Satterthwaite and
likelihood-ratio tests that those defaults include.
"""

import re
from functools import partial

import glmm
import numpy as np
import suite
import workloads

import robbins as rb

GLMM_FAMILIES = {
    "gaussian": "gaussian",
    "bernoulli": "binomial",
    "poisson": "poisson",
    "negative_binomial": "negativebinomial",
}


def fit_robbins(workload, frame, method, threads=None):
    fit = rb.fit_eb(workload.model(frame, threads=threads), method=method, threads=threads)
    first, *others = workload.outcomes
    return fit, fit.coef(outcome=first) if others else fit.coef()


def time_robbins(workload, frame, matching, peer_time=None):
    """The columns for the peer's criterion and the default one, and the ratio at the slower."""
    row = {}
    for suffix, threads in [("", None), (", 1 thread", 1)]:
        ours = partial(fit_robbins, workload, frame, threads=threads)
        times = {
            f"{label}{suffix}": suite.best_of(partial(ours, method))[0]
            for label, method in [("(RE)ML", matching), ("marginal", "marginal")]
        }
        row |= times | ({f"ratio{suffix}": peer_time / max(times.values())} if peer_time else {})
    return row


def fit_glmm(workload, frame, **options):
    return glmm.fit(frame, workload.formula, GLMM_FAMILIES[workload.family], **options)


def largest_gap(coef, peer):
    """In standard errors. glmm names terms as R does: `(Intercept)`, `urbanY`."""
    ours = coef["estimate"].rename(lambda term: re.sub(r"\[T\.(.*)\]", r"\1", term))
    return np.max(
        np.abs(ours[[name.strip("()") for name in peer.names]].values - peer.beta) / peer.se
    )


def measure(workload, alone, large_target=10):
    frame = workload.load()
    gaussian = workload.family == "gaussian"
    matching = "reml" if gaussian else "ml"
    if alone:
        return {"workload": workload.name} | time_robbins(workload, frame, matching)

    fit, coef = fit_robbins(workload, frame, matching)
    theirs = partial(fit_glmm, workload, frame)
    peer_time, peer = suite.best_of(theirs)
    gap = largest_gap(coef, peer)
    suite.require_agreement(workload.name, gap, 0.02, "standard errors")
    suite.require_agreement(workload.name, peer.loglik - fit.log_marginal, 0.01, "in likelihood")

    row = {"workload": workload.name, "gap in SEs": gap, "glmm": peer_time}
    row["glmm lean"], _ = suite.best_of(partial(theirs, satterthwaite=False, anova_test="Wald"))
    row |= time_robbins(workload, frame, matching, peer_time)
    return row | {"target": large_target if not gaussian and len(frame) >= 100_000 else 2}


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Empirical Bayes", __doc__, ["glmm", "pandas"])
    everything = workloads.REAL + workloads.simulations(5) + workloads.simulations(6)
    chosen = suite.chosen(everything, options.only)
    suite.table(suite.shown(measure(workload, options.alone)) for workload in chosen)
