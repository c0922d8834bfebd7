"""The other samplers, on one design. Their times leave out compilation and reading results."""

import logging
import os
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cmdstanpy
import numpy as np
import nutpie
import pymc as pm

# With one chain a core, further chains would add as much time as they add effective draws.
CHAINS = min(4, os.cpu_count())
STAN_FAMILIES = ["gaussian", "bernoulli", "poisson", "negative_binomial"]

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
    source = shutil.copy2(Path(__file__).parent / "stan/grouped.stan", sys.prefix)
    return cmdstanpy.CmdStanModel(
        stan_file=source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )


def stan_data(design, centred):
    gaussian = design.family == "gaussian"
    return {
        "family": STAN_FAMILIES.index(design.family) + 1,
        "centred": int(centred),
        "rows": len(design.y),
        "columns": design.white.shape[1],
        "groups": len(design.levels),
        "modulations": len(design.modulations),
        "measured": design.y if gaussian else [],
        "counted": [] if gaussian else design.y,
        "white": design.white,
        "group": design.group + 1,
        "modulated": [design.scaled(name) for _, name, _ in design.modulations],
        "powers": [power for _, _, power in design.modulations],
        "centre": design.centre,
        "scale": design.scale,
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


def nutpie_program(design, centred):
    """The additive part of stan/grouped.stan, compiled by numba.

    nutpie's Stan route needs BridgeStan's C++ sources, which no package registry carries.
    """
    y, scale, groups = design.y, design.scale, len(design.levels)
    with pm.Model() as model:
        reference = pm.StudentT("theta_ref", nu=3, mu=design.centre, sigma=2.5 * scale)
        tau = pm.HalfStudentT("tau", nu=3, sigma=scale)
        additive = pm.Normal("additive", 0, 2.5 * scale, shape=design.white.shape[1])
        if centred:
            theta = pm.Normal("effect", reference, tau, shape=groups)
        else:
            theta = reference + tau * pm.Normal("effect", shape=groups)
        eta = theta[design.group] + pm.math.dot(design.white, additive)
        if design.family == "gaussian":
            sigma = pm.HalfStudentT("sigma", nu=3, sigma=scale, shape=1)
            pm.Normal("y", eta, sigma[0], observed=y)
        else:
            # Without its constants and checks the likelihood is as lean as Stan's.
            cumulant = {"bernoulli": pm.math.log1pexp, "poisson": pm.math.exp}[design.family]
            pm.Potential("y", (y * eta - cumulant(eta)).sum())
    return nutpie.compile_pymc_model(model)


def run_nutpie(design, centred, seed, program, adaptation):
    start = time.perf_counter()
    trace = nutpie.sample(
        program,
        chains=CHAINS,
        seed=seed,
        adaptation=adaptation,
        save_warmup=False,
        progress_bar=False,
    )
    seconds = time.perf_counter() - start
    raw = {name: values.to_numpy() for name, values in trace.posterior.data_vars.items()}
    return Run(design.named(raw, centred), seconds, int(trace.sample_stats["diverging"].sum()))


def run_all(design, centred, seed):
    """Each peer's name and its run at default settings."""
    yield "CmdStan", run_cmdstan(design, centred, seed)
    program = nutpie_program(design, centred)
    yield "nutpie diagonal", run_nutpie(design, centred, seed, program, "diag")
    yield "nutpie low-rank", run_nutpie(design, centred, seed, program, "low_rank")
