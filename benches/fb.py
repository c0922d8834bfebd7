"""Effective draws a second at the worst parameter, against CmdStan and nutpie.

ArviZ computes the ESS of the reference, the coefficients, the scales and every group's theta.
robbins is timed over the whole `fit_fb` call of 4 chains of 1,000 draws. The peers get the same
priors, a whitened design, their default warm-up and one chain of 1,000 draws a core (4 at most);
their compilation, and CmdStan's reading and parsing, are left out. CmdStan uses its fused GLM
functions, and nutpie runs PyMC's numba code. Small workloads run centred and non-centred; those
from 10,000 rows run only centred, the better form there, unless `--every-form` is given. The gap
is the largest between robbins' posterior means and the best peer's, in Monte Carlo errors.
"""

import time

import chains
import peers
import suite
import workloads
from design import Design

import robbins as rb

SEED = 1
# The largest of a few thousand standard normal gaps is near 3.7, and the errors are estimates.
GAP_LIMIT = 5.5


def run_robbins(workload, frame):
    model = rb.Model(workload.formula, frame, family=workload.family)
    start = time.perf_counter()
    fit = rb.fit_fb(model, chains=4, draws=1000, seed=SEED)
    return fit.draws, time.perf_counter() - start


def rates(workload, sampler, draws, seconds, divergences=None):
    bulk, tail = chains.smallest_ess(draws)
    return {
        "workload": workload.name,
        "sampler": sampler,
        "seconds": seconds,
        "bulk ESS": bulk,
        "bulk/s": bulk / seconds,
        "tail/s": tail / seconds,
        "divergences": divergences,
    }


def measure_peers(workload, frame, every_form):
    """Each run's row of the table, and its draws."""
    design = Design(workload, frame)
    for centred in [True, False] if every_form or len(frame) < 10_000 else [True]:
        for peer, run in peers.run_all(design, centred, SEED):
            sampler = f"{peer}, {'centred' if centred else 'non-centred'}"
            yield rates(workload, sampler, run.draws, run.seconds, run.divergences), run.draws


def measure(workload, every_form):
    """The workload's row of the summary, and one row for each sampler."""
    frame = workload.load()
    draws, seconds = run_robbins(workload, frame)
    ours = rates(workload, "robbins", draws, seconds)
    runs = list(measure_peers(workload, frame, every_form))
    best, best_draws = max(runs, key=lambda run: run[0]["bulk/s"])

    gap = chains.largest_gap(draws, best_draws)
    suite.require_agreement(workload.name, gap, GAP_LIMIT, "Monte Carlo errors")
    summary = {
        "workload": workload.name,
        "gap": gap,
        "robbins bulk/s": ours["bulk/s"],
        "best peer": best["sampler"],
        "its bulk/s": best["bulk/s"],
        "bulk ratio": ours["bulk/s"] / best["bulk/s"],
        "tail ratio": ours["tail/s"] / max(row["tail/s"] for row, _ in runs),
        "target": 30,
    }
    return summary, [ours, *(row for row, _ in runs)]


if __name__ == "__main__":
    parser = suite.parser(__doc__)
    parser.add_argument("--every-form", action="store_true", help="never skip the non-centred form")
    options = parser.parse_args()
    suite.heading("Full Bayes", __doc__, ["nutpie", "pymc", "arviz"], [peers.cmdstan_version()])
    everything = workloads.REAL + workloads.simulations(5)
    results = [measure(each, options.every_form) for each in suite.chosen(everything, options.only)]
    suite.table(summary for summary, _ in results)
    suite.table(row for _, rows in results for row in rows)
