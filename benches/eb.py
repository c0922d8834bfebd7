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

GLMM_FAMILIES = {"gaussian": "gaussian", "bernoulli": "binomial", "poisson": "poisson"}


def fit_robbins(workload, frame, method, threads=None):
    model = rb.Model(workload.formula, frame, family=workload.family, threads=threads)
    return rb.fit_eb(model, method=method, threads=threads).coef()


def fit_glmm(workload, frame, **options):
    return glmm.fit(frame, workload.formula, GLMM_FAMILIES[workload.family], **options)


def largest_gap(coef, peer):
    """In standard errors. glmm names terms as R does: `(Intercept)`, `urbanY`."""
    ours = coef["estimate"].rename(lambda term: re.sub(r"\[T\.(.*)\]", r"\1", term))
    return np.max(
        np.abs(ours[[name.strip("()") for name in peer.names]].values - peer.beta) / peer.se
    )


def measure(workload):
    frame = workload.load()
    gaussian = workload.family == "gaussian"
    matching = "reml" if gaussian else "ml"
    ours, theirs = partial(fit_robbins, workload, frame), partial(fit_glmm, workload, frame)

    peer_time, peer = suite.best_of(theirs)
    gap = largest_gap(ours(matching), peer)
    suite.require_agreement(workload.name, gap, 0.02, "standard errors")

    row = {"workload": workload.name, "gap in SEs": gap, "glmm": peer_time}
    row["glmm lean"], _ = suite.best_of(partial(theirs, satterthwaite=False, anova_test="Wald"))
    for suffix, threads in [("", None), (", 1 thread", 1)]:
        times = {
            f"{label}{suffix}": suite.best_of(partial(ours, method, threads))[0]
            for label, method in [("(RE)ML", matching), ("marginal", "marginal")]
        }
        row |= times | {f"ratio{suffix}": peer_time / max(times.values())}
    return row | {"target": 10 if not gaussian and len(frame) >= 100_000 else 2}


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Empirical Bayes", __doc__, ["glmm", "pandas"])
    everything = workloads.REAL + workloads.simulations(5) + workloads.simulations(6)
    suite.table(measure(workload) for workload in suite.chosen(everything, options.only))
