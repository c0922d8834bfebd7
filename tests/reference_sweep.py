"""Checks every case in a folder of peers' fits: `reference_sweep.py FOLDER`."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
import shrinkage_cases
from peer_fits import gaps, is_within_limits, model_of, variational_gaps

import robbins as rb


def check_model(case, frame):
    found, model = gaps(case, frame), model_of(case, frame)
    groups = max((size for _, size in model._core.groupings()), default=0)
    if case["family"] in ("gaussian", "bernoulli", "poisson") and groups >= 20:
        found |= variational_gaps(model)
    return is_within_limits(found), found


def check_shrinkage(case, frame):
    """Shows the gaps that are over their limits, or else the one that comes nearest."""
    found = shrinkage_cases.gaps(case, frame)
    failed = [name for name, (gap, limit) in found.items() if not gap <= limit]
    worst = max(found, key=lambda name: found[name][0] / found[name][1])
    return not failed, {name: found[name][0] for name in failed or [worst]}


def sweep(folder, check):
    for case in json.loads((folder / "cases.json").read_text()):
        try:
            passed, found = check(case, pd.read_csv(folder / case["data"]))
            figures = "  ".join(f"{name} {gap:.1e}" for name, gap in found.items())
        except rb.RobbinsError as error:
            passed, figures = False, repr(error)
        print(f"{'ok  ' if passed else 'FAIL'} {case['name']:34} {figures}")
        yield passed


def main(folder):
    warnings.simplefilter("ignore", rb.BoundaryWarning)
    outcomes = [
        *sweep(folder, check_model),
        *sweep(folder / "shrinkage", check_shrinkage),
    ]
    print(f"reference: {sum(outcomes)} passed, {outcomes.count(False)} failed")
    return not (outcomes and all(outcomes))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
