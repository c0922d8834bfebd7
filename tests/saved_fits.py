"""Simulated models with every feature, and all that their fits answer.

`python tests/saved_fits.py NAME` adds files to tests/saved, with their figures, for later releases
to open. Files that are there already are never written again.
"""

import json
import re
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

import robbins as rb
from robbins import priors

SAVED = Path(__file__).parent / "saved"


def simulate(rows=120):
    random = np.random.default_rng(3)
    g, h = np.arange(rows) % 6, np.arange(rows) // 6 % 4
    x, z, u, v, noise = random.normal(size=(5, rows))
    eta = np.linspace(-0.8, 0.8, 6)[g] + 0.3 * x + 0.2 * h
    columns = {
        "g": np.array(list("abcdef"))[g],
        "h": h,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) % 5, "D"),
        "f": random.choice(["red", "blue"], rows),
        "x": x,
        "z": z,
        "u": u,
        "v": v,
        "w": 1.0 + np.arange(rows) % 3,
        "n": np.full(rows, 6),
        "y": 10 + 2 * eta + noise,
        "other": np.where(np.arange(rows) % 7, eta + noise + random.normal(size=rows), np.nan),
        "positive": np.exp(eta + 0.4 * noise),
        "share": 1 / (1 + np.exp(-eta - 0.5 * noise)),
        "flag": eta + 1.5 * noise > 0,
        "successes": random.binomial(6, 1 / (1 + np.exp(-eta - 0.5 * noise))),
        "count": random.poisson(np.exp(1 + eta + 0.5 * noise)) * (random.random(rows) > 0.2),
    }
    index = pd.MultiIndex.from_arrays([columns["g"], np.arange(rows)], names=["site", "visit"])
    return pd.DataFrame(columns, index)


CHOSEN = priors.Priors(
    tau=priors.HalfNormal(2.0),
    a=priors.LearnedScale(priors.Gamma(2.0, 1.0)),
    coef={"x": priors.StudentT(4.0, 0.0, 1.0)},
)
FAMILIES = {
    "y": ["gaussian", "student_t"],
    "positive": ["lognormal", "gamma"],
    "share": ["beta"],
    "flag": ["bernoulli"],
    "count": ["poisson", "negative_binomial", "tweedie"]
    + [
        f"{zeros}_{counts}"
        for zeros in ("zero_inflated", "hurdle")
        for counts in ("poisson", "negative_binomial")
    ],
}
MODELS = {
    **{
        family: (f"{y} ~ x + (1 | g)", {"family": family})
        for y, families in FAMILIES.items()
        for family in families
    },
    "binomial": (
        "successes ~ x + (1 | g)",
        {"family": "binomial", "trials": "n", "link": "cloglog"},
    ),
    "beta_binomial": ("successes ~ (1 | g)", {"family": "beta_binomial", "trials": "n"}),
    "probit": ("flag ~ x + (1 | g) + (1 | day)", {"family": "bernoulli", "link": "probit"}),
    "log_link": ("positive ~ x + (1 | g)", {"link": "log"}),
    "known_errors": ("y ~ (1 | g)", {"se": "w"}),
    "no_groups": ("other ~ x * f", {"weights": "w", "offset": "z", "precision": "positive"}),
    "slopes": ("y ~ x + (1 + x | g) + (1 + z || h)", {}),
    "nested": ("y ~ scale(x) + (1 | g/h) + (1 | day)", {}),
    "slots": ("y ~ x + (1 | g)", {"slots": {"sigma": "z + (1 | h)"}}),
    "smooths": ("y ~ s(x, by=f) + f + s(z, by=u) + (1 | g)", {}),
    "priors": ("y ~ x + z + u + (1 | g)", {"priors": CHOSEN}),
    "splines_of_theta": ("y ~ x + W(x, df=3) + W(z, k=4) + (1 | g)", {"anchor": 10.5}),
    "curves": (
        "count ~ x + f + s(z, k=4) + poly(u, 2) + bs(v, df=4) + b(x) + W(x, degree=2)"
        " + (1 | g) + (1 | day)",
        {"family": "negative_binomial", "priors": CHOSEN},
    ),
    "outcomes": (
        ["y + other ~ scale(x) + (1 + z | g)", "flag ~ log(positive) + (1 | g/f)"],
        {
            "family": ["gaussian", "gaussian", "bernoulli"],
            "link": {"flag": "probit"},
            "weights": "w",
        },
    ),
}


def fits(name, frame):
    formula, options = MODELS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rb.RobbinsWarning)
        model = rb.Model(formula, frame, **options)
        return rb.fit_eb(model), rb.fit_fb(model, chains=2, draws=20, seed=1, sampler="static")


def tables(fit, frame):
    """The answers that involve no random numbers beyond the fit's own."""
    found = {"reference": fit.reference()}
    for outcome, slots in fit.model.slots.items():
        found[f"{outcome} fitted"] = fit.predict(outcome=outcome)
        found[f"{outcome} new"] = fit.predict(frame.iloc[:5], outcome=outcome)
        for slot in slots:
            for question in (fit.coef, fit.scales, fit.correlations, fit.smooths):
                found[f"{outcome} {slot} {question.__name__}"] = question(
                    slot=slot, outcome=outcome
                )
        if re.search(r"\| g\b", fit.model.formula):
            found[f"{outcome} groups"] = fit.groups("g", outcome=outcome)
    return found


def answers(fit, frame):
    """Every answer, in a form that is equal only if the bits and the labels are."""
    found = {**tables(fit, frame), **asdict(fit.diagnostics)}
    found["fresh"] = fit.predict(frame, groups="new", outcome=next(iter(fit.model.slots)))
    if isinstance(fit, rb.EbFit):
        found |= {**asdict(fit.correction), **fit.upper_level, "value": fit.log_marginal}
        found["draws"] = {key: all.tolist() for key, all in fit.sample(10, 2, seed=4).items()}
    else:
        found["draws"] = {key: all.tolist() for key, all in fit.draws.items()}
    found["text"] = fit.summary(), fit.notes, fit.model.notes, fit.model.anchor
    return {key: _exact(value) for key, value in found.items()}


def _exact(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_numpy().tobytes(), value.index.tolist(), list(value.index.names)
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


def write(name):
    frame = simulate(48)
    network = rb.Model("y ~ net(x, z, hidden=[3, 2]) + (1 | g)", frame)
    for kind, fit in {
        "curves-eb": fits("curves", frame)[0],
        "nested-eb": fits("nested", frame)[0],
        "outcomes-fb": fits("outcomes", frame)[1],
        "net-vi": rb.fit_vi(network, seed=1, draws=40),
    }.items():
        path = SAVED / f"{name}-{kind}.robbins"
        if path.exists():
            continue
        figures = {
            key: rows.head(6).to_numpy().tolist() for key, rows in tables(fit, frame).items()
        }
        with path.with_suffix(".json").open("x") as out:
            json.dump(
                {
                    "frame": json.loads(
                        frame.head().to_json(
                            orient="records", date_format="iso", double_precision=15
                        )
                    ),
                    "figures": figures,
                },
                out,
            )
        fit.save(path)


if __name__ == "__main__":
    write(sys.argv[1])
