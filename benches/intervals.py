"""Coverage of empirical Bayes intervals over a grid of designs, and what a bootstrap costs."""

import itertools
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import suite
from coverage_grid import coverage, data_set

import robbins as rb

FAMILIES = ["gaussian", "bernoulli", "poisson", "negative_binomial"]
KINDS = ["anchors", "slope", "theta_ref"]
DATA_SETS = 2000
DEFAULT = partial(rb.fit_eb, threads=1)
BOOTSTRAP = partial(rb.fit_eb, correction="bootstrap", replicates=100, threads=1)
FULL = partial(rb.fit_fb, chains=2, draws=500, seed=1, threads=1)


def measured(cells, data_sets, fit):
    with ProcessPoolExecutor() as pool:
        found = pool.map(partial(coverage, replicates=data_sets, fit=fit), cells)
        return dict(zip(cells, found, strict=True))


def worst(found, name):
    for family in FAMILIES:
        own = {cell: values for cell, values in found.items() if cell[0] == family}
        lowest = np.min(list(own.values()), axis=0)
        cell = min(own, key=lambda cell: min(own[cell]))
        figures = dict(zip(KINDS, lowest, strict=True))
        yield {"intervals": name, "family": family, **figures, "worst groups, rows, tau": cell[1:]}


def grid():
    cells = list(itertools.product(FAMILIES, [8, 30, 200], [2, 10, 50], [0.25, 0.75, 1.5]))
    default = measured(cells, DATA_SETS, DEFAULT)
    # The bootstrap only ever widens, so where the default covers it does too.
    bootstrap = {cell: values for cell, values in default.items() if cell[2] >= 10}
    short = [cell for cell, values in bootstrap.items() if min(values) < 0.93]
    bootstrap |= measured(short, DATA_SETS, BOOTSTRAP)
    suite.table([*worst(default, "default"), *worst(bootstrap, "bootstrap, at least")])


def advised(model):
    return rb.recommend(DEFAULT(model)).method == "fb"


def large_tau():
    cells = list(itertools.product(FAMILIES[1:3], [8, 50], [2, 10], [3.0]))
    eb, fb = measured(cells, 400, DEFAULT), measured(cells, 400, FULL)
    for cell in cells:
        random = np.random.RandomState(1)
        share = np.mean([advised(data_set(random, *cell)[0]) for _ in range(100)])
        yield {"cell": cell, "EB": min(eb[cell]), "FB": min(fb[cell]), "FB advised": share}


def costs():
    for cell in itertools.product(FAMILIES, [20, 200], [20], [0.75]):
        cold, _ = suite.best_of(partial(rb.fit_eb, data_set(np.random.RandomState(1), *cell)[0]))
        model, _ = data_set(np.random.RandomState(1), *cell)
        total, _ = suite.best_of(partial(rb.fit_eb, model, correction="bootstrap"))
        yield {"cell": cell, "one fit": cold, "1,000 refits": total, "in cold fits": total / cold}


if __name__ == "__main__":
    warnings.simplefilter("ignore", rb.RobbinsWarning)
    only = suite.parser(__doc__, timed=False).parse_args().only
    method = (
        f"95% intervals; {DATA_SETS:,} data sets a cell; times in ms, without building a model."
    )
    suite.heading("Coverage", method, [])
    if re.search(only, "grid"):
        grid()
    if re.search(only, "large_tau"):
        suite.table(large_tau())
    if re.search(only, "costs"):
        suite.table(costs())
