"""Milliseconds to fit a prior and get every unit's posterior mean and SD, with default options.

A time is the best of as many calls as fit in two seconds, or of one. The peers use one thread. ashr
has normal components and its other defaults; mixsqp's time includes building its likelihoods on 300
atoms. The answers are first checked: the log-likelihood is at most 0.1 below the peer's (by ML, as
the peers fit), and the gap is the root mean square difference of the means, in posterior SDs.
The second table has robbins alone, each fit in a fresh process, with its peak megabytes above the
input. `--only '^(?!.*in R)'` skips R.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import memory
import numpy as np
import r_peers
import shrink_peers
import suite
from shrinkage_data import ESTIMATORS
from suite import best_of


class Workload(NamedTuple):
    estimator: str
    label: str = "alone"
    rows: int = 10**6
    # A function, or the name of an R package.
    peer: Callable | str | None = None
    target: int = 5

    @property
    def name(self):
        return f"{self.estimator}, {self.label}"


PAIRS = [
    Workload("scale_mixture", "ashr in R", peer="ashr", target=100),
    Workload("npmle", "mixsqp in R", 10**5, peer="mixsqp", target=50),
    Workload("normal", "NumPy", peer=shrink_peers.normal),
    Workload("beta_binomial", "SciPy on rows", peer=shrink_peers.beta_binomial_on_rows),
    Workload("beta_binomial", "SciPy on histograms", peer=shrink_peers.beta_binomial_on_histograms),
    Workload("gamma_poisson", "SciPy", peer=shrink_peers.gamma_poisson),
]
ALONE = [Workload(name) for name in dict.fromkeys(pair.estimator for pair in PAIRS)]


def compare(workload):
    estimator, make = ESTIMATORS[workload.estimator]
    data = make(workload.rows)
    if isinstance(workload.peer, str):
        seconds, (loglik, mean) = shrink_peers.in_r(workload.peer, *data)
        peer_time, fit, limit = 1000 * seconds, estimator(*data), 0.05
    else:
        peer_time, (loglik, mean, sd) = best_of(partial(workload.peer, *data))
        fit, limit = estimator(*data, method="ml"), 1e-3
        suite.require_agreement(workload.name, np.max(abs(fit.sd / sd - 1)), limit, "of an SD")
    gap = np.sqrt(np.mean((fit.mean - mean) ** 2) / np.mean(fit.sd**2))
    suite.require_agreement(workload.name, loglik - fit.loglik, 0.1, "in log-likelihood")
    suite.require_agreement(workload.name, gap, limit, "posterior SDs")

    row = {"workload": workload.name, "rows": f"{workload.rows:,}", "gap in SDs": gap}
    row |= {"loglik gain": fit.loglik - loglik, "peer": peer_time}
    for suffix, threads in [("", None), (", 1 thread", 1)]:
        time, _ = best_of(partial(estimator, *data, threads=threads))
        row |= {f"robbins{suffix}": time, f"ratio{suffix}": peer_time / time}
    return row | {"target": workload.target}


def time_and_peak(name, rows):
    estimator, make = ESTIMATORS[name]
    call = partial(estimator, *make(rows))
    used = memory.peak_of(call)[1]
    return best_of(call)[0], used


def scale_up(workload):
    row = {"estimator": workload.estimator}
    for power in (6, 7):
        measured = memory.in_fresh_process(time_and_peak, workload.estimator, 10**power)
        row[f"time, 1e{power}"], row[f"peak, 1e{power}"] = measured
    return row | {"time ratio": row["time, 1e7"] / row["time, 1e6"]}


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    rows, programs = [], []
    for pair in suite.chosen([] if options.alone else PAIRS, options.only):
        rows.append(suite.shown(compare(pair)))
        if isinstance(pair.peer, str):
            programs.append(r_peers.version(pair.peer))
    suite.heading("Shrinkage", __doc__, ["numpy", "scipy"], programs)
    suite.table(rows)
    suite.table(scale_up(workload) for workload in suite.chosen(ALONE, options.only))
