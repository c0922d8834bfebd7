"""Times PSIS-LOO and the convergence diagnostics beside ArviZ's, on the same draws."""

from typing import NamedTuple

import arviz
import numpy as np
import simulated
import suite

import robbins as rb
from robbins import _core


class Workload(NamedTuple):
    family: str
    groups: int
    rows: int

    @property
    def name(self):
        return f"{self.family}, {self.groups * self.rows:,} rows in {self.groups} groups"


WORKLOADS = [
    Workload("gaussian", 500, 10),
    Workload("bernoulli", 100, 50),
    Workload("negative_binomial", 100, 20),
]


def fit(workload):
    frame = simulated.additive(1, workload.groups, workload.rows, workload.family, covariates=4)
    return rb.fit_fb(rb.Model("y ~ x0 + x1 + x2 + x3 + (1 | g)", frame, workload.family), seed=1)


def loo(fb, data):
    """Our call, and ArviZ's with the same figures. It is handed the log densities; we find them."""

    def theirs():
        result = arviz.loo(data, pointwise=True)
        return np.c_[result.elpd_i, result.pareto_k]

    return lambda: fb.loo().pointwise[["elpd", "pareto_k"]].to_numpy(), theirs


def diagnostics(fb, data):
    by_parameter = [np.moveaxis(np.atleast_3d(draws), 2, 0) for draws in fb.draws.values()]
    stacked = np.ascontiguousarray(np.concatenate(by_parameter))

    def theirs():
        tail = arviz.ess(data, method="tail", prob=(0.05, 0.95))
        results = arviz.rhat(data), arviz.ess(data, method="bulk"), tail
        return np.transpose([np.hstack([one[name].values for name in fb.draws]) for one in results])

    return lambda: _core.mixing(stacked, None), theirs


def measure(workload, alone):
    fb = fit(workload)
    data = fb.to_arviz(log_likelihood=not alone)
    for task, calls in ("LOO", loo), ("R-hat and ESS", diagnostics):
        ours, theirs = calls(fb, data)
        row = {"workload": workload.name, "task": task}
        row["robbins, ms"], answer = suite.best_of(ours)
        if not alone:
            row["ArviZ, ms"], expected = suite.best_of(theirs)
            gap = np.max(np.abs(answer - expected) / np.maximum(1, np.abs(expected)))
            suite.require_agreement(f"{workload.name}, {task}", gap, 1e-6, "of their size")
            row |= {"times faster": row["ArviZ, ms"] / row["robbins, ms"], "largest gap": gap}
        yield suite.shown(row)


def main():
    arguments = suite.parser(__doc__).parse_args()
    method = (
        "4 chains of 1,000 draws; the best of two seconds' calls. The target is 10 times faster."
    )
    suite.heading("Model checks", method, ["arviz"])
    chosen = suite.chosen(WORKLOADS, arguments.only)
    suite.table([row for workload in chosen for row in measure(workload, arguments.alone)])


if __name__ == "__main__":
    main()
