"""The peers of `rb.shrink`. Each returns the log-likelihood, the posterior means and their SDs."""

import tempfile
from pathlib import Path

import numpy as np
from r_peers import rscript
from scipy import optimize
from scipy.special import betaln, digamma, gammaln


def in_r(package, x, se):
    """One run: its seconds by R's own clock, and its log-likelihood and posterior means."""
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        se.tofile(Path(folder, "se"))
        rscript(Path(__file__).with_name("mixtures.R"), package, folder)
        out = np.fromfile(Path(folder, "out"))
    return out[0], (out[1], out[2:])


def normal(x, se):
    """Brent's method on the profile likelihood of the prior's variance."""
    variance = se**2

    def deviance(tau2):
        weight = 1 / (variance + tau2)
        return weight @ (x - weight @ x / weight.sum()) ** 2 - np.log(weight).sum()

    best = optimize.minimize_scalar(deviance, bounds=(0, 2 * x.var()), method="bounded")
    weight = 1 / (variance + best.x)
    center, kept = weight @ x / weight.sum(), best.x * weight
    loglik = -(best.fun + len(x) * np.log(2 * np.pi)) / 2
    return loglik, center + kept * (x - center), np.sqrt(kept * variance)


def maximise(objective, start, n):
    """L-BFGS on the logarithms, for an objective that returns its value and its gradient."""

    def loss(logs):
        value, gradient = objective(*np.exp(logs))
        return -value / n, -np.exp(logs) * gradient / n

    options = {"ftol": 1e-13, "gtol": 1e-7}
    best = optimize.minimize(loss, np.log(start), jac=True, method="L-BFGS-B", options=options)
    return -best.fun * n, np.exp(best.x)


def histogram(counts):
    """The function that sums `f(offset + count)` over the units."""
    frequency = np.bincount(counts)
    values = np.arange(len(frequency))
    return lambda f, offset: frequency @ f(offset + values)


def beta_fit(objective, constant, successes, trials):
    share = successes / trials
    mean = share.mean()
    size = mean * (1 - mean) / share.var()
    value, (alpha, beta) = maximise(objective, [mean * size, (1 - mean) * size], len(trials))
    total = alpha + beta + trials
    posterior = (alpha + successes) / total
    return value + constant, posterior, np.sqrt(posterior * (1 - posterior) / (total + 1))


def beta_binomial_on_rows(successes, trials):
    failures, n = trials - successes, len(trials)

    def objective(alpha, beta):
        value = betaln(alpha + successes, beta + failures).sum() - n * betaln(alpha, beta)
        shared = n * digamma(alpha + beta) - digamma(alpha + beta + trials).sum()
        own = [digamma(alpha + successes).sum(), digamma(beta + failures).sum()]
        return value, own - n * digamma([alpha, beta]) + shared

    constant = -np.sum(np.log1p(trials) + betaln(successes + 1, failures + 1))
    return beta_fit(objective, constant, successes, trials)


def beta_binomial_on_histograms(successes, trials):
    wins, losses, totals = map(histogram, (successes, trials - successes, trials))
    n = len(trials)

    def objective(alpha, beta):
        value = wins(gammaln, alpha) + losses(gammaln, beta) - totals(gammaln, alpha + beta)
        shared = n * digamma(alpha + beta) - totals(digamma, alpha + beta)
        own = [wins(digamma, alpha), losses(digamma, beta)]
        return value - n * betaln(alpha, beta), own - n * digamma([alpha, beta]) + shared

    constant = totals(gammaln, 1) - wins(gammaln, 1) - losses(gammaln, 1)
    return beta_fit(objective, constant, successes, trials)


def gamma_poisson(counts, exposure):
    """The gamma functions on a histogram, and one logarithm for each row."""
    events, n = histogram(counts), len(counts)

    def objective(shape, rate):
        logs, posterior_shape = np.log(rate + exposure), shape + counts
        value = events(gammaln, shape) + n * (shape * np.log(rate) - gammaln(shape))
        by_shape = events(digamma, shape) + n * (np.log(rate) - digamma(shape)) - logs.sum()
        by_rate = n * shape / rate - np.sum(posterior_shape / (rate + exposure))
        return value - posterior_shape @ logs, np.array([by_shape, by_rate])

    raw = counts / exposure
    value, (shape, rate) = maximise(objective, raw.mean() ** np.array([2, 1]) / raw.var(), n)
    loglik = value + counts @ np.log(exposure) - events(gammaln, 1)
    return loglik, (shape + counts) / (rate + exposure), np.sqrt(shape + counts) / (rate + exposure)
