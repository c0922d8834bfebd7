"""Predicting a million rows from an empirical Bayes fit, beside fitting them."""

from functools import partial

import suite
from workloads import simulations

import robbins as rb


def measure(workload):
    frame = workload.load()
    fitting, fit = suite.best_of(lambda: rb.fit_eb(workload.model(frame)))
    own, first = suite.best_of(fit.predict)
    new, second = suite.best_of(partial(fit.predict, frame))
    observed, _ = suite.best_of(partial(fit.predict, frame, "observation"))
    suite.require_agreement(workload.name, (first - second).abs().max().max(), 1e-8, "units")
    return {
        "workload": workload.name,
        "fit": fitting,
        "own rows": own,
        "a frame": new,
        "share of the fit": max(own, new) / fitting,
        "observations": observed,
        "their share": observed / fitting,
    }


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("Prediction", "Milliseconds from a pandas frame, with intervals.", [])
    suite.table([suite.shown(measure(one)) for one in suite.chosen(simulations(6), only)])
