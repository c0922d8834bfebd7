"""Assertions that tests of several features share."""

import numpy as np


def assert_recovers(table, truth, limit=3.5):
    errors = (table.estimate.to_numpy() - truth) / table.sd.to_numpy()
    assert np.abs(errors).max() < limit, table.assign(error=errors)


def assert_mixed(fb):
    assert fb.diagnostics.rhat < 1.01
    assert fb.diagnostics.divergences == 0


def assert_same(found, expected, tolerance=1e-3):
    """Two tables' estimates, SDs and limits agree, in units of the SD."""
    found, expected = (table.iloc[:, :4].to_numpy() for table in (found, expected))
    assert found.shape == expected.shape
    gaps = np.abs(found - expected) / expected[:, [1]]
    assert gaps.max() < tolerance, gaps.max(axis=0)
