"""Simulated data for batches of models."""

import numpy as np
import pandas as pd
from scipy.special import expit


def design(rows=120, donors=12):
    random, row = np.random.default_rng(0), np.arange(rows)
    return pd.DataFrame(
        {
            "x": random.normal(size=rows),
            "f": random.choice(list("abc"), rows),
            "donor": [f"d{k}" for k in row % donors],
            "shift": random.normal(0, 0.2, rows),
            "w": 1 + row % 3,
        }
    )


def genes(count, family, rows=120, donors=12):
    """A column for each gene, for the `design` of that size."""
    random, x = np.random.default_rng(1), design(rows, donors)["x"].to_numpy()
    anchors = random.normal(random.normal(2, 0.5, count), 0.5, (donors, count))
    eta = anchors[np.arange(rows) % donors] + np.outer(x, random.normal(0, 0.3, count))
    if family == "gaussian":
        return random.normal(eta)
    spread = 1 if family == "poisson" else random.gamma(4, 0.25, eta.shape)
    return random.poisson(np.exp(eta) * spread).astype(float)


def experiments(count, rows=150, donors=10):
    """The rows of all the trials in a random order. Each has donors of its own."""
    random = np.random.default_rng(3)
    trial = random.permutation(np.repeat(np.arange(count), rows))
    donor, (x, noise) = (
        trial * donors + random.integers(donors, size=len(trial)),
        random.normal(size=(2, len(trial))),
    )
    eta = random.normal(0, 0.5, count * donors)[donor] + 0.3 * x
    return pd.DataFrame(
        {
            "trial": np.char.add("t", trial.astype(str)),
            "donor": donor,
            "x": x,
            "f": random.choice(list("abc"), len(trial)),
            "y": 1.0 * (random.random(len(trial)) < expit(eta)),
            "z": eta + noise,
            "w": random.normal(eta + 0.5 * noise),
        }
    )
