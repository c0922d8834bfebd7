"""How often `fit_auto` chooses as `compare` would, and how near `recommend` gets FB's time."""

import argparse
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import simulated
import varied_models

import robbins as rb

# The thresholds were set on seeds below this.
FIRST_SEED = 10_000
DRAWS = 2500
LARGE = [
    ("gaussian", "(1 | g)", 2000, 50),
    ("gaussian", "(1 + x0 | g)", 500, 40),
    ("bernoulli", "(1 | g)", 2000, 5),
    ("poisson", "(1 | g)", 200, 500),
    ("negative_binomial", "(1 + x0 | g)", 200, 50),
]


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def costs(model):
    """On one thread, FB's time over its estimate, and the time of the advice over FB's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rb.RobbinsWarning)
        advice, advising = timed(rb.recommend, rb.fit_eb(model, threads=1))
        _, sampling = timed(rb.fit_fb, model, seed=1, threads=1)
    return sampling / advice.evidence.fb_seconds, advising / sampling


def measure(seed):
    try:
        description, model = varied_models.simulate(seed)
    except rb.IdentifiabilityError:
        return None
    return description, varied_models.trial(model, DRAWS), costs(model) if seed % 4 == 0 else None


def measure_large(workload):
    family, term, groups, rows = workload
    frame = simulated.additive(1, groups, rows, family, covariates=3)
    return costs(rb.Model(f"y ~ x0 + x1 + x2 + {term}", frame, family=family))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=500)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_known_args()[0].models)
    with ProcessPoolExecutor() as pool:
        results = [result for result in pool.map(measure, seeds) if result]
        large = list(pool.map(measure_large, LARGE))

    print(f"{len(results)} models; {len(seeds) - len(results)} more were not identified")
    counts = Counter(trial for _, trial, _ in results)
    for suffices, title in (False, "differs materially"), (True, "suffices"):
        chosen, total = counts[True, suffices], counts[True, suffices] + counts[False, suffices]
        print(f"EB {title} in {total}, and was chosen in {chosen} ({chosen / max(total, 1):.1%})")
    for description, trial, _ in results:
        if trial.chose_eb and not trial.eb_suffices:
            print(f"  wrongly chosen for {description}")

    small = np.array([cost for *_, cost in results if cost])
    titles = "FB's time over its estimate", "The advice's time over FB's"
    for title, ratios, others in zip(titles, small.T, np.transpose(large), strict=True):
        print(f"{title}, on {len(ratios)} of them: 5%, 50% and 95% points", end=" ")
        print(f"{np.quantile(ratios, [0.05, 0.5, 0.95]).round(2)}; large models {others.round(2)}")
    wrong, right = counts[True, False], counts[True, True]
    if wrong >= 0.05 * (wrong + counts[False, False]) or right <= 4 * counts[False, True]:
        raise SystemExit("the targets are under 5% and over 80%")


if __name__ == "__main__":
    main()
