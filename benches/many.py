"""Fits a second of `fit_many`, against a loop over glmm in one process for each core.

Both go from the data to every coefficient with its standard error, after the first models'
coefficients are checked under glmm's criterion. glmm gets its data split beforehand, integer
labels, and a tenth of the models. "glmm lean" skips the tests that its defaults include.
"""

import os
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import batches
import glmm
import memory
import numpy as np
import suite
from eb import GLMM_FAMILIES, largest_gap

import robbins as rb

CORES = os.cpu_count()
TERMS = "x + (1 | donor)"


@dataclass
class Pipeline:
    name: str
    count: int

    def __post_init__(self):
        if self.name == "bernoulli":
            self.frame = batches.experiments(self.count, 1000, 20)
            self.frame["trial"] = self.frame["trial"].str[1:].astype(int)
            self.formula, self.split = f"y ~ {TERMS}", {"by": "trial"}
        else:
            self.frame = batches.design(200, 40).assign(donor=np.arange(200) % 40)
            matrix = batches.genes(self.count, self.name, 200, 40)
            self.formula, self.split = f"~ {TERMS}", {"outcomes": matrix}

    def fit(self, **options):
        return rb.fit_many(self.formula, self.frame, self.name, **self.split, **options).coef()

    def frames(self, count):
        if "by" in self.split:
            first = self.frame[self.frame["trial"] < count]
            return [own[["y", "x", "donor"]] for _, own in first.groupby("trial")]
        shared = self.frame[["x", "donor"]]
        return [shared.assign(y=column) for column in self.split["outcomes"].T[:count]]


def glmm_loop(family, options, frames):
    """The seconds that the fits take."""
    start = time.perf_counter()
    for frame in frames:
        glmm.fit(frame, f"y ~ {TERMS}", GLMM_FAMILIES[family], **options)
    return time.perf_counter() - start


def glmm_rate(pipeline, **options):
    frames = pipeline.frames(pipeline.count // 10)
    shares = [frames[k::CORES] for k in range(CORES)]
    with ProcessPoolExecutor(CORES, initializer=warnings.simplefilter, initargs=["ignore"]) as pool:
        loop = partial(glmm_loop, pipeline.name, options)
        return len(frames) / min(max(pool.map(loop, shares)) for _ in range(2))


def measure(name, count):
    pipeline = Pipeline(name, count)
    coef = pipeline.fit(method="reml" if name == "gaussian" else "ml").set_index(["model", "term"])
    for model, frame in enumerate(pipeline.frames(20)):
        gap = largest_gap(coef.loc[model], glmm.fit(frame, f"y ~ {TERMS}", GLMM_FAMILIES[name]))
        suite.require_agreement(name, gap, 0.02, "standard errors")
    theirs, lean = glmm_rate(pipeline), glmm_rate(pipeline, satterthwaite=False, anova_test="Wald")
    one, every = (
        1000 * count / suite.best_of(partial(pipeline.fit, threads=n))[0] for n in (1, None)
    )
    row = {"family": name, "models": count, "glmm": theirs, "glmm lean": lean, "robbins": every}
    return row | {
        "ratio": every / theirs,
        "ratio to lean": every / lean,
        "over 1 thread": every / one,
    }


def peak_memory(count):
    pipeline = Pipeline("gaussian", count)
    Pipeline("gaussian", 2).fit()
    batch, peak = memory.peak_of(
        partial(rb.fit_many, pipeline.formula, pipeline.frame, **pipeline.split)
    )
    tables = batch.status, batch.reference(), batch.coef(), batch.coef(slot="sigma"), batch.scales()
    size = sum(table.memory_usage(deep=True).sum() for table in tables) / memory.MEGABYTE
    return {"models": count, "peak MB above the input": peak, "MB of tables": size}


def on_dask():
    """A job of about a minute, on a cluster that has started already."""
    from distributed import Client

    small = Pipeline("negative_binomial", 200)
    options = {"fit": "fb", "seed": 1}
    pipeline = Pipeline(
        small.name, int(200 * 60_000 / suite.best_of(partial(small.fit, **options))[0])
    )
    local, _ = suite.best_of(partial(pipeline.fit, **options))
    with Client(host="127.0.0.1", dashboard_address=None) as client:
        spread, _ = suite.best_of(lambda: pipeline.fit(client=client, **options).compute())
    return {"models": pipeline.count, "local, s": local / 1000, "Dask, s": spread / 1000}


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("Many models", __doc__, ["glmm", "dask"])
    warnings.simplefilter("ignore")
    sizes = {"gaussian": 20_000, "negative_binomial": 20_000, "bernoulli": 5_000}
    suite.table(suite.shown(measure(*case)) for case in sizes.items() if re.search(only, case[0]))
    counts = (2_000, 20_000, 200_000) if re.search(only, "memory") else ()
    suite.table(memory.in_fresh_process(peak_memory, count) for count in counts)
    suite.table([on_dask()] if re.search(only, "dask") else [])
