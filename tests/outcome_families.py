"""Every family's simulator and mean, written with NumPy alone."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

TRIALS = 12

# Each slot's intercept and its slope in x, on the link scale.
TRUTH = {
    "gaussian": {"mu": (2, 0.5), "sigma": (-0.3, 0.3)},
    "student_t": {"mu": (2, 0.5), "sigma": (-0.3, 0.3), "nu": (1.3, 0.2)},
    "lognormal": {"mu": (1, 0.4), "sigma": (-0.7, 0.2)},
    "gamma": {"mu": (1, 0.4), "shape": (1, 0.3)},
    "tweedie": {"mu": (0.5, 0.4), "phi": (0.2, 0.2), "power": (0, 0.3)},
    "beta": {"mu": (-0.3, 0.5), "phi": (2, 0.3)},
    "bernoulli": {"mu": (-0.3, 0.7)},
    "binomial": {"mu": (-0.3, 0.5)},
    "beta_binomial": {"mu": (-0.3, 0.5), "phi": (1.5, 0.3)},
    "poisson": {"mu": (1, 0.4)},
    "negative_binomial": {"mu": (1.5, 0.4), "phi": (0.7, 0.3)},
    "zero_inflated_poisson": {"mu": (1.5, 0.3), "pi": (-1, 0.5)},
    "zero_inflated_negative_binomial": {"mu": (2.2, 0.3), "phi": (1, 0.3), "pi": (-1, 0.5)},
    "hurdle_poisson": {"mu": (1, 0.3), "pi": (-0.5, 0.5)},
    "hurdle_negative_binomial": {"mu": (1.8, 0.3), "phi": (0.8, 0.3), "pi": (-0.5, 0.5)},
}


def count_distribution(eta):
    mean = np.exp(eta["mu"])
    if "phi" not in eta:
        return stats.poisson(mean)
    phi = np.exp(eta["phi"])
    return stats.nbinom(phi, phi / (phi + mean))


def draw_counts(random, family, eta):
    counts, size = count_distribution(eta), len(eta["mu"])
    lowest = counts.pmf(0) if family.startswith("hurdle") else np.zeros(size)
    is_zero = random.uniform(size=size) < expit(eta.get("pi", -np.inf))
    return np.where(is_zero, 0, counts.ppf(random.uniform(lowest, 1)))


def draw_tweedie(random, eta):
    """A Poisson number of gamma amounts."""
    mean, phi, power = np.exp(eta["mu"]), np.exp(eta["phi"]), 1 + expit(eta["power"])
    amounts = random.poisson(mean ** (2 - power) / (phi * (2 - power)))
    scale = phi * (power - 1) * mean ** (power - 1)
    return random.gamma(amounts * (2 - power) / (power - 1), scale)


def draw(random, family, eta):
    """One outcome for each row of the predictors `eta`, which are keyed by slot."""
    mu, value = eta["mu"], {slot: np.exp(predictor) for slot, predictor in eta.items()}

    def share():
        return random.beta(expit(mu) * value["phi"], expit(-mu) * value["phi"])

    simulators = {
        "gaussian": lambda: random.normal(mu, value["sigma"]),
        "student_t": lambda: mu + value["sigma"] * random.standard_t(value["nu"]),
        "lognormal": lambda: random.lognormal(mu, value["sigma"]),
        "gamma": lambda: random.gamma(value["shape"], value["mu"] / value["shape"]),
        "tweedie": lambda: draw_tweedie(random, eta),
        "beta": share,
        "bernoulli": lambda: random.binomial(1, expit(mu)),
        "binomial": lambda: random.binomial(TRIALS, expit(mu)),
        "beta_binomial": lambda: random.binomial(TRIALS, share()),
    }
    return simulators.get(family, lambda: draw_counts(random, family, eta))()


def mean(family, eta):
    mu = eta["mu"]
    if family in ("gaussian", "student_t"):
        return mu
    if family == "lognormal":
        return np.exp(mu + np.exp(2 * eta["sigma"]) / 2)
    if family in ("beta", "bernoulli", "binomial", "beta_binomial"):
        return expit(mu) * (TRIALS if needs_trials(family) else 1)
    kept = count_distribution(eta).sf(0) if family.startswith("hurdle") else 1
    return expit(-eta.get("pi", -np.inf)) * np.exp(mu) / kept


def needs_trials(family):
    return family in ("binomial", "beta_binomial")


def simulate(families, seed=1, groups=20, size=25, truth=TRUTH):
    """Outcomes y1, y2, ... whose anchors have an SD of 0.5 and a correlation of 0.5."""
    random = np.random.RandomState(seed)
    g = np.repeat(np.arange(groups), size)
    x = random.uniform(-1.5, 2, len(g))
    frame = pd.DataFrame({"g": g, "x": x, "n": TRIALS})
    common = random.normal(size=groups)
    for index, family in enumerate(families, 1):
        eta = {slot: at_zero + slope * x for slot, (at_zero, slope) in truth[family].items()}
        eta["mu"] += np.sqrt(0.125) * (common + random.normal(size=groups))[g]
        frame[f"y{index}"] = draw(random, family, eta)
    return frame


def options(families):
    """A model's arguments for x in every slot."""
    slots = {slot: "x" for family in families for slot in TRUTH[family] if slot != "mu"}
    return {"slots": slots} | ({"trials": "n"} if any(map(needs_trials, families)) else {})
