"""Milliseconds to coefficients and their errors on unseen inputs, against five packages.

Everyone maximises the classical criterion, by Laplace's approximation where it needs one: REML if
Gaussian (ML for GPBoost), else ML. glmm and robbins read the frame. The others are given its
columns ready coded, and those in R are timed inside R. mixedlm-rs fits only Gaussian models of one
grouping. A peer is stopped, and shown as "slow", once it cannot be the fastest. The gap is the
largest between robbins' coefficients and the fastest peer's, in standard errors. "default" is
robbins' own method, which adds quadrature where Laplace's approximation is biased.
"""

import multiprocessing
import re
import statistics
import subprocess
import warnings
from functools import partial

import eb
import gpboost
import mixedlm_rs
import numpy as np
import pandas as pd
import r_peers
import suite
import unseen
import workloads

from robbins import _core
from robbins._frames import read_frame

GROUP_TERM = re.compile(r" \+ \(1(?: \+ (\w+))? \| (\w+)\)")
R_FAMILIES = {"bernoulli": "binomial", "poisson": "poisson"}
# What starting a process, loading a package and a second of repeats may take.
START_SECONDS = 4


class Coded:
    """A workload with a numeric column for each coefficient."""

    def __init__(self, workload, frame):
        self.family, self.groups = workload.family, GROUP_TERM.findall(workload.formula)
        outcome, terms = GROUP_TERM.sub("", workload.formula).split(" ~ ")
        _, columns = _core.design_matrix(terms, read_frame(frame, terms.split(" + ")))
        self.x = pd.DataFrame(np.transpose(columns)).add_prefix("c")
        used = {name: frame[name] for pair in self.groups for name in pair if name}
        self.frame = self.x.assign(y=frame[outcome], **used)
        self.fixed = f"y ~ {' + '.join(self.x)}"
        self.formula = self.fixed + "".join(m[0] for m in GROUP_TERM.finditer(workload.formula))


def fit_mixedlm(coded):
    [(slope, group)] = coded.groups
    model = mixedlm_rs.mixedlm(
        coded.fixed, coded.frame, groups=group, re_formula=f"~{slope}" if slope else None
    )
    return model.fit().fe_params


def fit_gpboost(coded):
    model = gpboost.GPModel(
        likelihood=coded.family.replace("bernoulli", "bernoulli_logit"),
        group_data=coded.frame[[group for _, group in coded.groups]],
    )
    model.fit(coded.frame.y, np.c_[np.ones(len(coded.x)), coded.x])
    return np.asarray(model.get_coef(std_err=True))[0]


def timed(fit, coded):
    return suite.best_of(partial(fit, coded), 0.5)


def in_python(fit, coded, seconds):
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply_async(timed, (fit, coded)).get(seconds)


def in_r(package, coded, seconds):
    family = R_FAMILIES.get(coded.family)
    function = package if package == "glmmTMB" else "glmer" if family else "lmer"
    criterion = f"family = {family}" if family else "REML = TRUE"
    call = f"{function}({coded.formula}, d, {criterion})"
    time, answers = r_peers.fit(package, call, coded.frame, round(seconds))
    return time, answers.filter(like="cond.")


def peers_for(coded):
    peers = {}
    if coded.family == "gaussian" and len(coded.groups) == 1:
        peers["mixedlm-rs"] = partial(in_python, fit_mixedlm)
    # GPBoost's slopes are independent of its intercepts, which is another model.
    if not any(slope for slope, _ in coded.groups):
        peers["GPBoost"] = partial(in_python, fit_gpboost)
    return peers | {package: partial(in_r, package) for package in ["lme4", "glmmTMB"]}


def measure(workload):
    frame, matching = workload.load(), "reml" if workload.family == "gaussian" else "ml"
    ours, (_, coef) = suite.best_of(partial(eb.fit_robbins, workload, frame, matching), 0.3)
    default, _ = suite.best_of(partial(eb.fit_robbins, workload, frame, "marginal"), 0.3)
    time, peer = suite.best_of(partial(eb.fit_glmm, workload, frame), 0.3)
    best, gap = time, eb.largest_gap(coef, peer)
    suite.require_agreement(workload.name, gap, 0.02, "standard errors")
    row, coded = (
        {"workload": workload.name, "rows": len(frame), "glmm": time},
        Coded(workload, frame),
    )
    for name, run in peers_for(coded).items():
        try:
            row[name], estimates = run(coded, START_SECONDS + best / 1000)
        except (multiprocessing.TimeoutError, subprocess.CalledProcessError) as error:
            if getattr(error, "returncode", 124) != 124:
                raise
            row[name] = "slow"
            continue
        if row[name] < best:
            best, gap = row[name], ((coef.estimate - np.asarray(estimates)) / coef.sd).abs().max()
    # GPBoost stops a little short of the maximum.
    suite.require_agreement(workload.name, gap, 0.2, "standard errors")
    row |= {"gap": gap, "robbins": ours, "ratio": best / ours}
    return suite.shown(row | {"default": default, "its ratio": best / default})


if __name__ == "__main__":
    only = suite.parser(__doc__, timed=False).parse_args().only
    versions = [r_peers.version(package) for package in ["lme4", "glmmTMB"]]
    suite.heading("Rivals", __doc__, ["glmm", "mixedlm-rs", "gpboost"], versions)
    warnings.simplefilter("ignore")
    multiprocessing.set_forkserver_preload(["gpboost", "mixedlm_rs", "eb", "unseen"])
    everything = (
        unseen.PUBLIC + unseen.shapes(10_000) + workloads.simulations(5)[1:] + workloads.REAL[::2]
    )
    chosen = list(suite.chosen(everything, only))
    suite.table(rows := [measure(workload) for workload in chosen])
    others = [row for row, each in zip(rows, chosen, strict=True) if each.family != "gaussian"]
    for column in ["ratio", "its ratio"] if others else []:
        mean = statistics.geometric_mean(row[column] for row in others)
        print(f"Geometric mean of {column!r} where not Gaussian: {mean:.1f}")
