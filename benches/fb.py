"""Effective draws a second at the worst parameter, against CmdStan and nutpie.

ArviZ computes the lower of the bulk and tail ESS of the reference, the coefficients, the scales and
every group's theta. Runs under a second are repeated, and the median time counts. robbins is timed
over the whole `fit_fb` call of 4 chains of 1,000 draws. The peers get the same priors, a whitened
design, their default warm-up and one chain of 1,000 draws a core (4 at most); their compilation,
and CmdStan's reading and parsing, are left out. CmdStan uses its fused GLM functions, and nutpie
runs PyMC's numba code. Small workloads run centred and non-centred; those from 10,000 rows run only
centred, the better form there, unless `--every-form` is given. The gap is the largest between
robbins' posterior means and the best peer's, in Monte Carlo errors.
"""

import chains
import peers
import suite
import unseen
import workloads
from design import Design

import robbins as rb

SEED = 1
# The largest of a few thousand standard normal gaps is near 3.7, and the errors are estimates.
GAP_LIMIT = 5.5


def run_robbins(workload, frame):
    model = workload.model(frame)
    seconds, fit = suite.median_of(lambda: rb.fit_fb(model, chains=4, draws=1000, seed=SEED))
    return fit.draws, seconds


def rates(workload, sampler, draws, seconds, divergences=None):
    bulk, tail = chains.smallest_ess(draws)
    row = {
        "workload": workload.name,
        "sampler": sampler,
        "seconds": seconds,
        "bulk ESS": bulk,
        "tail ESS": tail,
        "ESS/s": min(bulk, tail) / seconds,
        "divergences": divergences,
    }
    return suite.shown(row)


def bulk_rate(row):
    return row["bulk ESS"] / row["seconds"]


def measure_peers(workload, frame, options):
    """Each run's row of the table, and its draws."""
    design = Design(workload, frame)
    for centred in [True, False] if options.every_form else workload.forms:
        for peer, run in peers.run_all(design, centred, SEED, workload.brief, options.peers):
            sampler = f"{peer}, {'centred' if centred else 'non-centred'}"
            yield rates(workload, sampler, run.draws, run.seconds, run.divergences), run.draws


def measure(workload, options, target):
    """The workload's row of the summary, and one row for each sampler."""
    frame = workload.load()
    draws, seconds = run_robbins(workload, frame)
    ours = rates(workload, "robbins", draws, seconds)
    if options.alone:
        return None, [ours]
    runs = list(measure_peers(workload, frame, options))
    best, best_draws = max(runs, key=lambda run: run[0]["ESS/s"])

    gap = chains.largest_gap(draws, best_draws)
    suite.require_agreement(workload.name, gap, GAP_LIMIT, "Monte Carlo errors")
    summary = {
        "workload": workload.name,
        "gap": gap,
        "seconds": seconds,
        "ESS/s": ours["ESS/s"],
        "best peer": best["sampler"],
        "its ESS/s": best["ESS/s"],
        "ratio": ours["ESS/s"] / best["ESS/s"],
        "in bulk ESS": bulk_rate(ours) / max(bulk_rate(row) for row, _ in runs),
        "target": target,
    }
    return suite.shown(summary), [ours, *(row for row, _ in runs)]


def main(title, method, everything, target):
    parser = suite.parser(method)
    parser.add_argument("--every-form", action="store_true", help="run both parametrisations")
    parser.add_argument("--peers", default="", metavar="REGEX", help="the samplers to run")
    options = parser.parse_args()
    suite.heading(title, method, ["nutpie", "pymc", "arviz"], [peers.cmdstan_version()])
    results = [measure(each, options, target) for each in suite.chosen(everything, options.only)]
    if not options.alone:
        suite.table(summary for summary, _ in results)
    suite.table(row for _, rows in results for row in rows)


if __name__ == "__main__":
    main(
        "Full Bayes",
        __doc__,
        workloads.REAL + unseen.ONE_GROUPING + workloads.simulations(5),
        target=30,
    )
