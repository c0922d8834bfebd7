"""Regenerates the posteriors in tests/expected from long CmdStan runs under the default priors."""

import json
import re
import sys
from pathlib import Path

import arviz
import chains
import numpy as np
import peers
import simulated
import suite
from design import Design
from workloads import CONTRACEPTION, GROUSETICKS, HIERARCHIES, Workload, public

FOLDER = Path(__file__).parents[1] / "tests/expected"
LEVELS_KEPT = 10
LEAST_ESS = 10_000

EPILEPSY = public(
    "epilepsy", "y ~ lbase + trt + period + (1 | subject)", "negative_binomial", "MASS::epil"
)
SLEEPSTUDY = public("sleepstudy", "Reaction ~ Days + (1 | Subject)", "gaussian", "lme4::sleepstudy")
MODULATED = Workload(
    "modulated",
    simulated.MODULATED_FORMULA,
    "gaussian",
    "simulated.modulated(1, 40, 25, 'gaussian')",
    lambda: simulated.modulated(1, 40, 25, "gaussian")[0],
)
FILES = {
    "posteriors.json": [CONTRACEPTION, GROUSETICKS, EPILEPSY, SLEEPSTUDY, MODULATED],
    "hierarchy_posteriors.json": HIERARCHIES,
}
# A dense metric for hundreds of effects would cost more than it saves.
SETTINGS = {
    "verbagg": {
        "metric": "diag_e",
        "iter_warmup": 1000,
        "iter_sampling": 10_000,
        "adapt_delta": 0.8,
    }
}


def digits(values, count):
    return np.vectorize(lambda value: float(f"{value:.{count}g}"))(values).tolist()


def summarise(values):
    values = values[..., :LEVELS_KEPT] if values.ndim == 3 else values
    lower, upper = np.quantile(values, [0.05, 0.95], axis=(0, 1))
    return {
        "mean": digits(values.mean(axis=(0, 1)), 6),
        "sd": digits(values.std(axis=(0, 1), ddof=1), 4),
        "q05": digits(lower, 5),
        "q95": digits(upper, 5),
        "mcse_mean": digits(arviz.mcse(values, method="mean"), 2),
        "mcse_sd": digits(arviz.mcse(values, method="sd"), 2),
    }


def posterior(workload):
    design = Design(workload, workload.load())
    settings = {
        "iter_warmup": 3000,
        "iter_sampling": 15_000,
        "metric": "dense_e",
        "adapt_delta": 0.9,
    }
    settings |= SETTINGS.get(workload.name, {})
    run = peers.run_cmdstan(design, workload.forms[0], seed=1, chains=4, **settings)
    ess = min(chains.smallest_ess(run.draws))
    if run.divergences or ess < LEAST_ESS:
        sys.exit(f"{workload.name}: {run.divergences} divergences and an ESS of {ess:.0f}")
    levels = {factor: labels[:LEVELS_KEPT].tolist() for factor, labels in design.levels.items()}
    return {
        "formula": workload.formula,
        "family": workload.family,
        "source": workload.source,
        "peer": peers.cmdstan_version(),
        "smallest_ess": round(ess),
        "levels": levels if workload in HIERARCHIES else levels[design.terms[0].name],
        "parameters": {name: summarise(values) for name, values in run.draws.items()},
    }


def store(path, name, entry):
    posteriors = json.loads(path.read_text()) if path.exists() else {}
    text = json.dumps(posteriors | {name: entry}, indent=1)
    # A list of numbers on one line keeps the file short.
    path.write_text(re.sub(r'\[\n[^"\]]*\]', lambda m: "".join(m[0].split()), text) + "\n")


if __name__ == "__main__":
    options = suite.parser(__doc__, timed=False).parse_args()
    for file, everything in FILES.items():
        for workload in suite.chosen(everything, options.only):
            store(FOLDER / file, workload.name, posterior(workload))
