"""Record log densities from mpmath, for the families' tests: python benches/densities.py

Each is the textbook formula at 100 digits or more, with numerical derivatives in the predictors.
"""

import json
from pathlib import Path

import mpmath as mp
from mpmath import exp, log, loggamma

TARGET = Path(__file__).parent.parent / "tests" / "expected" / "densities.json"


def logistic(eta):
    return 1 / (1 + exp(-eta))


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def gaussian(y, _size, mu, log_sigma):
    return log(mp.npdf(y, mu, exp(log_sigma)))


def lognormal(y, size, mu, log_sigma):
    return gaussian(log(y), size, mu, log_sigma) - log(y)


def student_t(y, _size, mu, log_sigma, log_nu):
    nu, z = exp(log_nu), (y - mu) / exp(log_sigma)
    return -log_beta(nu / 2, 0.5) - log_nu / 2 - log_sigma - (nu + 1) / 2 * log(1 + z * z / nu)


def gamma(y, _size, mu, log_shape):
    shape = exp(log_shape)
    return shape * log(shape * y / mu) - shape * y / mu - log(y) - loggamma(shape)


def tweedie(y, _size, mu, log_phi, logit):
    power = 1 + logistic(logit)
    count, mode = (value ** (2 - power) / (exp(log_phi) * (2 - power)) for value in (mu, y))
    if y == 0:
        return -count
    reach = 14 * mp.sqrt(mode * (power - 1)) + 40
    terms = (
        poisson(j, 1, count) + gamma(y, 1, j * mu / count, log(j) - logit)
        for j in range(max(1, int(mode - reach)), int(mode + reach))
    )
    return log(mp.fsum(map(exp, terms)))


def beta(y, _size, mu, log_phi):
    a, b = mu * exp(log_phi), (1 - mu) * exp(log_phi)
    return (a - 1) * log(y) + (b - 1) * log(1 - y) - log_beta(a, b)


def binomial(y, size, mu):
    return log(mp.binomial(size, y)) + y * log(mu) + (size - y) * log(1 - mu)


def beta_binomial(y, size, mu, log_phi):
    a, b = mu * exp(log_phi), (1 - mu) * exp(log_phi)
    return log(mp.binomial(size, y)) + log_beta(a + y, b + size - y) - log_beta(a, b)


def poisson(y, _size, mu):
    return y * log(mu) - mu - loggamma(y + 1)


def negative_binomial(y, _size, mu, log_phi):
    phi = exp(log_phi)
    ways = loggamma(y + phi) - loggamma(phi) - loggamma(y + 1)
    return ways + y * log(mu / (mu + phi)) + phi * log(phi / (mu + phi))


def zero_inflated(count):
    def density(y, size, *slots):
        pi = logistic(slots[-1])
        return log(pi * (y == 0) + (1 - pi) * exp(count(y, size, *slots[:-1])))

    return density


def hurdle(count):
    def density(y, size, *slots):
        pi, zero = logistic(slots[-1]), exp(count(0, size, *slots[:-1]))
        return log(pi) if y == 0 else log((1 - pi) / (1 - zero)) + count(y, size, *slots[:-1])

    return density


PLAIN = [gaussian, lognormal, student_t, gamma, tweedie, beta, binomial, beta_binomial]
COUNTS = [poisson, negative_binomial]
FAMILIES = {density.__name__: density for density in PLAIN + COUNTS} | {"bernoulli": binomial}
FAMILIES |= {f"{w.__name__}_{c.__name__}": w(c) for w in (zero_inflated, hurdle) for c in COUNTS}
LINKS = {
    "identity": lambda eta: eta,
    "log": exp,
    "logit": logistic,
    "probit": mp.ncdf,
    "cloglog": lambda eta: 1 - exp(-exp(eta)),
}


def cases():
    """The family, the link, y, the size and the predictors."""
    yield "gaussian", "identity", 0.4, 1, [1.3, -0.7]
    yield "gaussian", "log", 0.4, 1, [1.3, 0.7]
    yield "lognormal", "identity", 12.5, 1, [1.3, -0.7]
    yield "poisson", "log", 7, 1, [1.6]
    yield "poisson", "identity", 7, 1, [0.01]
    for large in (-4, 0.5, 4.6, 9.2, 20.7, 41.4):
        yield "student_t", "identity", -2.2, 1, [0.3, 0.1, large]
        yield "negative_binomial", "log", 7, 1, [1.6, large]
        yield "beta_binomial", "logit", 4, 19, [-0.6, large]
        yield "gamma", "log", 1, 1, [float(exp(-large / 2)), large]
        yield "beta", "logit", 0.3, 1, [-0.8, large]
        yield "hurdle_negative_binomial", "log", 2, 1, [-27.6, large, 0.3]
    yield "gamma", "log", 1e-300, 1, [0.5, -3]
    yield "beta_binomial", "logit", 4, 19, [-90, 1]
    for y in (1e-300, 1 - 1e-16):
        yield "beta", "logit", y, 1, [0.4, 1.5]
    for y in (0, 1):
        for link, eta in [("probit", 30), ("probit", -30), ("probit", 0.7), ("cloglog", -30)]:
            yield "bernoulli", link, y, 1, [eta]
        for link, eta in [("cloglog", 5), ("log", -0.01), ("log", -50), ("logit", 40)]:
            yield "binomial", link, 3 * y, 3, [eta]
        for wrapper in ("zero_inflated", "hurdle"):
            for eta, logit in [(1, -0.4), (1, 40), (4, -40), (-27.6, 0.5), (25, -1)]:
                yield f"{wrapper}_poisson", "log", y, 1, [eta, logit]
                yield f"{wrapper}_negative_binomial", "log", y, 1, [eta, 0.8, logit]
    for y in (0, 1e-9, 0.3, 4, 900):
        yield "tweedie", "log", y, 1, [1, 0.4, 0.3]
    yield "tweedie", "log", 500, 1, [float(log(400)), float(log(0.1)), float(-log(99))]
    for log_phi, logit in [(-4.1, 0), (-4.3, 0), (-1, -3), (0.5, 4), (0.5, 6.5), (1.5, 8.5)]:
        yield "tweedie", "log", 4, 1, [1.3, log_phi, logit]


def record(family, link, y, size, eta):
    """Adds the log density, and its first three derivatives in each predictor alone."""

    def density(slot, value):
        mu, *rest = (value if index == slot else mp.mpf(own) for index, own in enumerate(eta))
        return FAMILIES[family](mp.mpf(y), size, LINKS[link](mu), *rest)

    def derivatives(slot):
        step = mp.mpf("1e-14")
        a, b, c, d, e = (density(slot, eta[slot] + k * step) for k in range(-2, 3))
        differences = [(d - b) / 2, b - 2 * c + d, (e - a) / 2 - (d - b)]
        return [float(value / step**order) for order, value in enumerate(differences, 1)]

    with mp.workdps(300 if link in ("probit", "cloglog") else 100):
        value, slopes = density(0, mp.mpf(eta[0])), [derivatives(k) for k in range(len(eta))]
    case = {"family": family, "link": link, "y": y, "size": size, "eta": eta}
    return case | {"value": float(value), "derivatives": slopes}


if __name__ == "__main__":
    lines = ",\n".join(json.dumps(record(*case)) for case in cases())
    TARGET.write_text(f"[\n{lines}\n]\n")
