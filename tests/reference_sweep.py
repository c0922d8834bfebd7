"""Checks every supported case in a folder of peers' fits: `reference_sweep.py FOLDER`."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd

import robbins as rb
from peer_fits import gaps, is_within_limits

FEATURES = {"intercept"}


def main(folder):
    cases = json.loads((folder / "cases.json").read_text())
    outcomes = []
    for case in (case for case in cases if case["feature"] in FEATURES):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rb.BoundaryWarning)
            found = gaps(case, pd.read_csv(folder / case["data"]))
        outcomes.append(is_within_limits(found))
        figures = "  ".join(f"{name} {gap:.1e}" for name, gap in found.items())
        print(f"{'ok  ' if outcomes[-1] else 'FAIL'} {case['name']:30} {figures}")
    print(f"reference: {sum(outcomes)} passed, {outcomes.count(False)} failed")
    return not (outcomes and all(outcomes))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
