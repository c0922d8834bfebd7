"""Simulated frames of a given number of rows, in random order."""

import numpy as np
import pandas as pd
import simulated
from scipy.special import expit

ROWS_A_GROUP = 50


def start(rows):
    """A random stream, a frame of `g`, `x0`, `x1` and `z`, and a predictor with group effects."""
    random = np.random.RandomState(1)
    groups = rows // ROWS_A_GROUP
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["x0", "x1", "z"])
    frame["g"] = random.randint(groups, size=rows)
    anchors = random.normal(0.3, 0.5, groups)[frame.g]
    return random, frame, (anchors + 0.3 * frame.x0 - 0.2 * frame.x1).to_numpy()


def effects(random, codes, sd):
    return random.normal(0, sd, codes.max() + 1)[codes]


def location_scale(rows):
    random, frame, eta = start(rows)
    return frame.assign(y=random.normal(eta, np.exp(0.3 * frame.z)))


def student_t(rows):
    random, frame, eta = start(rows)
    return frame.assign(y=eta + np.exp(0.3 * frame.z) * random.standard_t(5, rows))


def zero_inflated(rows):
    random, frame, eta = start(rows)
    phi, pi = np.exp(1 + 0.3 * frame.z), expit(-1 + 0.5 * frame.z)
    counts = random.negative_binomial(phi, phi / (phi + np.exp(eta + 1)))
    return frame.assign(y=counts * (random.uniform(size=rows) > pi))


def tweedie(rows):
    """At power 1.5, a Poisson number of exponential amounts."""
    random, frame, eta = start(rows)
    phi, root = np.exp(0.3 * frame.z), np.exp(eta / 2)
    return frame.assign(y=random.gamma(random.poisson(2 * root / phi), phi * root / 2))


def two_outcomes(rows):
    """The anchors' correlation is 0.6, and the residuals' is 0.4."""
    random, frame, eta = start(rows)
    noise = random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], rows)
    second = 0.6 * eta + effects(random, frame.g, 0.4) + 0.4 * frame.x1
    return frame.assign(y1=eta + noise[:, 0], y2=second + noise[:, 1])


def slopes(rows, family):
    random, frame, eta = start(rows)
    eta = eta + effects(random, frame.g, 0.3) * frame.x0
    return frame.assign(y=simulated.respond(random, eta, family))


def crossed(rows, family):
    """`h` has a tenth as many levels as `g`."""
    random, frame, eta = start(rows)
    h = random.randint(rows // ROWS_A_GROUP // 10, size=rows)
    return frame.assign(h=h, y=simulated.respond(random, eta + effects(random, h, 0.3), family))


def nested(rows):
    """Ten rows an inner group on average, and ten inner groups an outer one."""
    random = np.random.RandomState(1)
    inner, (x0, x1) = random.randint(rows // 10, size=rows), random.normal(size=(2, rows))
    eta = effects(random, inner // 10, 0.5) + effects(random, inner, 0.5) + 0.3 * x0 - 0.2 * x1
    columns = {"x0": x0, "x1": x1, "outer": inner // 10, "inner": inner}
    return pd.DataFrame({"y": random.normal(eta), **columns})


def curves(rows):
    random = np.random.RandomState(1)
    x0, x1, x2 = random.uniform(size=(3, rows))
    mean = np.sin(2 * np.pi * x0) + np.exp(2 * x1) / 3 + np.exp(-20 * (x2 - 0.4) ** 2)
    return pd.DataFrame({"y": random.normal(mean), "x0": x0, "x1": x1, "x2": x2})
