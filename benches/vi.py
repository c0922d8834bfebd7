"""Seconds for `fit_vi` and NumPyro's SVI to reach the same accuracy, and `fit_vi`'s peak memory.

Accuracy is the worst over the reference and the coefficients, against `fit_fb`: means within
0.15 SD and SDs within 15%. NumPyro has the same priors, a centred design, a mean-field normal guide
that starts at small SDs, and Adam with a decaying rate, in single precision. Its budget of steps is
doubled until it passes or takes 30 s, with whole-data steps and with minibatches of shuffled rows,
and only its best run counts, without compilation. Memory is the peak above the loaded frame, over
the frame's size, draws included.
"""

import re
import time

import memory
import numpy as np
import pandas as pd
import suite
import workloads

import robbins as rb

LIMIT = 0.15
MOST_SECONDS = 60


def worst_gap(means, sds, truth):
    shifts = abs(means - truth["estimate"]) / truth["sd"]
    return max(shifts.max(), abs(sds / truth["sd"] - 1).max())


def figures(fit):
    return pd.concat([fit.reference(), fit.coef()[1:]])


def run_numpyro(frame, steps, batch):
    """The seconds, and the means and SDs of the reference and the coefficients."""
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import SVI, Trace_ELBO, init_to_value
    from numpyro.infer.autoguide import AutoNormal

    frame = frame.sample(frac=1, random_state=1)
    columns = frame.filter(regex="^x").to_numpy()
    x, y, g = map(
        jax.numpy.asarray, (columns - columns.mean(axis=0), frame["y"].values, frame["g"].values)
    )
    groups, centre = int(g.max()) + 1, float(jax.scipy.special.logit(y.mean()))

    def model(x, y, g):
        reference = numpyro.sample("reference", dist.StudentT(3, centre, 2.5))
        tau = numpyro.sample("tau", dist.FoldedDistribution(dist.StudentT(3, 0, 1)))
        slopes = numpyro.sample("slopes", dist.Normal(0, 2.5).expand([x.shape[1]]).to_event(1))
        theta = numpyro.sample("theta", dist.Normal(reference, tau).expand([groups]).to_event(1))
        with numpyro.handlers.scale(scale=len(frame) / len(y)), numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.BernoulliLogits(theta[g] + x @ slopes), obs=y)

    start = {
        "reference": centre,
        "tau": 0.5,
        "slopes": np.zeros(x.shape[1]),
        "theta": np.full(groups, centre),
    }
    guide = AutoNormal(model, init_loc_fn=init_to_value(values=start), init_scale=0.01)
    svi = SVI(
        model, guide, numpyro.optim.Adam(lambda step: 0.1 * 1e-3 ** (step / steps)), Trace_ELBO()
    )
    state = svi.init(jax.random.PRNGKey(1), x[:batch], y[:batch], g[:batch])

    def climb(state, *data):
        def step(state, first):
            return svi.update(state, *(jax.lax.dynamic_slice_in_dim(d, first, batch) for d in data))

        return jax.lax.scan(step, state, np.arange(steps) % (len(frame) // batch) * batch)[0]

    compiled = jax.jit(climb).lower(state, x, y, g).compile()
    begun = time.perf_counter()
    fitted = svi.get_params(jax.block_until_ready(compiled(state, x, y, g)))
    seconds = time.perf_counter() - begun
    parts = [
        [fitted[f"{name}_auto_{part}"] for name in ("reference", "slopes")]
        for part in ("loc", "scale")
    ]
    return seconds, *map(np.hstack, parts)


def quickest_numpyro(frame, truth, batch):
    """The seconds and the gap of the first run that passes, or of the last that was tried."""
    steps, seconds, gap = 500, 0, np.inf
    while gap > LIMIT and seconds < MOST_SECONDS / 2:
        seconds, means, sds = run_numpyro(frame, steps, batch)
        gap = worst_gap(means, sds, truth)
        suite.shown({"batch": batch, "steps": steps, "seconds": seconds, "gap": gap})
        steps *= 2
    return seconds, gap


def speed(workload):
    frame = workload.load()
    truth = figures(rb.fit_fb(workload.model(frame), seed=1))
    milliseconds, fit = suite.best_of(lambda: rb.fit_vi(workload.model(frame), seed=1))
    ours = figures(fit)
    gap = worst_gap(ours["estimate"], ours["sd"], truth)
    suite.require_agreement(workload.name, gap, LIMIT, "of an SD")
    runs = [quickest_numpyro(frame, truth, batch) for batch in (len(frame), 62_500)]
    seconds, theirs = min(runs, key=lambda run: (max(run[1], LIMIT), run[0]))
    row = {"workload": workload.name, "robbins": milliseconds / 1000, "its gap": gap}
    return row | {
        "NumPyro": seconds,
        "NumPyro's gap": theirs,
        "ratio": 1000 * seconds / milliseconds,
    }


def peak_memory(index):
    workload = workloads.simulations(7)[index]
    frame = workload.load()
    start = time.perf_counter()
    _, peak = memory.peak_of(lambda: rb.fit_vi(workload.model(frame), seed=1).coef())
    size = frame.memory_usage().sum() / memory.MEGABYTE
    row = {"workload": workload.name, "seconds": time.perf_counter() - start, "frame, MB": size}
    return row | {"peak over frame": peak / size}


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("Variational inference", __doc__, ["numpyro", "jax"])
    suite.table(
        memory.in_fresh_process(peak_memory, k) for k in range(3) if re.search(only, "memory")
    )
    suite.table(
        speed(workload) for workload in workloads.simulations(6)[1:2] if re.search(only, "speed")
    )
