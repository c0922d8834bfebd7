"""ArviZ's statistics of draws shaped (chain, draw, ...), so that one estimator judges everyone."""

import arviz
import numpy as np


def smallest_ess(draws):
    """The bulk and the tail ESS, each at its worst parameter."""
    bulk = [arviz.ess(values, method="bulk") for values in draws.values()]
    tail = [arviz.ess(values, method="tail", prob=(0.05, 0.95)) for values in draws.values()]
    return np.hstack(bulk).min(), np.hstack(tail).min()


def largest_gap(ours, theirs):
    """Between posterior means, in Monte Carlo errors of the difference."""
    gaps = [
        (ours[name].mean(axis=(0, 1)) - values.mean(axis=(0, 1)))
        / np.hypot(arviz.mcse(ours[name]), arviz.mcse(values))
        for name, values in theirs.items()
    ]
    return np.abs(np.hstack(gaps)).max()
