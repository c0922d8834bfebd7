"""Milliseconds for nested, crossed and slope models against glmm, and for smooths against mgcv.

glmm is measured as in the suite `eb`. The simulated factors have 2,000 and 200 levels. mgcv is
timed inside R, by REML, with its default thin-plate basis and its cheaper cubic one, and the ratio
is to its fastest call. The bases differ from robbins', so the gap is the largest root mean square
difference of the fitted values, in residual SDs.
"""

import os
import re

import eb
import numpy as np
import r_peers
import suite
import workloads

MGCV_CALLS = {
    "gam": "gam({}, data = d, method = 'REML')",
    "bam": "bam({}, data = d)",
    "bam discrete": "bam({}, data = d, discrete = TRUE)",
    "bam discrete, threads": f"bam({{}}, data = d, discrete = TRUE, nthreads = {os.cpu_count()})",
}


def fit_mgcv(workload, frame):
    """Each call's name, with its time and its answers."""
    for basis in ["tp", "cr"]:
        formula = re.sub(r"s\((\w+)\)", rf"s(\1, bs = '{basis}')", workload.formula)
        for label, call in MGCV_CALLS.items():
            name, run = f"{label}, {basis}", r_peers.fit("mgcv", call.format(formula), frame)
            suite.shown({"call": name, "time": run[0]})
            yield name, run


def measure_smooths(workload, alone):
    frame, row = workload.load(), {"workload": workload.name}
    if alone:
        return row | eb.time_robbins(workload, frame, "reml")

    fit, _ = eb.fit_robbins(workload, frame, "reml")
    fitted, runs = fit.predict()["estimate"].to_numpy(), dict(fit_mgcv(workload, frame))
    gaps = [
        np.sqrt(np.mean((fitted - peer.filter(like="fitted").to_numpy()) ** 2)) / peer["sigma"]
        for _, peer in runs.values()
    ]
    suite.require_agreement(workload.name, np.max(gaps), 0.05, "residual SDs")

    best = min(runs, key=lambda name: runs[name][0])
    peer_time, peer = runs[best]
    row |= {"gap in SDs": np.max(gaps), "edf": fit.smooths()["edf"].sum(), "best peer": best}
    row |= {"its edf": peer["edf"], "its time": peer_time}
    return row | eb.time_robbins(workload, frame, "reml", peer_time) | {"target": 5}


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Hierarchies by empirical Bayes", __doc__, ["glmm"], [r_peers.version("mgcv")])
    real = [workloads.CHEM97_NESTED, workloads.VERBAGG, workloads.INSTEVAL]
    chosen = suite.chosen(real + workloads.slopes_and_crossed(5), options.only)
    suite.table(suite.shown(eb.measure(each, options.alone, large_target=5)) for each in chosen)
    chosen = suite.chosen([workloads.smooths(5)], options.only)
    suite.table(suite.shown(measure_smooths(each, options.alone)) for each in chosen)
