"""The other samplers, on one design. Their times leave out compilation and reading results."""

import logging
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cmdstanpy
import numpy as np
import nutpie
import pymc_model
import suite
from design import SHAPE_PRIORS

# With one chain a core, further chains would add as much time as they add effective draws.
CHAINS = min(4, os.cpu_count())
STAN_FAMILIES = [
    "gaussian",
    "bernoulli",
    "poisson",
    "negative_binomial",
    "student_t",
    "zero_inflated_negative_binomial",
]
# A brief run keeps the default share of warm-up. It starts near the answer and learns its metric
# early, or else the first costly iterations would be most of the time.
BRIEF_CMDSTAN = {
    "iter_warmup": 500,
    "iter_sampling": 500,
    "inits": 0.2,
    "adapt_init_phase": 10,
    "adapt_metric_window": 10,
}

cmdstanpy.utils.get_logger().setLevel(logging.ERROR)


@dataclass(frozen=True)
class Run:
    draws: dict[str, np.ndarray]
    seconds: float
    divergences: int


def cmdstan_version():
    return "CmdStan {}.{}".format(*cmdstanpy.cmdstan_version())


@cache
def stan_program():
    # CmdStan builds beside the source, so a copy in the environment keeps the checkout clean.
    # It is rebuilt whenever the copy is newer.
    text = (Path(__file__).parent / "stan/hierarchy.stan").read_text()
    source = Path(sys.prefix, "hierarchy.stan")
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return cmdstanpy.CmdStanModel(
        stan_file=source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )


def stan_data(design, centred):
    priors = [SHAPE_PRIORS[slot] for slot in design.others if slot != "sigma"]
    return {
        "family": STAN_FAMILIES.index(design.family) + 1,
        "centred": int(centred),
        "rows": len(design.frame),
        "columns": design.white.shape[1],
        "outcomes": len(design.outcomes),
        "measured": design.y if design.measured else [],
        "counted": [] if design.measured else design.y[0],
        "white": design.white,
        "centre": design.centre,
        "others": len(design.others),
        "varying": len(design.covariates),
        "covariate": [design.scaled(name) for name in design.covariates],
        "shapes": len(priors),
        "shape_prior": np.array(priors),
        "terms": len(design.terms),
        "grouped": len(design.grouped),
        "anchored": design.anchored,
        "basis": design.splines.shape[1],
        "paired": int(design.paired),
        "first": [term.span.start + 1 for term in design.terms],
        "last": [term.span.stop for term in design.terms],
        "group": [term.span.start + term.codes + 1 for term in design.grouped],
        "slope_column": [design.scaled(design.slope)] if design.slope else [],
        "splines": design.splines,
        "modulations": len(design.modulations),
        "modulated": [design.scaled(name) for _, name, _ in design.modulations],
        "powers": [power for _, _, power in design.modulations],
    }


def elapsed(csv):
    return float(csv.rpartition("seconds (Total)")[0].rsplit(maxsplit=1)[-1])


def run_cmdstan(design, centred, seed, chains=CHAINS, **settings):
    """The time is CmdStan's own figure for the warm-up and sampling of its slowest chain."""
    with tempfile.TemporaryDirectory() as folder:
        fit = stan_program().sample(
            stan_data(design, centred),
            chains=chains,
            seed=seed,
            output_dir=folder,
            show_progress=False,
            **settings,
        )
        raw = {
            name: values.reshape(chains, -1, *values.shape[1:])
            for name, values in fit.stan_variables().items()
        }
        seconds = max(elapsed(Path(file).read_text()) for file in fit.csv_files)
        return Run(design.named(raw, centred), seconds, int(fit.divergences.sum()))


def run_nutpie(design, centred, seed, program, adaptation):
    options = {"chains": CHAINS, "seed": seed, "save_warmup": False, "progress_bar": False}
    seconds, trace = suite.median_of(
        lambda: nutpie.sample(program, adaptation=adaptation, **options)
    )
    raw = {name: values.to_numpy() for name, values in trace.posterior.data_vars.items()}
    return Run(design.named(raw, centred), seconds, int(trace.sample_stats["diverging"].sum()))


def run_all(design, centred, seed, brief, only):
    """Each peer's name and its run, at default settings unless CmdStan's is `brief`."""
    if re.search(only, "CmdStan"):
        yield "CmdStan", run_cmdstan(design, centred, seed, **(BRIEF_CMDSTAN if brief else {}))
    # nutpie's Stan route needs BridgeStan's C++ sources, which `benches/run` does not install.
    program = nutpie.compile_pymc_model(pymc_model.build(design, centred))
    for name, adaptation in [("nutpie diagonal", "diag"), ("nutpie low-rank", "low_rank")]:
        if re.search(only, name):
            yield name, run_nutpie(design, centred, seed, program, adaptation)
