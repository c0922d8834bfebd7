"""Workloads that the code was not tuned on: other public data, and awkward shapes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import simulated
from workloads import generated, public

PUBLIC = [
    public("exam", "normexam ~ standLRT + sex + (1 | school)", "gaussian", "mlmRev::Exam"),
    public(
        "hsb82_slopes", "mAch ~ cses + sector + (1 + cses | school)", "gaussian", "mlmRev::Hsb82"
    ),
    public(
        "egsingle_nested",
        "math ~ year + black + (1 | schoolid) + (1 | childid)",
        "gaussian",
        "mlmRev::egsingle",
    ),
    public(
        "scotssec_crossed",
        "attain ~ verbal + sex + (1 | primary) + (1 | second)",
        "gaussian",
        "mlmRev::ScotsSec",
    ),
    public("ohio", "resp ~ age + smoke + (1 | id)", "bernoulli", "geepack::ohio"),
    public(
        "guimmun_nested",
        "immun ~ kid2p + rural + pcInd81 + (1 | comm) + (1 | mom)",
        "bernoulli",
        "mlmRev::guImmun",
        immun=lambda d: 1 * (d.immun == "Y"),
    ),
    public("rwm5yr", "docvis ~ age + female + hhninc + (1 | id)", "poisson", "COUNT::rwm5yr"),
]
ONE_GROUPING = [replace(PUBLIC[0], forms=(True, False)), replace(PUBLIC[4], forms=(False, True))]


def shaped(shape, family, rows):
    random = np.random.RandomState(1)
    covariates = 100 if shape == "100_covariates" else 2
    frame = pd.DataFrame(random.normal(size=(rows, covariates))).add_prefix("x")
    frame["g"] = {
        "tiny_groups": random.randint(rows // 2, size=rows),
        "uneven_groups": (rows // 10 * random.uniform(size=rows) ** 8).astype(int),
    }.get(shape, random.randint(rows // 50, size=rows))
    if shape == "repeated_rows":
        frame[["x0", "x1"]] = 1.0 * (frame[["x0", "x1"]] > 0)
    eta = random.normal(0.3, 0.5, rows)[frame.g] + 0.3 * frame.x0 - 0.2 * frame.x1
    if shape == "wide_factor":
        frame["f"] = np.char.add("f", random.randint(200, size=rows).astype(str))
    if shape == "text_labels":
        frame["g"] = frame.g.map("hospital number {}".format)
    return frame.assign(y=simulated.respond(random, eta.to_numpy(), family))


SHAPES = {
    "tiny_groups": "x0 + x1",
    "uneven_groups": "x0 + x1",
    "text_labels": "x0 + x1",
    "repeated_rows": "x0 + x1",
    "100_covariates": " + ".join(f"x{index}" for index in range(100)),
    "wide_factor": "x0 + x1 + f",
}


def shapes(rows, families=("gaussian", "bernoulli")):
    return [
        generated(
            f"{shape}_{family}", f"y ~ {terms} + (1 | g)", family, shaped, shape, family, rows
        )
        for shape, terms in SHAPES.items()
        for family in families
    ]
