"""Simulation-based calibration of the sampler, for every family and structure."""

import sys

import suite
from sampler_cases import CASES

import robbins as rb


def main():
    parser = suite.parser(__doc__, timed=False)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    limit = 0.01 / len(CASES)
    method = (
        f"{arguments.replicates:,} replicates a model. Each p-value is corrected for the model's "
        f"quantities, and must be above {limit:.1e}, which is 0.01 over the number of models."
    )
    suite.heading("Calibration of the sampler", method, [])
    rows = []
    for case in suite.chosen(CASES, arguments.only):
        result = rb.calibrate_sampler(case.model(), arguments.replicates, arguments.seed)
        row = {
            "model": case.name,
            "p": result.p_value,
            "worst quantity": result.p_values.idxmin(),
            "failed fits": len(result.failures),
            "notes": "; ".join(result.notes),
        }
        rows.append(suite.shown(row))
    suite.table(rows)
    if failed := [row["model"] for row in rows if row["p"] < limit or row["failed fits"]]:
        sys.exit(f"not calibrated: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
