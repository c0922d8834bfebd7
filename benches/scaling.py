"""The cost of ten times the rows, the groups or the draws, as a multiple of the cost before.

The base is 100,000 rows in 1,000 groups with ten covariates, and 4 chains of 1,000 draws. A run is
`Model`, the fit and its tables, in a fresh process. Time is the best of its repeats, and memory is
the first one's peak above the loaded frame.
"""

import re
import time

import memory
import simulated
import suite

import robbins as rb

# The groups, the rows in each, and the draws in a chain.
SIZES = {
    "base": (1000, 100, 1000),
    "rows": (1000, 1000, 1000),
    "rows and groups": (10_000, 100, 1000),
    "draws": (1000, 100, 10_000),
    "100 times the rows": (10_000, 1000, 1000),
}


def cost(family, method, size):
    *shape, draws = SIZES[size]
    frame = simulated.additive(1, *shape, family)

    def run():
        model = rb.Model(simulated.ADDITIVE_FORMULA, frame, family)
        fit = rb.fit_eb(model) if method == "EB" else rb.fit_fb(model, draws=draws, seed=1)
        return fit.coef(), fit.groups()

    start = time.perf_counter()
    _, megabytes = memory.peak_of(run)
    seconds = time.perf_counter() - start
    return min(seconds, suite.best_of(run)[0] / 1000) if seconds < 2 else seconds, megabytes


def measure(family, method):
    sizes = [
        size for size in SIZES if size != ("draws" if method == "EB" else "100 times the rows")
    ]
    base, *others = (memory.in_fresh_process(cost, family, method, size) for size in sizes)
    row = {"family": family, "fit": method, "seconds": base[0], "MB": base[1]}
    for size, (seconds, megabytes) in zip(sizes[1:], others, strict=True):
        row[f"{size}: time, memory"] = f"{seconds / base[0]:.1f}, {megabytes / base[1]:.1f}"
    return suite.shown(row)


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("Scaling", __doc__, ["pandas"])
    cases = [(family, method) for method in ("FB", "EB") for family in ("gaussian", "poisson")]
    suite.table(measure(*case) for case in cases if re.search(only, " ".join(case)))
