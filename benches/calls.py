"""Milliseconds for every public call at three sizes, and what the second thread gains.

The data are Poisson counts with ten covariates and 100 rows a group. A time is the best of a
quarter of a second of calls. The gain, of two threads over one, is at the largest size, where that
takes over 100 ms. It is also given for `fit_eb` on large data of other shapes.
"""

import re
import tempfile
import warnings
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
import simulated
import suite
import unseen
import workloads

import robbins as rb

SIZES = [200, 100_000, 1_000_000]


class Setting:
    """The inputs of the calls, each made on first use."""

    def __init__(self, rows, threads, folder):
        self.frame = simulated.additive(1, max(rows // 100, 10), min(rows // 10, 100), "poisson")
        self.threads, self.path = {"threads": threads}, Path(folder, f"{rows}-{threads}")

    def build(self, frame, family="poisson"):
        return rb.Model(simulated.ADDITIVE_FORMULA, frame, family, **self.threads)

    polars = cached_property(lambda s: pl.from_pandas(s.frame))
    text = cached_property(lambda s: s.frame.assign(g=s.frame.g.map("site {}".format)))
    arrays = cached_property(
        lambda s: (s.frame.y, s.frame.filter(like="x").to_numpy().copy(), s.frame.g)
    )
    model = cached_property(lambda s: s.build(s.frame))
    gaussian = cached_property(lambda s: s.build(s.frame, "gaussian"))
    eb = cached_property(lambda s: rb.fit_eb(s.model, **s.threads))
    fb = cached_property(lambda s: rb.fit_fb(s.model, seed=1, **s.threads))
    noise = cached_property(lambda s: np.exp(0.3 * s.frame.x1.to_numpy()))

    @cached_property
    def saved(self):
        self.eb.save(self.path)
        return self.path


# Each call, with the power of ten of the most rows that it is given.
CALLS = {
    "Model, pandas": (lambda s: s.build(s.frame), 6),
    "Model, pandas with text labels": (lambda s: s.build(s.text), 6),
    "Model, polars": (lambda s: s.build(s.polars), 6),
    "Model.from_arrays": (lambda s: rb.Model.from_arrays(*s.arrays, "poisson", **s.threads), 6),
    "frame to coef(), EB": (lambda s: rb.fit_eb(s.build(s.frame), **s.threads).coef(), 6),
    "fit_eb": (lambda s: rb.fit_eb(s.model, **s.threads), 6),
    "fit_eb, Gaussian": (lambda s: rb.fit_eb(s.gaussian, **s.threads), 6),
    "fit_fb": (lambda s: rb.fit_fb(s.model, seed=1, **s.threads), 5),
    "fit_fb, Gaussian": (lambda s: rb.fit_fb(s.gaussian, seed=1, **s.threads), 6),
    "fit_vi": (lambda s: rb.fit_vi(s.model, seed=1, **s.threads), 6),
    "fit_auto": (lambda s: rb.fit_auto(s.model, seed=1, **s.threads), 5),
    "recommend": (lambda s: rb.recommend(s.eb), 6),
    "compare": (lambda s: rb.compare(s.eb, s.fb), 5),
    "calibrate, 20 replicates": (lambda s: rb.calibrate(s.eb, 20, seed=1, **s.threads), 5),
    "eb.summary": (lambda s: s.eb.summary(), 6),
    "eb.groups": (lambda s: s.eb.groups(), 6),
    "eb.predict": (lambda s: s.eb.predict(s.frame), 6),
    "eb.predict, observations": (lambda s: s.eb.predict(s.frame, "observation"), 6),
    "eb.ranks": (lambda s: s.eb.ranks(), 6),
    "eb.sample": (lambda s: s.eb.sample(seed=1), 5),
    "eb.profile": (lambda s: s.eb.profile(), 5),
    "eb.residuals": (lambda s: s.eb.residuals(seed=1), 6),
    "eb.simulate, 20 draws": (lambda s: s.eb.simulate(20, seed=1), 6),
    "eb.save": (lambda s: s.eb.save(s.saved), 6),
    "load": (lambda s: rb.load(s.saved, **s.threads), 6),
    "fb.summary": (lambda s: s.fb.summary(), 5),
    "fb.groups": (lambda s: s.fb.groups(), 5),
    "fb.ranks": (lambda s: s.fb.ranks(), 5),
    "fb.predict, 10,000 rows": (lambda s: s.fb.predict(s.frame[:10_000]), 5),
    "fb.loo": (lambda s: s.fb.loo(), 5),
    "shrink.npmle": (lambda s: rb.shrink.npmle(2 * s.frame.x0, s.noise, **s.threads), 6),
    "shrink.scale_mixture": (
        lambda s: rb.shrink.scale_mixture(2 * s.frame.x0, s.noise, **s.threads),
        6,
    ),
}


def milliseconds(call, setting):
    first = suite.best_of(lambda: call(setting), 1e-9)[0]
    return first if first > 2500 else min(first, suite.best_of(lambda: call(setting), 0.25)[0])


def measure(name, settings):
    call, exponent = CALLS[name]
    sizes = [rows for rows in SIZES if rows <= 10**exponent]
    times = {rows: milliseconds(call, settings[rows, 2]) for rows in sizes}
    row = {"call": name} | {f"{rows:,} rows": times.get(rows, "") for rows in SIZES}
    gain = milliseconds(call, settings[sizes[-1], 1]) / times[sizes[-1]]
    return suite.shown(row | {"gain": gain if times[sizes[-1]] > 100 else ""})


def gain_on(workload):
    model = workload.model(workload.load())
    one, two = (suite.best_of(partial(rb.fit_eb, model, threads=n), 5)[0] for n in (1, 2))
    return suite.shown({"fit_eb": workload.name, "rows": model.rows, "ms": two, "gain": one / two})


def gradient_cost(family, groups):
    """Nanoseconds a row: the time of extra NUTS draws on one thread, over their gradients."""
    model = rb.Model(simulated.ADDITIVE_FORMULA, simulated.additive(1, groups, 100, family), family)

    def run(draws):
        options = {"chains": 1, "warmup": 30, "sampler": "nuts", "seed": 1, "threads": 1}
        time, fit = suite.best_of(lambda: rb.fit_fb(model, draws=draws, **options), 0.3)
        return np.array([1e6 * time, draws * fit.diagnostics.chains["steps"].item()])

    time, gradients = run(20 + 400_000 // (groups + 100) // 2) - run(20)
    return time / gradients / model.rows


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("Every call", __doc__, ["pandas", "polars"])
    warnings.simplefilter("ignore", rb.RobbinsWarning)
    with tempfile.TemporaryDirectory() as folder:
        settings = {(rows, n): Setting(rows, n, folder) for rows in SIZES for n in (1, 2)}
        suite.table(measure(name, settings) for name in CALLS if re.search(only, name))
    suite.table(
        {"gradient, ns a row": family}
        | {f"{100 * groups:,} rows": gradient_cost(family, groups) for groups in (20, 1000, 10_000)}
        for family in ("bernoulli", "poisson")
        if re.search(only, "gradient")
    )
    shapes = unseen.shapes(300_000, ["bernoulli"])
    large = [*workloads.slopes_and_crossed(6)[::2], shapes[0], shapes[4]]
    suite.table(gain_on(workload) for workload in large if re.search(only, "shapes"))
