"""Any Gaussian mixed model, by dense algebra and finite differences."""

import numpy as np
import pandas as pd
from dense import jacobian
from scipy import linalg, optimize


class DenseMixed:
    """y = held @ fixed + design @ effects + noise, with the effects integrated out.

    The upper level is `fixed` and then `scales`. `precisions(scales)` gives the precision matrices
    of the effects and of the noise. An effect with a precision of 0 has a flat prior.
    """

    def __init__(self, y, held, design, precisions, start, log_prior=lambda scales: 0):
        self.y, self.held, self.design, self.precisions = y, held, design, precisions
        self.split = held.shape[1]

        def loss(upper):
            return -self.solve(upper)[0] - log_prior(upper[self.split :])

        self.loss = loss
        start = np.r_[np.linalg.lstsq(held, y, rcond=None)[0], start]
        self.upper = optimize.minimize(loss, start, tol=1e-5).x
        self.scales = self.upper[self.split :]
        self.log_marginal = self.solve(self.upper)[0]

    def solve(self, upper):
        """The log marginal, the means of all coefficients, and the effects' posterior precision."""
        prior, noise = self.precisions(upper[self.split :])
        rest = self.y - self.held @ upper[: self.split]
        weighted = self.design.T @ noise
        precision = weighted @ self.design + prior
        mean = np.linalg.solve(precision, weighted @ rest)
        proper = np.diag(prior) > 0
        logs = [np.linalg.slogdet(m)[1] for m in (precision, noise, prior[proper][:, proper])]
        deviance = rest @ noise @ rest - mean @ weighted @ rest + logs[0] - logs[1] - logs[2]
        deviance += (len(rest) - np.sum(~proper)) * np.log(2 * np.pi)
        return -deviance / 2, np.r_[upper[: self.split], mean], precision

    def table(self, weights):
        """The estimates of `weights` @ (fixed, effects), and their propagated SDs."""
        _, mean, precision = self.solve(self.upper)
        own = weights[:, self.split :]
        hessian = jacobian(lambda at: jacobian(self.loss, at), self.upper)
        moved = weights @ jacobian(lambda at: self.solve(at)[1], self.upper)
        variance = own @ np.linalg.solve(precision, own.T) + moved @ np.linalg.solve(
            hessian, moved.T
        )
        return pd.DataFrame({"estimate": weights @ mean, "sd": np.sqrt(np.diag(variance))})


def covariance(scales, size):
    """From log SDs and then the entries of a unit triangular root, whose rows are normalised."""
    root = np.eye(size)
    root[np.tril_indices(size, -1)] = scales[size:]
    root *= (np.exp(scales[:size]) / np.linalg.norm(root, axis=1))[:, None]
    return root @ root.T


def group_design(labels, columns):
    """The sorted levels, and for each in turn the `columns` of its rows."""
    levels, codes = np.unique(labels, return_inverse=True)
    design = np.eye(len(levels))[codes][:, :, None] * columns[:, None, :]
    return levels, design.reshape(len(labels), -1)


def group_precision(scales, shapes):
    """For terms that each have (levels, columns), and take their scales in turn."""
    blocks, first = [], 0
    for levels, size in shapes:
        last = first + size * (size + 1) // 2
        blocks.append(np.kron(np.eye(levels), np.linalg.inv(covariance(scales[first:last], size))))
        first = last
    return linalg.block_diag(*blocks)


def assert_matches(found, expected, tolerance=3e-3):
    """Estimates and SDs agree, in units of the SD."""
    gaps = (found[["estimate", "sd"]].to_numpy() - expected.to_numpy()) / expected[
        ["sd"]
    ].to_numpy()
    assert np.abs(gaps).max() < tolerance, gaps.round(4)
